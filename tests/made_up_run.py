"""A run folder with chosen answers and no model, to write pages from."""

from collections import Counter

import numpy as np

from tailwise.config import resolve
from tailwise.data.audit.diagnosis import diagnose
from tailwise.data.manifest import Manifest
from tailwise.data.split import unit_numbers
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.files import write_json, write_text
from tailwise.metrics._scores import score
from tailwise.runs import run_writing
from tailwise.runs.setup import Setup

COLUMNS = ("path", "predicted", "confidence", "label", "label_confidence", "burst_label")


def write_run(folder, entries, answers, options=None, metrics=None, details=None):
    """`answers` has, for each entry, a row of held_out.csv, or None if it was not scored."""
    given = {"epochs": 1} | (options or {})
    chosen, manifest = resolve(given), Manifest(entries)
    counts = dict(sorted(Counter(entry.label for entry in manifest.used()).items()))
    numbers = {name: number for number, name in enumerate(counts)}
    scored = [entry for entry, answer in zip(entries, answers, strict=True) if answer]
    rows = [
        {"path": entry.path, "label": entry.label} | answer
        for entry, answer in zip(entries, answers, strict=True)
        if answer
    ]
    labels, predicted = (
        np.array([numbers[row[key]] for row in rows]) for key in ("label", "predicted")
    )
    confidence, sizes = np.array([row["confidence"] for row in rows]), list(counts.values())
    scores = score(labels, predicted, confidence, counts, sizes, chosen.shots, unit_numbers(scored))
    how = {"evaluated_on": "cross-validation", "prior": "balanced", "calibrated": True}
    how |= {"abstain": False, "abstention": None, "as_trained": {}}
    how["as_trained"]["balanced_accuracy"] = scores["balanced_accuracy"]
    about = {"data": str(folder.parent / "my photos"), "templates": {}, "tailwise": "0"}
    about |= {"diagnosis": diagnose(manifest, chosen.shots), "concentration": counts}
    about |= details or {}
    run_writing.start(folder, Setup(about["data"], given, chosen, manifest))
    write_json(folder / "metrics.json", scores | how | (metrics or {}))
    write_json(folder / "details.json", about)
    write_text(folder / "history.jsonl", '{"epoch": 1, "classifier_loss": 1.0}\n')
    for name in ("predictions.csv", "held_out.csv"):
        write_csv(folder / name, COLUMNS, rows)
    return folder


def answer(label, predicted, confidence=0.9, **more):
    own = confidence if predicted == label else (1 - confidence) / 2
    return {"predicted": predicted, "confidence": confidence, "label_confidence": own} | more
