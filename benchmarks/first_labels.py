"""Labelling a pile from nothing, by `suggest` and at random, and whether the report is then true.

The pile is a set's training images under names that say nothing of their classes. Each seed leaves
out another tenth of them, since `suggest` itself has no chance in it.
"""

import os

import numpy as np

import tailwise
from benchmarks.common.data import data, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, balanced_accuracy, remembered, write_table
from tailwise.data.tables.spreadsheet import read_csv, write_csv

SETS = ("cameras", "cifar100-lt", "lesions", "leaves")
WITH_NAMES = ("cameras", "cifar100-lt")  # the others have codes and Latin names
LEAST, ROUNDS, ROUND, MOST_TESTED = 40, 3, 100, 2000


def pile(name, seed):
    """Returns a folder of links, and the class of each."""
    home, files = RUNS / f"first-{name}-{seed}", sorted(data(name).glob("train/*/*"))
    random, truth = np.random.default_rng(seed), {}
    (folder := home / "pile").mkdir(parents=True, exist_ok=True)
    for number, place in enumerate(random.permutation(len(files))[: 9 * len(files) // 10]):
        file = files[place]
        # A camera's own names give the order of shooting. Other sets' names give classes away.
        link = folder / (file.name if name == "cameras" else f"{number}{file.suffix}")
        if not link.exists():
            os.symlink(file, link)
        truth[link.name] = file.parent.name
    return folder, truth


def fill(table, truth):
    rows = [row | {"label": truth[os.path.basename(row["path"])]} for row in read_csv(table)]
    write_csv(table, [*rows[0]], rows)


def scores(name, run):
    """The test score over all classes, and over those that the model knows."""
    images, model = spaced(data(name).glob("test/*/*"), MOST_TESTED), tailwise.load(run)
    if len(files := sorted(data(name).glob("test/*/*"))) <= 2 * MOST_TESTED:
        images = files
    labels = np.array([image.parent.name for image in images])
    predicted = np.array([record["predicted"] for record in model.predict(images)])
    known = np.isin(labels, model.classes)
    return balanced_accuracy(labels, predicted), balanced_accuracy(labels[known], predicted[known])


def first_score(name, seed, way):
    folder, truth = pile(name, seed)
    classes, home = sorted(set(truth.values())), folder.parent / way
    count, table = max(LEAST, 3 * len(classes) // 2), home / "labels.csv"
    home.mkdir(exist_ok=True)
    if way == "random":
        chosen = np.random.default_rng(seed).choice(sorted(truth), count, replace=False)
        write_table(table, [(folder / file).resolve() for file in chosen])
    else:
        names = classes if way == "names" else ()
        tailwise.suggest(folder, out=table, count=count, classes=names, overwrite=True)
        fill(table, truth)
    tailwise.train(table, home / "run", overwrite=True, seed=seed)
    return scores(name, home / "run")[0]


def after_rounds(name, seed):
    """The reported score with its interval, and the test score of the classes that were found."""
    folder, truth = pile(name, seed)
    labels, run = folder.parent / "rounds", folder.parent / "rounds-run"
    labels.mkdir(exist_ok=True)
    for number in range(ROUNDS):
        if not (table := labels / f"round-{number}.csv").exists():
            tailwise.suggest(*((run, folder) if number else (folder,)), out=table, count=ROUND)
            fill(table, truth)
        metrics = tailwise.train(labels, run, overwrite=True, seed=seed)
    interval = metrics["intervals"]["balanced_accuracy"]
    return [metrics["balanced_accuracy"], *interval, *scores(name, run)]


def main(*, sets: tuple[str, ...] = SETS, seeds: int = 3, fair_seeds: int = 1):
    def measured(name, way):
        if way == "names" and name not in WITH_NAMES:
            return ""
        return percent(
            [
                remembered(f"first-{name}-{seed}-{way}", lambda s=seed: first_score(name, s, way))
                for seed in range(seeds)
            ]
        )

    rows = [
        [name, *(measured(name, way) for way in ("random", "suggest", "names"))] for name in sets
    ]
    save("first-labels", ["Data", "At random", "`suggest`", "With `--classes`"], rows)
    rows = []
    for name, seed in ((name, seed) for name in sets for seed in range(fair_seeds)):
        found = remembered(f"first-{name}-{seed}-rounds", lambda n=name, s=seed: after_rounds(n, s))
        score, low, high, everything, known = map(percent, found)
        rows.append([name, score, f"{low} to {high}", known, everything])
    header = ["Data", "Reported", "Its interval", "Test, known classes", "Test, all classes"]
    save("first-score", header, rows)
