"""tailwise embed"""

from pathlib import Path
from typing import Annotated, Any

import tailwise
from tailwise.cli._app import Device, Exactness, InputFlags, Overwrite, about, app, given
from tailwise.config import Options, Resize
from tailwise.console import counted
from tailwise.report.terminal import say


@app.command(sort_key=9)
def embed(
    *input: Annotated[Path, about("Image files, folders, or one table.")],
    out: Annotated[Path, about("An .npz or .parquet file.")],
    run: Annotated[Path | None, about("Give the features that this run's model reads.")] = None,
    backbone: Annotated[
        str | None, about(f"As in train, when there is no --run. Default: {Options.backbone}.")
    ] = None,
    image_size: Annotated[int | None, about("As in train, when there is no --run.")] = None,
    resize: Annotated[Resize | None, about("As in train, when there is no --run.")] = None,
    device: Device = "auto",
    devices: Annotated[int, about("Processes on this machine, one per device.")] = 1,
    precision: Exactness = None,
    overwrite: Overwrite = False,
    flags: InputFlags = None,
) -> None:
    """Write each image's features, for use in other tools."""
    network = {"backbone": backbone, "image_size": image_size, "resize": resize}
    machine = {"device": device, "devices": devices, "precision": precision}
    chosen: dict[str, Any] = given(flags) | network | machine
    if done := tailwise.embed(input, out, run=run, overwrite=overwrite, **chosen):
        say(
            f"Wrote {done['width']:,} features for each of {counted(done['images'], 'image')} "
            f"to {out}. Unreadable and left out: {len(done['skipped']):,}."
        )
