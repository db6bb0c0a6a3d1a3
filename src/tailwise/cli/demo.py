"""tailwise demo"""

from pathlib import Path

import tailwise
from tailwise.cli._app import (
    Folder,
    Overwrite,
    app,
)
from tailwise.data import run_folder
from tailwise.report import terminal


@app.command(sort_key=0)
def demo(*, out: Folder = Path("tailwise-demo"), overwrite: Overwrite = False) -> None:
    """Train on a small long-tailed sample, and set ProCo beside plain cross-entropy."""
    runs = tailwise.demo(out, overwrite=overwrite)
    terminal.say(f"Report: {out / run_folder.REPORT}")
    terminal.show_demo(runs)
