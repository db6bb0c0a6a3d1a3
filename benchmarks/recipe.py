"""The ProCo paper's CIFAR recipe, and the same with logit adjustment alone. A CPU takes hours."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import trained
from tailwise.files import read_json

RUNS = {"ProCo": {}, "Logit adjustment": {"contrastive": "none"}}
EPOCHS = 30, 100, 160
GROUPS = {"balanced_accuracy": "Epoch 200", "many": "Common", "medium": "Medium", "few": "Rare"}


def figures(name, seed):
    options = {"recipe": "cifar-lt", "seed": seed, "report": False, **RUNS[name]}
    run = trained(f"recipe-{name}-{seed}", data("cifar100-lt"), **options)
    lines = (run / "history.jsonl").read_bytes().splitlines()
    curve = [json.loads(lines[epoch - 1])["test_balanced_accuracy"] for epoch in EPOCHS]
    return [*curve, *map(read_json(run / "metrics.json").get, GROUPS)]


def main(*, seeds: int = 3, at_once: int = 1):
    """
    Args:
        at_once: How many runs share the device.
    """
    with ProcessPoolExecutor(at_once, get_context("spawn")) as pool:
        runs = {name: [pool.submit(figures, name, seed) for seed in range(seeds)] for name in RUNS}
    found = {name: np.array([run.result() for run in own]) for name, own in runs.items()}
    found["ProCo's lead"] = np.subtract(*found.values())
    header = ["Run", *(f"Epoch {epoch}" for epoch in EPOCHS), *GROUPS.values()]
    rows = [[name, *map(percent, values.T)] for name, values in found.items()]
    save("recipe", header, rows, on_gpu=True)
