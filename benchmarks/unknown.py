"""How well a model tells classes that were left out of its training from those that it knows."""

import numpy as np
from sklearn.metrics import roc_auc_score

import tailwise
from benchmarks.common.data import SETS, labelled, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, trained, write_table


def separation(name):
    """The AUROC of unfamiliarity and of low confidence, and the shares that are called unlike."""
    left_out = sorted(folder.name for folder in labelled(name).glob("train/*"))[2::5]
    training, test = (sorted(labelled(name).glob(f"{split}/*/*")) for split in ("train", "test"))
    known = [file for file in training if file.parent.name not in left_out]
    run = trained(f"unknown-{name}", write_table(RUNS / f"unknown-{name}.csv", known))
    model = tailwise.load(run)
    records = model.predict(test, prior="balanced")
    others = (labelled(other).glob("test/*/*") for other in SETS if other != name)
    foreign = model.predict([file for files in others for file in spaced(files, 20)])
    unknown = [file.parent.name in left_out for file in test]
    scores = np.array([(record["unfamiliarity"], -record["confidence"]) for record in records])
    flagged = scores[~np.array(unknown), 0] > 0, [r["unfamiliarity"] > 0 for r in foreign]
    aurocs = (f"{roc_auc_score(unknown, column):.2f}" for column in scores.T)
    return [*aurocs, *(percent(np.mean(marks)) for marks in flagged)]


def main(*sets: str):
    rows = [[name, *separation(name)] for name in sets or SETS]
    header = ["Data", "By `unfamiliarity`", "By low `confidence`"]
    save("unknown", [*header, "Known images marked, %", "Foreign images marked, %"], rows)
