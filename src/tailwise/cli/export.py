"""tailwise export"""

from pathlib import Path
from typing import Annotated

import tailwise
from tailwise.cli._app import (
    Only,
    Run,
    about,
    app,
)
from tailwise.report import terminal


@app.command(sort_key=7)
def export(
    run: Run,
    /,
    *,
    out: Annotated[Path, about("An .onnx file.")],
    prior: Annotated[
        str, about("The class mix to expect: balanced, train or a table.")
    ] = "balanced",
    only: Only = (),
) -> None:
    """Write the model as one ONNX file."""
    done = tailwise.export(run, out, prior=prior, only=only)
    terminal.say(
        f"Wrote {out}. Prior: {done['prior']}. "
        f"It matches PyTorch within {done['max_difference']:.1e} in probability."
    )
