"""Labelling a pile from nothing, by `suggest` and at random, and whether the report is then true.

The pile is a set's training images under names that say nothing of their classes. Each seed leaves
out another tenth of them, since `suggest` itself has no chance in it. The first round has 40
labels, and each later one 100 at most.
"""

import os

import numpy as np

import tailwise
from benchmarks.common.data import data, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, balanced_accuracy, remembered, write_table
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile

SETS = ("cameras", "cifar100-lt", "lesions", "leaves")
WITH_NAMES = ("cameras", "cifar100-lt")  # the others have codes and Latin names
LEAST, ROUND, SCORED_AFTER, MOST_TESTED = 40, 100, 300, 2000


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


def scores(name, run):
    """The test score over all classes, and over those that the model knows."""
    images, model = spaced(data(name).glob("test/*/*"), MOST_TESTED), tailwise.load(run)
    if len(files := sorted(data(name).glob("test/*/*"))) <= 2 * MOST_TESTED:
        images = files
    labels = np.array([image.parent.name for image in images])
    predicted = np.array([record["predicted"] for record in model.predict(images)])
    known = np.isin(labels, model.classes)
    return balanced_accuracy(labels, predicted), balanced_accuracy(labels[known], predicted[known])


def in_rounds(folder, truth, total, names=()):
    """Label so many images, and return the labels file that the page would continue with."""
    labels, table = LabelsFile(f"{folder}-run-labels.csv"), folder.parent / "round.csv"
    labels.path.unlink(missing_ok=True)
    while (done := len(labels.read())) < total:
        count = min(ROUND if done else LEAST, total - done)
        rows = tailwise.suggest(folder, out=table, count=count, classes=names, overwrite=True)
        answers = [truth[os.path.basename(row["path"])] for row in rows]
        labels.append(
            [
                Decision(r["path"], a, r["digest"], why=r["why"])
                for r, a in zip(rows, answers, strict=True)
            ]
        )
    return labels.path


def first_score(name, seed, way):
    folder, truth = pile(name, seed)
    classes, run = sorted(set(truth.values())), folder.parent / f"run-{way}"
    count = max(LEAST, 3 * len(classes) // 2)
    if way == "random":
        chosen = np.random.default_rng(seed).choice(sorted(truth), count, replace=False)
        table = write_table(folder.parent / "random.csv", [(folder / f).resolve() for f in chosen])
    else:
        table = in_rounds(folder, truth, count, classes if way == "names" else ())
    tailwise.train(table, run, overwrite=True, seed=seed, report=False)
    return scores(name, run)[0]


def after_rounds(name, seed):
    """The reported score with its interval, and the test score of the classes that were found."""
    folder, truth = pile(name, seed)
    labels, run = in_rounds(folder, truth, SCORED_AFTER), folder.parent / "run-rounds"
    metrics = tailwise.train(labels, run, overwrite=True, seed=seed, report=False)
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
