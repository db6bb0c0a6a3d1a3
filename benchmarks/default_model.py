"""The default model on every test split: its score and its cost, beside the alternatives'."""

import shutil

import numpy as np

from benchmarks import docs
from benchmarks.common import rivals
from benchmarks.common.checkouts import ROOT, Tailwise
from benchmarks.common.data import SETS, labelled
from benchmarks.common.results import percent, update
from benchmarks.common.runs import RUNS, cross_validated, remembered, reported
from tailwise.runs.run import Run


class Side:
    """One way of training on one data set. Its cache starts empty, so seed 0 is a first `train`."""

    def __init__(self, title, name, *options):
        self._name, self._data, self._options = f"{name}-{title}", labelled(name), options
        self._cache = RUNS / f"{self._name}-cache"

    def run(self, seed):
        return RUNS / f"{self._name}-{seed}"

    def train(self, seed):
        """Return its seconds, CPU seconds and peak MB."""

        def measured():
            if seed == 0:
                shutil.rmtree(self._cache, ignore_errors=True)
            options = "--out", self.run(seed), "--seed", seed, "--overwrite", *self._options
            return Tailwise(ROOT, self._cache)("train", self._data, *options)

        return remembered(f"{self._name}-{seed}", measured)

    def score(self, seed):
        self.train(seed)
        return reported(self.run(seed))


def margin(run):
    """Return half the width of the 95% interval that a run reports, in points."""
    return f"{50 * np.ptp(Run(run).metrics['intervals']['balanced_accuracy']):.0f}"


def rows(name, seeds):
    """Return a data set's row in the table of scores, and in that of estimates and costs."""
    side, folder = Side("default", name), labelled(name)
    _, seconds, peak = side.train(0)
    score = percent([side.score(seed) for seed in range(seeds)])
    logistic = remembered(f"{name}-logistic", lambda: rivals.logistic_regression(folder))
    tuned = remembered(f"{name}-fine-tuned", lambda: rivals.fine_tuned(folder, seconds))
    estimate = percent([cross_validated(side.run(seed)) for seed in range(seeds)])
    return (
        [name, score, margin(side.run(0)), percent(logistic), percent(tuned)],
        [name, estimate, f"{seconds:.0f}", f"{peak:.0f}"],
    )


def main(*sets: str, seeds: int = 3):
    """
    Args:
        sets: The rows to measure. The others stay as they are.
        seeds: For tailwise. The other methods get one.
    """
    scores, costs = zip(*(rows(name, seeds) for name in sets or (*SETS, "sites")), strict=True)
    header = ["Data", "tailwise", "Margin", "Logistic regression", "Fine-tuned ResNet-18"]
    update("default-model", header, scores)
    update("default-cost", ["Data", "Cross-validated score", "CPU seconds", "Peak MB"], costs)
    docs.main()
