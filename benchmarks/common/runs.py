"""Training runs that several benchmarks read, kept so that a stopped benchmark continues."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np

import tailwise
from tailwise.data.tables.spreadsheet import read_csv, write_csv

RUNS = Path(os.environ.get("TAILWISE_BENCHMARK_RUNS", Path(tempfile.gettempdir(), "tailwise-runs")))


def trained(name, source, **options):
    """The folder of the run called `name`. Delete RUNS to measure afresh."""
    tailwise.train(source, RUNS / name, resume=True, **options)
    return RUNS / name


def remembered(name, measure):
    """What `measure` returned when it was first called under this name."""
    if not (kept := RUNS / f"{name}.json").exists():
        RUNS.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(measure()))
    return json.loads(kept.read_text())


def balanced_accuracy(labels, predicted):
    labels, predicted = np.asarray(labels), np.asarray(predicted)
    return np.mean([(predicted[labels == label] == label).mean() for label in np.unique(labels)])


def reported(run):
    return json.loads((run / "metrics.json").read_text())["balanced_accuracy"]


def cross_validated(run):
    """The balanced accuracy of a run's held-out answers, whatever split it was scored on."""
    rows = [(row["label"], row["predicted"]) for row in read_csv(run / "held_out.csv")]
    return balanced_accuracy(*zip(*rows, strict=True))


def write_table(file, images, labelled=True):
    """A table of images, whose folders name their classes."""
    rows = ({"path": str(image), "label": Path(image).parent.name} for image in images)
    write_csv(file, ["path", "label"][: 1 + labelled], rows)
    return file


def score_on(run, images):
    """Balanced accuracy on images in class folders. A class that the run lacks scores nothing."""
    predicted = [record["predicted"] for record in tailwise.load(run).predict(images)]
    return balanced_accuracy([image.parent.name for image in images], predicted)
