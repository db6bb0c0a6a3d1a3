"""The default model on every test split: its score and its cost, beside the alternatives'."""

import shutil
from pathlib import Path

from benchmarks.common import rivals
from benchmarks.common.checkouts import ROOT, Tailwise, checkout_of
from benchmarks.common.data import SETS, labelled, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, cross_validated, remembered, reported, write_table

PREDICTED = 200


class Side:
    """One checkout on one data set. Its cache starts empty, so seed 0 is a first `train`."""

    def __init__(self, title, checkout, name, *options):
        self._name, self._data, self._options = f"{name}-{title}", labelled(name), options
        self._checkout, self._cache = checkout, RUNS / f"{self._name}-cache"

    def run(self, seed):
        return RUNS / f"{self._name}-{seed}"

    def train(self, seed):
        """Its seconds, CPU seconds and peak MB."""

        def measured():
            if seed == 0:
                shutil.rmtree(self._cache, ignore_errors=True)
            options = "--out", self.run(seed), "--seed", seed, "--overwrite", *self._options
            return Tailwise(self._checkout, self._cache)("train", self._data, *options)

        return remembered(f"{self._name}-{seed}", measured)

    def score(self, seed):
        self.train(seed)
        return reported(self.run(seed))

    def estimate(self, seeds):
        """The cross-validated score, once those seeds are trained."""
        return percent([cross_validated(self.run(seed)) for seed in range(seeds)])

    def predict(self, count):
        """The CPU seconds for some test images, with no stored features."""

        def measured():
            cache, name = RUNS / "predicting-cache", f"{self._name}-{count}"
            shutil.rmtree(cache, ignore_errors=True)
            shutil.copytree(self._cache / "graphs", cache / "graphs")
            images = spaced(self._data.glob("test/*/*"), count)
            table = write_table(RUNS / f"{name}-images.csv", images, labelled=False)
            command = "predict", self.run(0), table, "--out", RUNS / f"{name}-answers.csv"
            return Tailwise(self._checkout, cache)(*command).cpu_seconds

        self.train(0)
        return remembered(f"{self._name}-predict-{count}", measured)


def scores(name, sides, seeds):
    folder, (_, seconds, _) = labelled(name), sides[1].train(0)
    return [
        *(percent([side.score(seed) for seed in range(seeds)]) for side in sides),
        percent(remembered(f"{name}-logistic", lambda: rivals.logistic_regression(folder))),
        percent(remembered(f"{name}-fine-tuned", lambda: rivals.fine_tuned(folder, seconds))),
    ]


def costs(earlier, now):
    (_, before, _), (_, after, peak) = earlier.train(0), now.train(0)
    whole = [side.predict(PREDICTED) for side in (earlier, now)]
    each = [all_ - side.predict(1) for all_, side in zip(whole, (earlier, now), strict=True)]
    speeds = (f"{slow / fast:.2f}" for slow, fast in (whole, each))
    return [f"{before:.0f}, {after:.0f}", f"{after / before:.2f}", f"{peak:.0f}", *speeds]


def main(earlier: str = "65c37c2", *, sets: tuple[str, ...] = SETS, seeds: int = 3):
    """
    Args:
        earlier: A commit, or the folder of a checkout.
        seeds: For both checkouts. The other methods get one.
    """
    title = Path(earlier).name
    checkouts = {title: checkout_of(earlier, RUNS / title), "default": ROOT}
    sides = {name: [Side(*checkout, name) for checkout in checkouts.items()] for name in sets}
    header = ["Data", title, "Now", "Logistic regression", "Fine-tuned ResNet-18"]
    save("default-model", header, [[name, *scores(name, sides[name], seeds)] for name in sets])
    rows = [[name, *(side.estimate(seeds) for side in sides[name])] for name in sets]
    save("default-estimate", ["Data", title, "Now"], rows)
    header = ["Data", f"First `train`, CPU seconds: {title}, now", "Ratio", "Peak MB"]
    header += ["`predict`, times as fast", "Without start-up"]
    save("default-cost", header, [[name, *costs(*sides[name])] for name in sets])
