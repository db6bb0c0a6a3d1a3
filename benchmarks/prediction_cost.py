"""The cost of one prediction, and features a second, on one thread.

The default model is trained on a few photos, with a cache of its own. With --against, another
checkout takes turns with this one, and its figures are printed but not saved.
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


def main(*, against: str = "", images: int = 96, repeats: int = 3):
    """
    Args:
        against: A commit, or the folder of a checkout.
        images: How many photos, and how many squares.
        repeats: How often each predicts one image. The median is kept.
    """
    unseen = spaced(data("caltech-photos").glob("[d-z]*/*"), repeats + images + TURN)
    squares = spaced(data("cifar100-lt").glob("train/*/*"), images + TURN)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        scratch = Path(folder)
        photos = training_photos(scratch / "photos")
        checkouts = {"this": ROOT}
        if against:
            checkouts["other"] = checkout_of(against, scratch / "checkout")
        sides = [Side(checkout, scratch / name, photos) for name, checkout in checkouts.items()]
        costs = np.median([[side.predict(one) for side in sides] for one in unseen[:repeats]], 0)
        embedders = [running.enter_context(side.embedder()) for side in sides]
        figures = {
            "One `predict`, CPU seconds": costs[:, 1],
            "One `predict`, peak MB": costs[:, 2],
            "Photos a CPU second": rates(embedders, unseen[repeats:]),
            "Squares a CPU second": rates(embedders, squares),
        }
    rows = [[name, f"{own:.{int(own < 100)}f}"] for name, (own, *_) in figures.items()]
    save("prediction-cost", ["Measure", "Result"], rows, ["prediction_cost"])
    for name, (own, other) in figures.items() if against else ():
        print(f"{name}: {own / other:.2f} times that of {against}")
