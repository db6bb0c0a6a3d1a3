"""100 suggestions from the signs' pile, which is in bursts and holds two unknown classes.

Give a run that was trained on signs/labelled, or one is trained.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import data, save

import tailwise
from tailwise.data.spreadsheet import read_csv

COUNT, UNKNOWN, DRAWS = 100, ("stopp", "ampel"), 1000


def figures(rows):
    """The picks that repeat a track, and the place of each unknown class's first image."""
    truth = [row["truth"] for row in rows]
    places = [truth.index(name) + 1 if name in truth else np.inf for name in UNKNOWN]
    return [COUNT - len({row["track"] for row in rows[:COUNT]}), *places]


def main(run=None):
    signs = data("signs")
    pile = {Path(row["path"]).name: row for row in read_csv(signs / "pile.csv")}
    with tempfile.TemporaryDirectory() as work:
        if not run:
            tailwise.train(signs / "labelled", run := Path(work, "run"), flip=False)
        picks = tailwise.suggest(run, signs / "pile", Path(work, "s.csv"), count=len(pile))
    ours = figures([pile[Path(pick["path"]).name] for pick in picks])
    random = np.random.default_rng(0)
    chance = np.median([figures(random.permutation([*pile.values()])) for _ in range(DRAWS)], 0)
    named = {"**`suggest`**": ours, f"Random, median of {DRAWS:,} draws": chance}
    rows = [[name, *(f"{value:.0f}" for value in values)] for name, values in named.items()]
    header = ["Choice", f"Repeats of a track in {COUNT}", *(f"First `{n}`" for n in UNKNOWN)]
    save("labelling-signs", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
