"""The runs that train a network on cifar100-lt. Each resumes from its folder under RUNS.

python benchmarks/long_runs.py {adapter,proco,control} RUNS
"""

import json
import shutil
import sys
from pathlib import Path

from common import RESULTS, data, percent, save

import tailwise

EXPERIMENTS = {
    "adapter": {"frozen": {"image_size": 112}, "adapter": {"mode": "adapter", "image_size": 112}},
    "proco": {"proco": {"recipe": "cifar-lt"}},
    "control": {"logit-adjusted": {"recipe": "cifar-lt", "contrastive": "none"}},
}
GROUPS = {
    "balanced_accuracy": "Balanced accuracy",
    "many": "Many",
    "medium": "Medium",
    "few": "Few",
}


def curve(history, epochs):
    lines = history.read_text(encoding="utf-8").splitlines()
    return [json.loads(lines[epoch - 1])["test_balanced_accuracy"] for epoch in epochs]


experiment, runs, rows = sys.argv[1], Path(sys.argv[2]), []
epochs = () if experiment == "adapter" else (30, 50, 100, 160, 170)
for name, options in EXPERIMENTS[experiment].items():
    metrics = tailwise.train(data("cifar100-lt"), runs / name, resume=True, **options)
    history = runs / name / "history.jsonl"
    scores = [*curve(history, epochs), *(metrics[group] for group in GROUPS)]
    rows.append([name, *map(percent, scores)])
shutil.copy(history, RESULTS / f"{name}-history.jsonl")
header = ["Run", *(f"Epoch {epoch}" for epoch in epochs), *GROUPS.values()]
save(experiment, header, rows, [experiment, "RUNS"])
