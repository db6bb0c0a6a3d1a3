"""Adapter mode beside the default model, with one seed: their test scores, and what they cost."""

from benchmarks.common.data import SETS
from benchmarks.common.results import percent, save
from benchmarks.default_model import Side


def main(*sets: str):
    rows = []
    for name in sets or SETS:
        sides = Side("default", name), Side("adapter", name, "--mode", "adapter")
        scores = [percent(side.score(0)) for side in sides]
        rows.append([name, *scores, f"{sides[1].train(0)[1] / sides[0].train(0)[1]:.1f}"])
    save("adapters", ["Data", "Frozen", "Adapter", "Times the CPU time"], rows)
