"""tailwise train"""

from typing import Annotated

import tailwise
from tailwise.cli._app import Data, Folder, Overwrite, Recipe, Resume, TrainFlags, about, app, given
from tailwise.report import terminal
from tailwise.runs import run_folder

Report = Annotated[
    bool, about("Write report.html. If it was left out, --resume adds it.", negative="--no-report")
]


@app.command(sort_key=2)
def train(
    data: Data,
    /,
    *,
    out: Folder,
    recipe: Recipe = "",
    resume: Resume = False,
    overwrite: Overwrite = False,
    report: Report = True,
    flags: TrainFlags = None,
) -> None:
    """Train a classifier, score it and write a report."""
    chosen = given(flags)
    if tailwise.train(
        data, out, recipe=recipe, resume=resume, overwrite=overwrite, report=report, **chosen
    ):
        terminal.show_run(out)
        terminal.say(f"Model: {out / run_folder.MODEL}")
        if report:
            terminal.say(f"Report: {out / run_folder.REPORT}")
