"""On the Caltech photos: finding swapped labels, and the ONNX file against `predict`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RESULTS, data, percent, save

import tailwise
from tailwise.data.spreadsheet import read_csv, write_csv
from tailwise.report.findings import suspects

files = sorted(data("caltech-photos").absolute().glob("*/*.jpg"))
classes = sorted({file.parent.name for file in files})


def found_share(seed, scratch):
    random, labels = np.random.default_rng(seed), {str(f): f.parent.name for f in files}
    swapped = set(random.choice(list(labels), round(0.05 * len(files)), replace=False).tolist())
    for path in sorted(swapped):
        labels[path] = str(random.choice([name for name in classes if name != labels[path]]))
    write_csv(
        scratch / "table.csv",
        ["path", "label"],
        ({"path": p, "label": c} for p, c in labels.items()),
    )
    tailwise.train(scratch / "table.csv", scratch / "swapped", overwrite=True)
    top = suspects(list(read_csv(scratch / "swapped/held_out.csv")))[: len(swapped)]
    return np.mean([row["path"] in swapped for row in top])


with tempfile.TemporaryDirectory() as folder:
    scratch, some = Path(folder), files[::7]
    shares = [found_share(seed, scratch) for seed in range(3)]
    metrics = tailwise.train(data("caltech-photos"), scratch / "run")
    tailwise.export(scratch / "run", scratch / "model.onnx")
    example = [
        sys.executable,
        RESULTS.parents[1] / "examples/onnx_predict.py",
        scratch / "model.onnx",
    ]
    lines = subprocess.check_output([*example, *some], text=True).splitlines()
    ours = tailwise.load(scratch / "run").predict(some)
    pairs = list(zip(map(json.loads, lines), ours, strict=True))
same = sum(theirs["predicted"] == ours["predicted"] for theirs, ours in pairs)
gap = max(abs(theirs["confidence"] - ours["confidence"]) for theirs, ours in pairs)
rows = [
    [
        "Classes scored with no split",
        sum(bool(c["support"]) for c in metrics["per_class"].values()),
    ],
    ["Cross-validated balanced accuracy, one seed", percent(metrics["balanced_accuracy"])],
    ["Of 5% swapped labels, the share among as many top suspects, three seeds", percent(shares)],
    ["Photos on which the ONNX file gives the answer of `predict`", f"{same} of {len(some)}"],
    ["Their largest gap in confidence", f"{gap:.0e}"],
]
save("photos", ["Measure", "Result"], rows)
