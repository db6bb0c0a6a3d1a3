"""What the second branch's loss is worth to a learnt pooling, by cross-validation.

Each second branch tries the same settings, and keeps the one with the best mean over the sets.
Other seeds, and so other folds, then give the scores.
"""

from functools import cached_property, partial

import numpy as np
import torch

from benchmarks.common.data import SETS, embedded, labelled, true_units
from benchmarks.common.results import percent, save
from benchmarks.common.runs import remembered
from tailwise.config import LearningOptions, resolve
from tailwise.data.split import assign_folds
from tailwise.learning.learners.attention_pooling import LearntPooling, PoolingTrainer
from tailwise.learning.learners.learner import cross_validate
from tailwise.learning.learners.patch_tokens import PatchTokens, pooling_sample
from tailwise.learning.learners.stacking import Stack, mean_and_error
from tailwise.learning.torch_encoder import best_encoder, new_backbone, usual_readout

LOSSES = {"none": "Logit adjustment alone", "proco": "With ProCo", "supcon": "With SupCon"}
SETTINGS = [{"alpha": a, "temperature": t} for a in (0.3, 1.0, 3.0) for t in (0.1, 0.3)]
BLOCK, TUNING_SEED = 6, 100


class TrainingPart:
    """With its true groups."""

    def __init__(self, name):
        self.name = name

    @cached_property
    def _sample(self):
        images = embedded(labelled(self.name) / "train", find_bursts=False)
        units = true_units(self.name)
        for entry in images.entries:
            entry.group = units.get(entry.path, "")
        readout = usual_readout(new_backbone(resolve({})))
        encoder = best_encoder(readout, "auto", torch.device("cpu")).with_tokens_of([BLOCK])
        return pooling_sample(images), PatchTokens(encoder, images)

    def score(self, loss, setting, seed):
        key = "-".join(map(str, [self.name, "second-branch", loss, *setting.values(), seed]))
        options = LearningOptions(contrastive=loss, seed=seed, **setting)
        return remembered(key, partial(self._measured, options))

    def _measured(self, options):
        some, tokens = self._sample
        assign_folds(list(some.entries), options.seed)
        found = cross_validate(LearntPooling(PoolingTrainer(options, tokens), BLOCK), some)
        stack = Stack.of([found], some.counts, [0 * some.counts])
        return mean_and_error(stack.outcomes()[1], stack.labels, stack.units)[0]


def tuned(loss, parts):
    if loss == "none":
        return {}
    return max(SETTINGS, key=lambda one: sum(part.score(loss, one, TUNING_SEED) for part in parts))


def main(*, sets: tuple[str, ...] = SETS, seeds: int = 3):
    parts = [TrainingPart(name) for name in sets]
    kept = {loss: tuned(loss, parts) for loss in LOSSES}
    found = {
        part.name: [[part.score(*each, seed) for seed in range(seeds)] for each in kept.items()]
        for part in parts
    }
    found["Mean"] = np.mean(list(found.values()), 0)
    rows = [[name, *map(percent, figures)] for name, figures in found.items()]
    settings = (", ".join(f"{value:g}" for value in one.values()) for one in kept.values())
    rows.append(["`--alpha`, `--temperature`", *settings])
    save("second-branch", ["Data", *LOSSES.values()], rows)
