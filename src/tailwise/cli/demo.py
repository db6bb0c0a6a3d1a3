"""tailwise demo"""

from pathlib import Path

import tailwise
from tailwise.cli._app import Folder, Overwrite, app
from tailwise.report import terminal
from tailwise.runs import run_folder
from tailwise.shell import command_line


@app.command(sort_key=0)
def demo(*, out: Folder = Path("tailwise-demo"), overwrite: Overwrite = False) -> None:
    """Train on a small long-tailed sample, and compare ProCo with three other methods."""
    from tailwise.commands.demo import COMPARISON_FOLDER, METHODS, RECIPE
    from tailwise.data.demo_images import pool_folder

    results = tailwise.demo(out, overwrite=overwrite)
    terminal.say("", "Part 1. A pretrained network finds small garments in cluttered scenes.")
    terminal.show_demo(results)
    terminal.say(f"Report: {out / run_folder.REPORT}")

    terminal.say("", "Part 2. A small network learns garments from scratch, in four ways.")
    terminal.show_comparison(results["comparison"])
    terminal.say(f"Comparison: {out / COMPARISON_FOLDER / run_folder.COMPARISON_PAGE}")

    compare = ["compare", "IMAGES", "--out", "comparison", "--recipe", RECIPE, "--holdout", "0.2"]
    terminal.say("", "To make that comparison on your own images:")
    terminal.say(command_line(["tailwise", *compare, "--methods", *METHODS]))
    terminal.say("To find the first part's rare classes among unlabelled images, and retrain:")
    terminal.say(command_line(["tailwise", "review", str(out), str(pool_folder())]))
