"""tailwise review"""

from pathlib import Path
from typing import Annotated, Any

import tailwise
from tailwise.cli._app import ClassNames, Device, FirstRecipe, InputFlags, about, app, given
from tailwise.console import counted
from tailwise.report.terminal import say


@app.command(sort_key=4.2)
def review(
    run: Annotated[Path, about("A run folder or, if there is no run yet, the pool.")],
    pool: Annotated[Path | None, about("Unlabelled images: a folder or a table.")] = None,
    /,
    *,
    out: Annotated[
        Path | None, about("The folder for the first run; by default POOL-run, beside the pool.")
    ] = None,
    classes: ClassNames = (),
    recipe: FirstRecipe = None,
    labels: Annotated[
        Path | None, about("The labels file. By default the run's own, or else RUN-labels.csv.")
    ] = None,
    gap: Annotated[
        float | None, about("Check a camera's bursts within this many minutes as one visit.")
    ] = None,
    port: Annotated[int | None, about("By default 8642, or a free one if that is taken.")] = None,
    browser: Annotated[
        bool, about("Open the page in your browser.", negative="--no-browser")
    ] = True,
    device: Device = "auto",
    flags: InputFlags = None,
) -> None:
    """Label images, check answers and retrain, in your browser."""
    own: dict[str, Any] = {"labels": labels, "port": port, "browser": browser, "device": device}
    own |= {"out": out, "classes": classes, "recipe": recipe}
    saved = tailwise.review(run, pool, gap=gap, **given(flags), **own)
    if saved["images"]:
        say(f"{saved['labels']} has labels for {counted(saved['images'], 'image')}.")
