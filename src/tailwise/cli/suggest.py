"""tailwise suggest"""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import tailwise
from tailwise.cli._app import (
    ClassNames,
    Device,
    FirstRecipe,
    InputFlags,
    Overwrite,
    about,
    app,
    given,
)
from tailwise.console import counted, some_of
from tailwise.report.terminal import say
from tailwise.runs import run_folder
from tailwise.shell import command_line


@app.command(sort_key=4.4)
def suggest(
    run: Annotated[Path, about("A run folder or, if there is no run yet, the pool.")],
    /,
    *pool: Annotated[Path, about("Unlabelled image files, folders, or one table.")],
    out: Annotated[Path, about("A .csv file, whose label column you fill in.")],
    count: Annotated[int, about("How many images to suggest.")] = 100,
    find: Annotated[
        tuple[str, ...],
        about("Look for these classes instead.", consume_multiple=True, show_default=False),
    ] = (),
    like: Annotated[
        tuple[Path, ...],
        about("Look for images like these instead.", consume_multiple=True, show_default=False),
    ] = (),
    classes: ClassNames = (),
    recipe: FirstRecipe = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    flags: InputFlags = None,
) -> None:
    """List the unlabelled images that are most worth labelling."""
    from tailwise.labelling.project import run_beside
    from tailwise.runs.run import Run

    chosen: dict[str, Any] = given(flags) | {"device": device, "overwrite": overwrite}
    chosen |= {"find": find, "like": like, "classes": classes, "recipe": recipe}
    rows = tailwise.suggest(run, pool or None, out, count=count, **chosen)
    often = [name for name, _ in Counter(row["suggested"] for row in rows).most_common() if name]
    kinds = f", most often for {some_of(often)}" if often else ""
    say(f"Wrote {counted(len(rows), 'suggestion')} to {out}{kinds}.")
    say("Fill in the label column, leaving it empty where you are not sure. Then train:")
    trained = Run(run if pool else run_beside(run))
    if not trained.has_config:
        first = ["--recipe", recipe] if recipe else []
        say(f"  tailwise train {command_line([out, *first, '--out', trained.path])}")
        return
    earlier, labels = trained.newest_labels, out
    if earlier and earlier.resolve() == out.resolve().parent:
        labels = out.parent
    elif earlier and earlier.resolve() != out.resolve():
        say(f"To keep the labels of {earlier} too, have both in one folder, LABELS.")
        labels = Path("LABELS")
    folder, data = trained.files, trained.data if os.path.exists(trained.data) else "DATA"
    data = str(labels) if trained.is_from_labels else data
    options = ["--recipe", folder / run_folder.CONFIG, "--labels", labels, "--out", "NEW_RUN"]
    say(f"  tailwise train {command_line([data, *options])}")
