"""The runs that train a network on cifar100-lt. Each resumes from its folder under RUNS.

python benchmarks/long_runs.py {adapter,proco,control} RUNS
"""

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

experiment, runs, rows = sys.argv[1], Path(sys.argv[2]), []
for name, options in EXPERIMENTS[experiment].items():
    metrics = tailwise.train(data("cifar100-lt"), runs / name, resume=True, **options)
    groups = ("balanced_accuracy", "many", "medium", "few")
    rows.append([name, *(percent(metrics[group]) for group in groups)])
shutil.copy(runs / name / "history.jsonl", RESULTS / f"{name}-history.jsonl")
save(experiment, ["Run", "Balanced accuracy", "Many", "Medium", "Few"], rows, [experiment, "RUNS"])
