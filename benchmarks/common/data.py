"""The real data sets, which docs/benchmarks.md describes, and their features."""

import os
import sys
from pathlib import Path

from tailwise.data.tables.spreadsheet import read_csv

SETS = ("signs", "lesions", "cameras", "leaves", "cifar100-lt", "fashion-lt")  # with a test split


def data(name):
    folder = Path(os.environ.get("TAILWISE_TEST_DATA", ""), name).absolute()
    if not folder.is_dir():
        sys.exit(f"Skipped: set TAILWISE_TEST_DATA to a folder that holds {name}/, unpacked.")
    return folder


def labelled(name):
    """The folder that holds a set's train/ and test/."""
    return data(name) / "labelled" if name == "signs" else data(name)


def spaced(files, count):
    files = sorted(files)
    return files[:: max(1, len(files) // count)][:count]


def true_units(name):
    """The sign, lesion or visit of each image, by absolute path; empty if the set names none."""
    file, column = ("tracks.csv", "track") if name == "signs" else ("truth.csv", "unit")
    if not (table := data(name) / file).exists():
        return {}
    return {str(data(name) / row["path"]): row[column] for row in read_csv(table)}


def embedded(folder, **given):
    """An ImageSet of a folder as `train` sees it: with features, bursts and folds."""
    import torch

    from tailwise.config import resolve
    from tailwise.data.reading import read_training_data
    from tailwise.learning.engine import Engine
    from tailwise.runs.setup import Setup
    from tailwise.training.splitting import embed_images, split

    options, engine = resolve(given), Engine.alone(torch.device("cpu"))
    setup = Setup(str(folder), given, options, read_training_data(folder, options))
    embedding = embed_images(setup, engine)
    split(setup, embedding, engine)
    return embedding.images
