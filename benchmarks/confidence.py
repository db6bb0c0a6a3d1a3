"""Whether confidence, sets and counts hold on new images in the training mix."""

import numpy as np

import tailwise
from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, trained, write_table
from tailwise.data.tables.spreadsheet import read_csv
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups
from tailwise.report.wording import GROUP_NAMES


def measured(third):
    """Train on two thirds of each class. Returns each shot group's figures on the other third."""
    classes = [sorted(folder.iterdir()) for folder in sorted(data("cifar100-lt").glob("train/*"))]
    new = [file for files in classes for file in files[third::3]]
    known = sorted({file for files in classes for file in files} - set(new))
    RUNS.mkdir(parents=True, exist_ok=True)
    run = trained(f"two-thirds-{third}", write_table(RUNS / f"two-thirds-{third}.csv", known))
    model, out = tailwise.load(run), RUNS / "third.csv"
    shots = shot_groups(model.model.counts, model.model.shots)
    group = dict(zip(model.classes, shots, strict=True))
    truth = np.array([file.parent.name for file in new])
    usual, balanced = (
        model.predict(new, abstain=True, coverage=0.9),
        model.predict(new, prior="balanced"),
    )
    answers = np.array([row["nearest"] for row in usual])
    tailwise.predict(run, new, out, counts=RUNS / "counts.csv", overwrite=True)
    counts = list(read_csv(RUNS / "counts.csv"))
    columns = [
        (answers, answers == truth),
        (answers, [row["nearest_confidence"] for row in usual]),
        (answers, [row["confidence"] for row in balanced]),
        (answers, [row["status"] == "abstained" for row in usual]),
        (truth, [label in row["candidates"] for label, row in zip(truth, usual, strict=True)]),
        (
            [row["class"] for row in counts],
            [int(r["low"]) <= (truth == r["class"]).sum() <= int(r["high"]) for r in counts],
        ),
    ]
    return [
        [
            np.mean(values, where=[group[name] == shot for name in names])
            for names, values in columns
        ]
        for shot in SHOT_GROUPS
    ]


def main():
    figures = np.stack([measured(third) for third in range(3)], -1)
    header = ["Classes", "Answers right", "Their confidence", "With `--prior balanced`"]
    header += ["Withheld by `--abstain`", "90% sets that hold", "Count intervals that hold"]
    rows = zip(GROUP_NAMES.values(), figures, strict=True)
    save("confidence", header, [[name, *map(percent, row)] for name, row in rows])
