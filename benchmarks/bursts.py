"""Do bursts flatter the score, and does looking for them harm data that has none?

python benchmarks/bursts.py RUNS    # finished runs there are reused
"""

import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from common import DATA_SETS, cross_validated, data, percent, save
from PIL import Image

import tailwise
from tailwise.data.spreadsheet import read_csv

RUNS, SIGNS = Path(sys.argv[1]).absolute(), data("signs").absolute()
TRACKS = {str(SIGNS / row["path"]): row["track"] for row in read_csv(SIGNS / "tracks.csv")}


def trained(source, name, **options):
    return tailwise.train(source, RUNS / name, resume=True, **options)


def bursts_of(name):
    rows = (row for row in read_csv(RUNS / name / "manifest.csv") if row["split"] == "train")
    return {row["path"]: row["burst"] or row["path"] for row in rows}


def links(name, tracks):
    """Precision and recall over all pairs of images that share a burst."""

    def pairs(keys):
        return sum(count * (count - 1) for count in Counter(keys).values())

    found = bursts_of(name)
    truth = [tracks[path] for path in found]
    both = pairs(zip(found.values(), truth, strict=True))
    return [percent(both / pairs(found.values())), percent(both / pairs(truth))]


def renamed():
    tracks, numbers = {}, np.random.default_rng(0).permutation(len(TRACKS))
    for (path, track), number in zip(TRACKS.items(), numbers, strict=True):
        target = RUNS / "renamed-signs" / Path(path).parent.name / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        tracks[str(shutil.copyfile(path, target))] = track
    return tracks


def planted():
    """The Caltech photos with 50 altered copies of each kind, and each copy's original."""
    source, folder = data("caltech-photos"), RUNS / "planted-photos"
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    random, originals = np.random.default_rng(1), {}
    chosen = random.choice(sorted(source.glob("*/*")), 150, replace=False)
    for number, path in enumerate(chosen):
        image, kind = Image.open(path).convert("RGB"), list(CHANGES)[number % 3]
        copy = folder / path.parent.name / f"{random.integers(10**9)}.jpg"
        quality = int(random.integers(30, 71)) if kind == "recompressed" else 90
        if kind == "resized":
            image = image.resize(
                (np.array(image.size) * random.uniform(0.4, 0.8)).astype(int).tolist()
            )
        elif kind == "cropped":
            cut = random.uniform(0, 0.06, 4) * (1, 1, -1, -1) + (0, 0, 1, 1)
            image = image.crop(tuple(cut * (image.size * 2)))
        image.save(copy, quality=quality)
        originals[str(copy)] = kind, os.path.join(folder, path.parent.name, path.name)
    return folder, originals


CHANGES = {
    "resized": "Resized to 40 to 80%",
    "recompressed": "Recompressed at quality 30 to 70",
    "cropped": "Cropped by up to 6% a side",
}

test = trained(SIGNS / "labelled", "signs-0")["balanced_accuracy"]
shuffled = renamed()
for name, source, options in [
    ("signs-renamed", RUNS / "renamed-signs", {}),
    ("signs-tracks", SIGNS / "tracks.csv", {"group_column": "track", "find_bursts": False}),
    ("signs-off", SIGNS / "labelled/train", {"find_bursts": False}),
]:
    trained(source, name, **options)
rows = [
    ["**No options**", percent(cross_validated(RUNS / "signs-0")), *links("signs-0", TRACKS)],
    [
        "No options, files renamed at random",
        percent(cross_validated(RUNS / "signs-renamed")),
        *links("signs-renamed", shuffled),
    ],
    ["The true groups", percent(cross_validated(RUNS / "signs-tracks")), "", ""],
    ["`--no-find-bursts`", percent(cross_validated(RUNS / "signs-off")), "", ""],
    ["The test split, of other signs", percent(test), "", ""],
]
header = ["Road signs", "Balanced accuracy", "Precision of the links", "Recall of the links"]
save("bursts", header, rows, ["RUNS"])

folder, originals = planted()
trained(folder, "planted", epochs=1)
found, rows = bursts_of("planted"), []
for kind, title in CHANGES.items():
    hits = [found[copy] == found[first] for copy, (k, first) in originals.items() if k == kind]
    rows.append([title, f"{sum(hits)} of {len(hits)}"])
save("near-copies", ["Copy", "Found"], rows, ["RUNS"])

rows = []
for name in DATA_SETS:
    source = data(name) / "train" if (data(name) / "train").is_dir() else data(name)
    linked = trained(data(name), f"{name}-0")["bursts"]["images"]
    total = trained(source, f"{name}-off", find_bursts=False)["images"]
    scores = (percent(cross_validated(RUNS / f"{name}-{run}")) for run in ("off", "0"))
    rows.append([name, *scores, f"{linked:,} of {total:,}"])
header = ["Data", "`--no-find-bursts`", "No options", "Images in bursts"]
save("no-bursts", header, rows, ["RUNS"])
