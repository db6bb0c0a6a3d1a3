"""The default model, beside what a user would otherwise fit on the same features."""

import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import Features, data, percent, save
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import tailwise
from tailwise.data.spreadsheet import read_csv

SEEDS = range(3)


def default_runs(name):
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as scratch:
            metrics = tailwise.train(data(name), scratch, seed=seed)
            held = list(read_csv(Path(scratch) / "held_out.csv"))
            seconds = json.loads((Path(scratch) / "details.json").read_text())["training_seconds"]
        yield metrics | {"held": held, "seconds": seconds}


def shuffled(own):
    order = torch.randperm(len(own.examples), generator=torch.Generator().manual_seed(0))
    return own.cross_validated(replace(own.examples, labels=own.examples.labels[order]))


def alternatives(own):
    """C is chosen by three-fold cross-validation on the training part."""
    x, y, test = own.x["train"].numpy(), own.y["train"].numpy(), own.x["test"].numpy()

    def tuned(*steps, **options):
        model = make_pipeline(StandardScaler(), *steps, LogisticRegression(**options))
        grid = {"logisticregression__C": [1e-4, 1e-3, 1e-2, 1e-1]}
        return GridSearchCV(model, grid, scoring="balanced_accuracy", cv=3).fit(x, y)

    plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
    yield "Logistic regression, defaults", plain.predict(test)
    yield "The same, class weights, tuned C", tuned(class_weight="balanced").predict(test)
    # Its default of five neighbours fails on the smallest classes.
    yield (
        "imbalanced-learn's SMOTE, tuned C",
        tuned(SMOTE(k_neighbors=2, random_state=0)).predict(test),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows, checks = [], []
    for name in ("cifar100-lt", "fashion-lt"):
        own, runs = Features(name), list(default_runs(name))
        figures = [percent([run[key] for run in runs]) for key in ("balanced_accuracy", "few")]
        rows.append([name, "**tailwise, no options**", *figures])
        for method, predicted in alternatives(own):
            rows.append([name, method, *map(percent, own.recalls(own.y["test"], predicted))])
        crossed = [
            own.recalls(
                *([own.classes.index(r[k]) for r in run["held"]] for k in ("label", "predicted"))
            )[0]
            for run in runs
        ]
        ece, seconds = (np.mean([run[key] for run in runs]) for key in ("ece", "seconds"))
        checks.append(
            [name, percent(crossed), percent(shuffled(own)), f"{ece:.3f}", f"{seconds:.1f}"]
        )
    save("accuracy", ["Data", "Method", "Balanced accuracy", "Few-shot"], rows)
    header = ["Data", "Cross-validated", "With shuffled labels", "Test ECE", "Seconds per head"]
    save("checks", header, checks)
