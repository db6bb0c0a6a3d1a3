"""A small project in the current folder, with photos, a pool and a run."""

from collections import Counter

from helpers import write_folder

from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.paths.locations import identify
from tailwise.runs.run import Run

PX = {"backbone": "pixels", "image_size": 4, "head": "cosine", "epochs": 1}


def write_project(home):
    write_folder(home, {"pool": 6}, seed=1)
    write_folder(home / "photos", {"ant": 8, "bee": 5})
    return home


def label(file, labels):
    home = file.absolute().parent
    paths = {str(home / name): text for name, text in labels.items()}
    LabelsFile(file).append([Decision(p, text, identify(p).digest) for p, text in paths.items()])


def classes(run="run"):
    return Counter(e.label for e in Run(run).entries if not e.reason)
