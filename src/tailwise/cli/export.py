"""tailwise export"""

from pathlib import Path
from typing import Annotated, Literal

import tailwise
from tailwise.cli._app import (
    Overwrite,
    RuleFlags,
    Run,
    about,
    app,
    given,
)
from tailwise.report import terminal
from tailwise.report.wording import prior_sentence


@app.command(sort_key=7)
def export(
    run: Run,
    /,
    *,
    out: Annotated[Path, about("An .onnx file, or a folder for that and a runner.")],
    precision: Annotated[
        Literal["float32", "int8"] | None,
        about("The backbone's. By default, the one that the model was scored in."),
    ] = None,
    overwrite: Overwrite = False,
    rule: RuleFlags = None,
) -> None:
    """Write the model as ONNX, to run without PyTorch."""
    done = tailwise.export(run, out, precision=precision, overwrite=overwrite, **given(rule))
    terminal.say(
        f"Wrote {out}, in {done['precision']}. {prior_sentence(done['prior'])} "
        f"It matches predict within {done['max_difference']:.1e} in probability."
    )
    for weights in done["files"][1:]:
        terminal.say(f"The weights are too large for one file. Keep {weights} beside the model.")
    if out.is_dir():
        terminal.say(f"Hand over the whole folder. {out / 'README.md'} says how to run it.")
