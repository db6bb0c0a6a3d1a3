"""This checkout against an earlier one: the cost of one prediction, and features a second.

Each trains its own default model on a few photos, with a cache of its own. They take turns, and
all times are CPU times on one thread, so that other load on the machine matters little.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.common.checkouts import ROOT, Tailwise, checkout_of
from benchmarks.common.data import data, spaced
from benchmarks.common.results import save

TURN = 8
# It uses only public names, so that it runs on any release.
EMBEDDER = """
import json, sys, time, tailwise
model = tailwise.load(sys.argv[1])
for line in sys.stdin:
    started = time.process_time()
    model.embed(json.loads(line))
    print(time.process_time() - started, flush=True)
"""


class Side:
    def __init__(self, checkout, home, photos):
        self.run, self._home = home / "run", home
        self._tailwise = Tailwise(checkout, home / "cache")
        self._tailwise("train", photos, "--out", self.run)

    def predict(self, image):
        out = self._home / f"{image.parent.name}-{image.stem}.csv"
        return self._tailwise("predict", self.run, image, "--out", out)

    def embedder(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", EMBEDDER, self.run]
        return subprocess.Popen(command, env=self._tailwise.env, **pipes)


def training_photos(folder):
    for name in ("ant", "bonsai", "crab"):
        (folder / name).mkdir(parents=True)
        for file in sorted(data("caltech-photos").glob(f"{name}/*"))[:5]:
            shutil.copyfile(file, folder / name / file.name)
    return folder


def seconds_to_embed(embedder, files):
    print(json.dumps([*map(str, files)]), file=embedder.stdin, flush=True)
    return float(embedder.stdout.readline())


def rates(embedders, files):
    """Images a CPU second for each. The first turn only warms them up."""
    turns = (files[start : start + TURN] for start in range(0, len(files), TURN))
    seconds = [[seconds_to_embed(embedder, turn) for embedder in embedders] for turn in turns]
    return (len(files) - TURN) / np.sum(seconds[1:], 0)


def main(earlier: str = "65c37c2", *, images: int = 96, repeats: int = 3):
    """
    Args:
        earlier: A commit, or the folder of a checkout.
        images: How many photos, and how many squares.
        repeats: How often each predicts one image. The median is kept.
    """
    unseen = spaced(data("caltech-photos").glob("[d-z]*/*"), repeats + images + TURN)
    squares = spaced(data("cifar100-lt").glob("train/*/*"), images + TURN)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        scratch = Path(folder)
        photos = training_photos(scratch / "photos")
        checkouts = {"earlier": checkout_of(earlier, scratch / "checkout"), "now": ROOT}
        sides = [Side(checkout, scratch / name, photos) for name, checkout in checkouts.items()]
        costs = np.median([[side.predict(one) for side in sides] for one in unseen[:repeats]], 0)
        embedders = [running.enter_context(side.embedder()) for side in sides]
        figures = {
            "One `predict`, CPU seconds": costs[:, 1],
            "One `predict`, peak MB": costs[:, 2],
            "Photos a CPU second": rates(embedders, unseen[repeats:]),
            "Squares a CPU second": rates(embedders, squares),
        }
    rows = [
        [name, *(f"{value:.{int(value < 100)}f}" for value in pair), f"{pair[1] / pair[0]:.2f}"]
        for name, pair in figures.items()
    ]
    save("against", ["Measure", Path(earlier).name, "Now", "Ratio"], rows)
