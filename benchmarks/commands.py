"""The CPU seconds of the main commands and of a model's functions, on few photos and on many.

Their features are stored first, so what is timed is everything but the backbone.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import tailwise
from benchmarks.common.data import data
from benchmarks.common.processes import measure
from benchmarks.common.results import save

SIZES = (4, 6), (None, None)  # the most classes, and the most photos of each


def halved(source, home, classes, each):
    """Copy alternate photos to `known` and `new`, and return how many each gets."""
    folders = sorted(filter(Path.is_dir, source.iterdir()))[:classes]
    files = [file for folder in folders for file in sorted(folder.iterdir())[:each]]
    for number, file in enumerate(files):
        (target := home / ("known", "new")[number % 2] / file.parent.name).mkdir(0o777, True, True)
        shutil.copy(file, target)
    return len(files) // 2


def commands(home):
    run, known, photos = home / "run", home / "known", home / "new"
    one = min(photos.glob("*/*"))
    lines = {
        "inspect": [photos, "--out", home / "inspected"],
        "train": [known, "--out", run, "--overwrite"],
        "predict": [run, photos, "--out", home / "answers.csv"],
        "evaluate": [run, photos, "--out", home / "scores"],
        "embed": [photos, "--out", home / "features.npz"],
        "suggest": [run, photos, "--out", home / "labels.csv"],
        "explain": [run, one, "--out", home / "why.html"],
        "export": [run, "--out", home / "model.onnx"],
        "revert": [run],
    }
    tailwise.train(known, run).model.embed(photos)
    tailwise.explain(run, one, out=home / "first.html")
    return {name: measure("tailwise", name, *line)[1] for name, line in lines.items()}


def functions(home):
    def seconds(action):
        started = time.process_time()
        action()
        return time.process_time() - started

    model, photos = tailwise.load(home / "run"), home / "new"
    picture = np.asarray(tailwise.load_image(min(photos.glob("*/*"))))
    actions = {
        "load": lambda: tailwise.load(home / "run"),
        "model.predict": lambda: model.predict(photos),
        "model.predict_proba": lambda: model.predict_proba(photos),
        "model.embed": lambda: model.embed(photos),
        "model.predict, one array": lambda: model.predict(picture),
        "model.held_out": model.held_out,
        "model.drift": model.drift,
    }
    return {name: seconds(action) for name, action in actions.items()}


def main(name: str = "caltech-photos"):
    columns = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            title = f"{halved(data(name), home := Path(scratch), *size):,} photos"
            columns[title] = commands(home) | functions(home)
    rows = [[step, *(f"{own[step]:.2f}" for own in columns.values())] for step in columns[title]]
    save("commands", ["CPU seconds", *columns], rows)
