"""tailwise train"""

import os
from functools import partial
from pathlib import Path
from typing import Any

from tailwise.config import resolve
from tailwise.data import run_folder, run_writing
from tailwise.errors import explain_exhaustion
from tailwise.files import PathLike
from tailwise.workflows._preparing import is_first_process, prepare


def train(
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a classifier, score it, and write a run folder with its model and report.

    Takes the command's options as keywords. Returns the contents of metrics.json; under torchrun
    or SLURM, processes other than the first return an empty dict.
    """
    folder, chosen = Path(out), resolve(options, recipe)
    with explain_exhaustion(), run_writing.locked(folder, is_first_process()):
        run_folder.check_free(folder, resume, overwrite)
        chosen, manifest, diagnosis = prepare(data, folder, chosen)

        from tailwise.training.engine import launch
        from tailwise.workflows._run import run

        details = {"data": os.path.abspath(data), "diagnosis": diagnosis}
        return launch(chosen, partial(run, folder, chosen, manifest, details, resume))
