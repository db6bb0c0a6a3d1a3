"""What the second branch's loss is worth to a learnt pooling, by cross-validation."""

from functools import partial

import numpy as np
import torch

from benchmarks.common.data import SETS, embedded, labelled, true_units
from benchmarks.common.results import percent, save
from benchmarks.common.runs import remembered
from tailwise.config import LearningOptions, resolve
from tailwise.data.split import assign_folds
from tailwise.learning.encoder import best_encoder, new_backbone, usual_readout
from tailwise.learning.learner import cross_validate
from tailwise.learning.patch_tokens import PatchTokens, pooling_sample
from tailwise.learning.pooling import LearntPooling
from tailwise.learning.stacking import Stack, mean_and_error

LOSSES = {"none": "Logit adjustment alone", "proco": "With ProCo", "supcon": "With SupCon"}
BLOCK = 6


def scores(name, seeds):
    """For each loss and seed, on the training part with its true groups. No loss is tuned."""
    images, units = embedded(labelled(name) / "train", find_bursts=False), true_units(name)
    for entry in images.entries:
        entry.group = units.get(entry.path, "")
    encoder = best_encoder(usual_readout(new_backbone(resolve({}))), "auto", torch.device("cpu"))
    tokens, some = PatchTokens(encoder.with_tokens_of([BLOCK]), images), pooling_sample(images)
    found = {loss: [] for loss in LOSSES}
    for seed in range(seeds):
        assign_folds(list(some.entries), seed)
        for loss, own in found.items():
            learner = LearntPooling(LearningOptions(contrastive=loss, seed=seed), tokens, BLOCK)
            stack = Stack.of([cross_validate(learner, some)], some.counts, [0 * some.counts])
            own.append(mean_and_error(stack.outcomes()[1], stack.labels, stack.units)[0])
    return list(found.values())


def main(*, sets: tuple[str, ...] = SETS, seeds: int = 3):
    found = {
        name: remembered(f"{name}-second-branch-{seeds}", partial(scores, name, seeds))
        for name in sets
    }
    found["Mean"] = np.mean(list(found.values()), 0)
    rows = [[name, *map(percent, figures)] for name, figures in found.items()]
    save("second-branch", ["Data", *LOSSES.values()], rows)
