"""The closer look on camera traps: its boxes, the frames that it sets aside, and its cost.

Each fold of true units is answered by a whole `train` on the other folds, so the finder has seen
none of its cameras or visits. The true boxes only judge.
"""

import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image
from sklearn.model_selection import GroupKFold

import tailwise
from benchmarks.common.data import data, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, cross_validated, remembered, trained
from tailwise.answers.records import SUBJECT_FIELDS
from tailwise.collection.features.extraction import extract
from tailwise.data.tables.spreadsheet import read_csv, write_csv
from tailwise.prediction.encoders import encoder_of

MISSED, FOLDS, TIMED = 0.05, 5, 150


def table_of(name, title, rows):
    listed = (
        {"path": data(name) / row["path"], "label": row["label"], "group": row["unit"]}
        for row in rows
    )
    RUNS.mkdir(parents=True, exist_ok=True)
    write_csv(file := RUNS / f"{name}-{title}.csv", ["path", "label", "group"], listed)
    return file


def answered_by_other_units(name, rows, seed):
    """Each frame's probability of `empty`, and its subject's box if the model looks closer."""
    found, folds = [None] * len(rows), GroupKFold(FOLDS, shuffle=True, random_state=seed)
    for fold, (kept, left) in enumerate(folds.split(rows, groups=[row["unit"] for row in rows])):
        table = table_of(name, f"units-{seed}-{fold}", [rows[number] for number in kept])
        model = tailwise.load(trained(table.stem, table, seed=seed, report=False))
        paths = [data(name) / rows[number]["path"] for number in left]
        empty = model.predict_proba(paths, prior="balanced")[:, model.classes.index("empty")]
        for number, chance, record in zip(left, empty, model.predict(paths), strict=True):
            found[number] = float(chance), [record.get(field) for field in SUBJECT_FIELDS]
    return found


def with_shuffled_labels(name, rows, seed):
    """Return the cross-validated score, less that of chance."""
    labels = np.random.default_rng(seed).permutation([row["label"] for row in rows])
    shuffled = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    table = table_of(name, f"shuffled-{seed}", shuffled)
    run = trained(table.stem, table, seed=seed, report=False)
    return cross_validated(run) - 1 / len(set(labels))


def box_figures(name, rows, boxes):
    """The share of animal frames whose box touches an animal's, and its median share of a frame."""
    if not (file := data(name) / "boxes.csv").exists():
        return ["", ""]
    truth, hits, areas = defaultdict(list), [], []
    for row in read_csv(file):
        truth[row["path"]].append(
            [float(row[n]) for n in ("x_centre", "y_centre", "width", "height")]
        )
    for row, box in zip(rows, boxes, strict=True):
        if row["path"] in truth and None in box:
            hits.append(False)
        elif row["path"] in truth:
            with Image.open(data(name) / row["path"]) as frame:
                corner, sides = np.reshape(box, (2, 2)) / frame.size
            animals = np.array(truth[row["path"]])
            gaps = np.abs(animals[:, :2] - corner - sides / 2) - (animals[:, 2:] + sides) / 2
            hits.append((gaps < 0).all(1).any())
            areas.append(sides.prod())
    return [percent(np.mean(hits)), percent(np.median(areas))]


def cpu_seconds(encoder, paths):
    """With no key, an encoder takes nothing from the store."""
    encoder.key, started = "", time.process_time()
    for _ in extract(encoder, ((path, None) for path in paths)):
        pass
    return time.process_time() - started


def slowing(name, run):
    """How many times as long an image takes as it does with the first look alone."""
    network, paths = tailwise.load(run).model.network, spaced(data(name).glob("test/*/*"), TIMED)
    with_it, without = (encoder_of(n) for n in (network, replace(network, finder=None)))
    return cpu_seconds(with_it, paths) / cpu_seconds(without, paths)


def figures(name, seeds, fold_seeds):
    rows = list(read_csv(data(name) / "truth.csv"))
    runs = [trained(f"{name}-closer-{s}", data(name), seed=s, report=False) for s in range(seeds)]
    training = [row for row in rows if row["split"] == "train"]
    by_unit = table_of(name, "by-unit", training)
    true = [trained(f"{name}-by-unit-{s}", by_unit, seed=s, report=False) for s in range(seeds)]
    answers = []
    for seed in range(fold_seeds):
        measure = partial(answered_by_other_units, name, rows, seed)
        answers += remembered(f"{name}-units-{seed}", measure)
    chances, boxes = zip(*answers, strict=True)
    chances, empty = (
        np.array(chances),
        np.array([row["label"] == "empty" for row in rows * fold_seeds]),
    )
    aside = (chances[empty] > np.quantile(chances[~empty], 1 - MISSED)).mean()
    return [
        percent([cross_validated(a) - cross_validated(b) for a, b in zip(runs, true, strict=True)]),
        percent([with_shuffled_labels(name, training, seed) for seed in range(seeds)]),
        *box_figures(name, rows * fold_seeds, boxes),
        percent(aside),
        f"{remembered(f'{name}-slowing', lambda: slowing(name, runs[0])):.2f}",
    ]


def main(*sets: str, seeds: int = 3, fold_seeds: int = 1):
    """
    Args:
        fold_seeds: For the boxes and the empty frames. Each takes five runs.
    """
    header = ["Data", "Reported, over true units", "Shuffled, over chance"]
    header += ["Box on the animal", "Its share of the frame", "Empty frames set aside"]
    header += ["Time for an image"]
    rows = [[name, *figures(name, seeds, fold_seeds)] for name in sets or ("sites", "cameras")]
    save("closer-look", header, rows)
