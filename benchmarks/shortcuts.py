"""Whether a planted shortcut is found, and whether shuffled labels raise an alarm."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from benchmarks.common.data import SETS, labelled
from benchmarks.common.results import save
from tailwise.config import DataOptions
from tailwise.data.audit.scan import scan
from tailwise.data.audit.shortcut_search import find_shortcuts, sample_of_each_class
from tailwise.data.reading import read_training_data

_KINDS = ("greyscale", "pixel size", "file type", "camera", "capture date", "border")


def main(shuffles: int = 20):
    rows = []
    for name in (*SETS, "caltech-photos"):
        entries = read_training_data(labelled(name), DataOptions()).used("train")
        entries = sample_of_each_class(entries, 30)  # all that the search reads
        labels = [entry.label for entry in entries]
        names, sizes = np.unique(labels, return_counts=True)
        middling = names[np.argsort(sizes, kind="stable")[len(names) // 2]]
        # Where every image is grey, making one class grey plants nothing.
        kinds = [kind for kind in _KINDS if (name, kind) != ("fashion-lt", "greyscale")]
        missed = [kind for kind in kinds if not _is_found(kind, entries, middling)]
        random, alarms = np.random.default_rng(0), 0
        for _ in range(shuffles):
            pairs = zip(entries, random.permutation(labels).tolist(), strict=True)
            alarms += bool(find_shortcuts([replace(e, label=label) for e, label in pairs]))
        found = f"{len(kinds) - len(missed)} of {len(kinds)}" + "".join(
            f", not {k}" for k in missed
        )
        real = ", ".join(sorted({one.property for one in find_shortcuts(entries)})) or "none"
        rows.append([name, found, f"{alarms} of {shuffles}", real])
    save(
        "shortcuts", ["Data", "Planted kinds found", "Alarms, shuffled", "In the data itself"], rows
    )


def _is_found(kind, entries, label):
    with tempfile.TemporaryDirectory() as folder:
        own = [entry for entry in entries if entry.label == label]
        planted = [
            replace(e, path=_plant(kind, e.path, Path(folder, str(n)))) for n, e in enumerate(own)
        ]
        scan(planted)
        found = find_shortcuts(planted + [entry for entry in entries if entry.label != label])
    return any(one.property == kind and label in one.classes for one in found)


def _plant(kind, source, stem):
    image, exif, suffix = Image.open(source).convert("RGB"), Image.Exif(), ".jpg"
    if kind == "greyscale":
        image = image.convert("L")
    elif kind == "pixel size":
        image = image.resize((100, 75))
    elif kind == "file type":
        suffix = ".tif"
    elif kind == "camera":
        exif[ExifTags.Base.Model] = "Z9"
    elif kind == "capture date":
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2021:05:28 10:00:00"}
    else:
        visible = "black" if np.mean(image) > 127 else "white"
        image = ImageOps.expand(image, 1 + min(image.size) // 20, visible)
    image.save(stem.with_suffix(suffix), exif=exif, **({"quality": 90} if suffix == ".jpg" else {}))
    return str(stem.with_suffix(suffix))
