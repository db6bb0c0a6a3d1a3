"""tailwise train"""

from functools import partial
from pathlib import Path
from typing import Unpack

from tailwise.calling import takes
from tailwise.commands.results import Trained
from tailwise.config import Options, resolve
from tailwise.data.origin import Data, is_first_process
from tailwise.errors import explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import TrainKeywords
from tailwise.runs import run_folder, run_writing
from tailwise.runs.run import options_given, run_behind
from tailwise.training.preparing import read


@takes(Options)
def train(
    data: Data,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    report: bool = True,
    **options: Unpack[TrainKeywords],
) -> Trained:
    """Train a classifier, score it, and write a run folder with its model and report.

    Returns the contents of metrics.json, with the `model` and its `folder`. Under torchrun or
    SLURM, processes other than the first get no metrics.
    """
    folder, given = Path(out), options_given(options, recipe)
    resolve(given)  # a mistake is refused before the folder is touched
    with explain_exhaustion(), run_writing.locked(folder, is_first_process()):
        run_folder.check_free(folder, resume, overwrite)
        setup = read(data, folder, given, resume, run_behind(recipe))

        from tailwise.learning.engine import launch
        from tailwise.training.steps import train_run

        metrics = launch(setup.options, partial(train_run, folder, setup, resume, report))
    return Trained(metrics, folder)
