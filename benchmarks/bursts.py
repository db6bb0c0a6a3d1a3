"""Does the cross-validated score flatter? With no groups, the true ones, and shuffled labels."""

import numpy as np

from benchmarks.common.data import SETS, labelled, true_units
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, cross_validated, reported, trained
from tailwise.data.tables.spreadsheet import write_csv

_WITH_SUBJECTS = ("signs", "lesions", "cameras")


def grouped(name, shuffled=False):
    """A table of both splits with their true groups. Where a set names none, each image is one."""
    units, files = true_units(name), sorted(labelled(name).glob("t*/*/*"))
    rows = [
        {"path": path, "label": file.parent.name, "split": file.parts[-3]}
        | {"group": units.get(path, path)}
        for file, path in zip(files, map(str, files), strict=True)
    ]
    if shuffled:
        training = [row for row in rows if row["split"] == "train"]
        labels = np.random.default_rng(0).permutation([row["label"] for row in training])
        for row, label in zip(training, labels.tolist(), strict=True):
            row["label"] = label
    RUNS.mkdir(parents=True, exist_ok=True)
    table = RUNS / f"{name}-{'shuffled' if shuffled else 'groups'}.csv"
    write_csv(table, [*rows[0]], rows)
    return table


def ungrouped(name, seeds):
    folder = labelled(name) / "train"
    return [reported(trained(f"{name}-found-{s}", folder, seed=s)) for s in range(seeds)]


def with_groups(name, seeds):
    """The cross-validated scores, and those on the test split."""
    table = grouped(name)
    runs = [trained(f"{name}-true-{seed}", table, seed=seed) for seed in range(seeds)]
    return [*map(cross_validated, runs)], [*map(reported, runs)]


def by_chance(name):
    run = trained(f"{name}-shuffled", grouped(name, shuffled=True))
    chance = 1 / len(list(labelled(name).glob("train/*")))
    return [*map(percent, (cross_validated(run), reported(run), chance))]


def main(*, sets: tuple[str, ...] = SETS, seeds: int = 3):
    """The shuffled labels get one seed."""
    rows = [
        [name, *map(percent, (ungrouped(name, seeds), *with_groups(name, seeds)))]
        for name in sets
        if name in _WITH_SUBJECTS
    ]
    save("bursts", ["Data", "No groups given", "The true groups", "Their test score"], rows)
    rows = [[name, *by_chance(name)] for name in sets]
    save("shuffled", ["Data", "Cross-validated", "Test", "Chance"], rows)
