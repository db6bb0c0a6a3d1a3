"""A process that imports what training needs, and then waits for the review page's next retrain."""

import gc
import json
import sys
from importlib import import_module
from pathlib import Path

from tailwise import process

_SLOW_TO_IMPORT = (
    *("tailwise.commands.train", "tailwise.training.steps", "tailwise.report.pages"),
    *("huggingface_hub.file_download", "scipy.sparse.csgraph"),
)


def main() -> None:
    """Read the run's folder and `train`'s arguments from standard input, as one line of JSON."""
    process.claim()
    for name in _SLOW_TO_IMPORT:
        import_module(name)
    gc.freeze()
    if not (line := sys.stdin.readline()):
        return

    from tailwise import cli
    from tailwise.model.model_file import read_model
    from tailwise.runs import run_folder, run_writing
    from tailwise.training.saving import write_report

    folder, arguments = json.loads(line)
    cli.main([*arguments, "--no-report"])
    with run_writing.locked(run := Path(folder)):
        # The page can use the new model while its report is being drawn.
        print(json.dumps({"event": "trained"}), file=sys.stderr, flush=True)
        write_report(run, read_model(run / run_folder.MODEL))
