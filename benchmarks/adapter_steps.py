"""How many steps adapters need on a small set: the road signs at 112 pixels, one seed.

python benchmarks/adapter_steps.py RUNS    # runs there are reused or resumed

The choice rests on held-out tracks of the training part. The test split only checks the default.
"""

import sys
import tomllib
from pathlib import Path

from common import data, percent, save

import tailwise

RUNS, SIGNS = Path(sys.argv[1]), data("signs")
ADAPTERS = {"mode": "adapter", "image_size": 112, "flip": False, "resume": True}
TRACKS = {"group_column": "track", "holdout": 0.3, "find_bursts": False}
TRIED = {"64": {"batch_size": 64, "epochs": 5}, "16": {"batch_size": 16, "epochs": 5}, "auto": {}}


def row(title, name, source, **options):
    metrics = tailwise.train(source, RUNS / name, **ADAPTERS, **options)
    config = tomllib.loads((RUNS / name / "config.toml").read_text("utf-8"))
    images = sum(counts["train"] for counts in metrics["per_class"].values())
    steps = config["epochs"] * (images // config["batch_size"])
    plan = "The default" if "epochs" not in options else f"5 epochs of batch {config['batch_size']}"
    return [title, plan, steps, percent(metrics["balanced_accuracy"])]


rows = [
    row("Held-out tracks", f"adapter-{name}", SIGNS / "tracks.csv", **TRACKS, **plan)
    for name, plan in TRIED.items()
]
rows.append(row("The test split", "adapter-test", SIGNS / "labelled"))
save("adapter-steps", ["Scored on", "Training", "Steps", "Balanced accuracy"], rows, ["RUNS"])
