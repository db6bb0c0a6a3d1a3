"""What a run with no options chooses and scores, and what a larger backbone adds.

python benchmarks/default_model.py RUNS [base]    # finished runs there are reused
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import Features, cross_validated, data, percent, save

import tailwise

RUNS, SEEDS = Path(sys.argv[1]), range(3)


def trained(name, title, **options):
    """The folder and the metrics of each seed's run."""
    source = data(name) / "labelled" if name == "signs" else data(name)
    folders = [RUNS / f"{title}-{seed}" for seed in SEEDS]
    return folders, [
        tailwise.train(source, folders[seed], resume=True, seed=seed, **options) for seed in SEEDS
    ]


def scores(folders, runs):
    widths = sorted({tailwise.load(folder).embed([]).shape[1] for folder in folders})
    return [
        " or ".join(f"{width:,}" for width in widths),
        percent([cross_validated(folder) for folder in folders]),
        *(percent([run[key] for run in runs]) for key in ("balanced_accuracy", "few")),
        f"{np.mean([run['ece'] for run in runs]):.3f}",
    ]


def with_shuffled_labels(name):
    own = Features(f"{name}/labelled/train" if name == "signs" else f"{name}/train")
    order = torch.randperm(len(own.examples), generator=torch.Generator().manual_seed(0))
    return percent(own.cross_validated(replace(own.examples, labels=own.examples.labels[order])))


header = ["Data", "Features chosen", "Cross-validated", "Test split", "Its rare classes", "Its ECE"]
if sys.argv[2:]:
    rows = [
        [name, *scores(*trained(name, f"{name}-base", backbone="facebook/dinov2-base"))]
        for name in ("cifar100-lt", "signs")
    ]
    save("larger-backbone", header, rows, ["RUNS", "base"])
else:
    rows = [
        [name, *scores(*trained(name, name)), with_shuffled_labels(name)]
        for name in ("cifar100-lt", "fashion-lt", "signs")
    ]
    save("default-model", [*header, "Shuffled labels"], rows, ["RUNS"])
