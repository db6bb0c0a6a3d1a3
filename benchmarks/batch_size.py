"""Test ProCo's claim that it needs no large batch, where SupCon does, by training from scratch.

Each method keeps the settings that `small_recipe` chose for it. The runs go seed by seed.
"""

from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.common.from_scratch import NAMES, SETS, images_of, options_of, outcomes
from benchmarks.common.results import percent, save
from benchmarks.small_recipe import START, tuned
from tailwise.config import read_recipe
from tailwise.learning.loop.plan import Plan
from tailwise.metrics._comparison import paired_gap
from tailwise.metrics._imbalance import shot_groups
from tailwise.metrics._scores import group_means
from tailwise.metrics._units import Cells

BATCHES, TUNED_AT, SHOTS = (16, 64, 256), 64, (20, 100)
# One more run of each second branch gives it the paper's two views, at three times the cost.
WITH_VIEWS = ("cifar20-lt", 16)
VIEWS = {"contrastive_augment": read_recipe("cifar-lt")["contrastive_augment"]}
CHART = Path(__file__).parents[1] / "docs/batch-size.svg"
COLOURS = dict(zip(NAMES, ("#98a3ae", "#1f6fb2", "#1b8a6b", "#c8561b"), strict=True))


def options_at(method, batch, seed, **changes):
    """Scales the rate by the root of the batch, as is usual for Adam."""
    setting = START | tuned(method) | changes
    lr = setting["lr"] * (batch / TUNED_AT) ** 0.5
    return options_of(method, setting | {"batch_size": batch, "lr": lr, "seed": seed})


def right(name, method, batch, seeds, **changes):
    """Gives seeds x test images, with 1 for a right answer."""
    runs = (options_at(method, batch, seed, **changes) for seed in range(seeds))
    return np.array([outcomes(name, options, "test") for options in runs])


def recalls(name, method, batch, seeds, group, **changes):
    labels, counts = images_of(name).split("test").labels, images_of(name).split("train").counts
    own = right(name, method, batch, seeds, **changes)
    return np.array([group_means(labels, one, counts, SHOTS)[group] for one in own])


def rare_anchors_left_out(name, batch, seed):
    """Replays a run's batches, to find the share of rare images with no classmate in theirs."""
    training = images_of(name).split("train")
    plan = Plan(
        torch.tensor(training.labels), len(training.classes), options_at("supcon", batch, seed)
    )
    rare, alone, anchors = shot_groups(training.counts, SHOTS) == "few", 0, 0
    for start in range(0, plan.steps, plan.steps_per_epoch):
        for one in plan.batches(start, rank=0, world=1):
            present = np.bincount(training.labels[one.rows], minlength=len(rare))[rare]
            alone, anchors = alone + (present == 1).sum(), anchors + present.sum()
    return alone / anchors


def gap(name, differences):
    """Writes a mean difference in score with the 95% margin that seeds and images leave on it."""
    test = images_of(name).split("test")
    mean, margin = paired_gap(differences, Cells(test.labels, None, len(test.classes)))
    return f"{100 * mean:+.1f} ({100 * (mean - margin):+.1f} to {100 * (mean + margin):+.1f})"


def score(name, method, batch, seeds, **changes):
    every, rare = (recalls(name, method, batch, seeds, g, **changes) for g in ("all", "few"))
    return f"{percent(every)} ({percent(rare.mean())})"


def score_rows(name, seeds):
    for batch in BATCHES:
        cells = [score(name, method, batch, seeds) for method in NAMES]
        left_out = np.mean([rare_anchors_left_out(name, batch, seed) for seed in range(seeds)])
        yield [name, batch, *cells, f"{left_out:.0%}"]
        if (name, batch) == WITH_VIEWS:
            cells = [score(name, method, batch, seeds, **VIEWS) for method in ("supcon", "proco")]
            yield [name, f"{batch}, two views", "", "", *cells, "0%"]  # its twin is a positive


def gap_rows(name, seeds):
    def lead(other, batch):
        return right(name, "proco", batch, seeds) - right(name, other, batch, seeds)

    for other in ("supcon", "logit-adjusted"):
        leads = [lead(other, batch) for batch in BATCHES]
        yield [name, NAMES[other], *(gap(name, one) for one in [*leads, leads[0] - leads[-1]])]


def draw(seeds):
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tailwise"}):
        figure = Figure(figsize=(7.5, 5.5), layout="constrained")
        grid = figure.subplots(2, len(SETS), sharex=True)
        for row, group, title in zip(grid, ("all", "few"), ("All", "Rare"), strict=True):
            row[0].set_ylabel(f"{title} classes' recall, %")
            for axes, name in zip(row, SETS, strict=True):
                for shift, method in zip(np.linspace(-0.09, 0.09, len(NAMES)), NAMES, strict=True):
                    found = 100 * np.array(
                        [recalls(name, method, b, seeds, group) for b in BATCHES]
                    )
                    places, colour = np.arange(len(BATCHES)) + shift, COLOURS[method]
                    axes.plot(places, found.mean(1), color=colour, label=NAMES[method])
                    axes.plot(places, found, ".", color=colour, ms=5)
                axes.set_xticks(range(len(BATCHES)), BATCHES)
                axes.spines[["top", "right"]].set_visible(False)
                axes.set(title=name) if group == "all" else axes.set(xlabel="Batch size")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
        figure.savefig(CHART, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def main(*, seeds: int = 3):
    for seed in range(seeds):
        for name in SETS:
            for batch in BATCHES:
                for method in NAMES:
                    outcomes(name, options_at(method, batch, seed), "test")
    header = ["Data", "Batch", *NAMES.values(), "Rare anchors that SupCon left out"]
    save("batch-size", header, [row for name in SETS for row in score_rows(name, seeds)])
    header = ["Data", "ProCo's lead over", *(f"Batch {batch}" for batch in BATCHES), "16 minus 256"]
    save("batch-size-gaps", header, [row for name in SETS for row in gap_rows(name, seeds)])
    draw(seeds)
