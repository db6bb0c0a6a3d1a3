"""From a card to a checked table: visits, bursts found unasked, discarding, and checking."""

import os
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import tailwise
from benchmarks.common.data import data, labelled, true_units
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, trained
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.tables.spreadsheet import read_csv, write_csv
from tailwise.prediction.checking_queue import CheckingQueue
from tailwise.runs.run import Run


def main():
    run, signs = trained("cameras", labelled("cameras")), data("signs")
    tracks = {Path(row["path"]).name: row["track"] for row in read_csv(signs / "pile.csv")}
    with tempfile.TemporaryDirectory() as scratch:
        card, labels, visits = _card(Path(scratch))
        rows = [
            *_visits(run, card, labels, visits),
            ["Links found on the card: precision, recall", _links(run, card, visits)],
            # The search reads the backbone's features, and not the classes.
            ["The same on the signs' pile", _links(run, signs / "pile", tracks)],
            *(_discarding(run, card, labels, most) for most in (0.01, 0.05)),
        ]
        save("cameras", ["Measure", "Result"], rows)
        rows = [
            ["cameras", *_checking(run, card, lambda path: labels[path.name])],
            ["cifar100-lt", *_checking(*_cifar(), lambda path: path.parent.name)],
        ]
    header = ["Data", "Errors", "Removed by the queue", "At random", "Left: estimated, true"]
    save("checking", header, rows)


def _cifar():
    """A run on three quarters of the training images, and the rest, as long-tailed, as a pool."""
    files, tables = sorted(data("cifar100-lt").glob("train/*/*")), {}
    for name, some in (("known", sorted({*files} - {*files[::4]})), ("pool", files[::4])):
        tables[name] = RUNS / f"cifar-{name}.csv"
        write_csv(
            tables[name], ["path", "label"], ({"path": f, "label": f.parent.name} for f in some)
        )
    return trained("cifar-three-quarters", tables["known"], pooling=False), tables["pool"]


def _card(scratch):
    """The test images in one flat folder, and the label and visit of each name."""
    (card := scratch / "card").mkdir()
    files, units = sorted(data("cameras").glob("test/*/*")), true_units("cameras")
    for file in files:
        shutil.copyfile(file, card / file.name)
    return card, {f.name: f.parent.name for f in files}, {f.name: units[str(f)] for f in files}


def _predicted(run, given, **options):
    with tempfile.TemporaryDirectory() as scratch:
        out, groups = Path(scratch, "images.csv"), Path(scratch, "groups.csv")
        tailwise.predict(run, given, out, groups=groups, **options)
        return [*read_csv(out)], [*read_csv(groups)]


def _visits(run, card, labels, visits):
    table, truth = card.with_name("visits.csv"), defaultdict(lambda: "empty")
    write_csv(table, ["path", "group"], ({"path": card / n, "group": v} for n, v in visits.items()))
    truth |= {visits[name]: label for name, label in labels.items() if label != "empty"}
    pairs = [(truth[group["group"]], group["predicted"]) for group in _predicted(run, table)[1]]
    animals = [answer for label, answer in pairs if label != "empty"]
    right = sum(label == answer for label, answer in pairs)
    yield ["True visits answered rightly", f"{right} of {len(pairs)}"]
    yield ["Animal visits called empty", f"{animals.count('empty')} of {len(animals)}"]


def _links(run, folder, units):
    def pairs(keys):
        return sum(count * (count - 1) for count in Counter(keys).values())

    rows = [
        (row["group"], units[os.path.basename(row["path"])]) for row in _predicted(run, folder)[0]
    ]
    return ", ".join(f"{percent(pairs(rows) / pairs(keys))}%" for keys in zip(*rows, strict=True))


def _discarding(run, card, labels, most):
    rows = _predicted(run, card, max_missed=most)[0]
    gone = np.array([row["discard"] == "true" for row in rows])
    empty = np.array([labels[os.path.basename(row["path"])] == "empty" for row in rows])
    shares = ", ".join(f"{percent(gone[some].mean())}%" for some in (empty, ~empty))
    return [f"`--max-missed {most}`: empty frames discarded, animal frames lost", shares]


def _checking(run, pool, label_of):
    """Follow the queue through a quarter of the images."""
    queue = CheckingQueue.of(Run(run), Inputs([pool], DataOptions()))
    truth = [label_of(Path(location)) for location in queue.locations]
    wrong, labels = np.array(queue.classes)[queue.answers] != truth, {}
    while (room := len(truth) // 4 - len(labels)) > 0:
        labels |= {at: truth[at] for at in queue.members(queue.order(labels)[0])[:room].tolist()}
    errors, removed = wrong.sum(), wrong[[*labels]].sum()
    by_chance = errors * len(labels) / len(truth)
    return (
        errors,
        removed,
        f"{by_chance:.0f}",
        f"{queue.errors_left(labels):.0f}, {errors - removed}",
    )
