"""tailwise evaluate"""

from pathlib import Path
from typing import Annotated, Any

import tailwise
from tailwise.cli._app import (
    Abstain,
    Data,
    DataFlags,
    Device,
    Exactness,
    Json,
    Overwrite,
    RuleFlags,
    Run,
    about,
    app,
    given,
)
from tailwise.files import to_json
from tailwise.report import terminal
from tailwise.runs import run_folder


@app.command(sort_key=5)
def evaluate(
    run: Run,
    data: Data,
    /,
    *,
    against: Annotated[Path | None, about("Another run: show what changed from it.")] = None,
    out: Annotated[Path | None, about("A folder for a report, scores and predictions.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    abstain: Abstain = False,
    device: Device = "auto",
    precision: Exactness = None,
    rule: RuleFlags = None,
    flags: DataFlags = None,
) -> None:
    """Score a model on labelled images: DATA's test split, if it has one."""
    chosen: dict[str, Any] = given(rule) | given(flags) | {"device": device, "precision": precision}
    chosen |= {"against": against, "out": out, "overwrite": overwrite}
    metrics = tailwise.evaluate(run, data, abstain=abstain, **chosen)
    if json:
        print(to_json(metrics))
        return
    terminal.show_evaluation(metrics)
    if out:
        terminal.say(f"Report: {out / run_folder.REPORT}")
