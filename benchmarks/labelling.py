"""Labelling cifar100-lt by `suggest`, by smallest margin and at random.

From 500 random labels, ten rounds of 100. `suggest` reads the run's labels afresh each round, so
`train` runs only where a score is wanted.
"""

import numpy as np

import tailwise
from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, score_on, trained, write_table
from tailwise.data.tables.spreadsheet import read_csv
from tailwise.labelling.quick_classifier import QuickClassifier

START, ROUNDS, BATCH = 500, 10, 100
BUDGET = ROUNDS * BATCH


def by_suggest(run, files):
    home, chosen = run.parent, []
    pool = write_table(home / "pool.csv", files[START:], labelled=False)
    for number in range(ROUNDS):
        if not (filled := home / "labels" / f"round-{number}.csv").exists():
            rows = tailwise.suggest(run, pool, home / "suggested.csv", count=BATCH)
            write_table(filled, [row["path"] for row in rows])
        chosen += [row["path"] for row in read_csv(filled)]
    return chosen


def by_margin(run, files):
    """The usual method: the images that are most torn between two classes."""
    classes, truth = np.unique([file.parent.name for file in files], return_inverse=True)
    features, chosen = tailwise.load(run).embed(files), []
    for _ in range(ROUNDS):
        labels, known = np.full_like(truth, -1), [*range(START), *chosen]
        labels[known] = truth[known]
        margins = QuickClassifier(features, labels, len(classes)).margin
        chosen += np.where(labels < 0, margins, np.inf).argsort()[:BATCH].tolist()
    return [files[row] for row in chosen]


def runs(seed):
    """Each way of choosing, the number of further labels, and the run that learnt from them."""
    name, home = f"labelling-{seed}", RUNS / f"labelling-{seed}"
    files = sorted(data("cifar100-lt").glob("train/*/*"))
    files = np.random.default_rng(seed).permutation(files)
    start = write_table(home / "start.csv", files[:START])
    (home / "labels").mkdir(exist_ok=True)
    first = trained(f"{name}/start", start, labels=home / "labels", seed=seed)
    yield "The start", 0, first
    for way, choose in {"**`suggest`**": by_suggest, "Smallest margin": by_margin}.items():
        added = write_table(home / "added.csv", choose(first, files))
        yield way, BUDGET, trained(f"{name}/{choose.__name__}", start, labels=added, seed=seed)
    for count in (BUDGET, 3000, 5000):  # a random sample is a fair one, so all of it may calibrate
        sample = write_table(home / "random.csv", files[: START + count])
        yield "Random", count, trained(f"{name}/random-{count}", sample, seed=seed)


def main(*, seeds: int = 3):
    test, rows = sorted(data("cifar100-lt").glob("test/*/*")), []
    for alike in zip(*map(runs, range(seeds)), strict=True):
        way, count, _ = alike[0]
        rows.append([way, f"{count:,}", percent([score_on(run, test) for *_, run in alike])])
    save("labelling", ["Choice", "Labels added", "Score"], rows)
