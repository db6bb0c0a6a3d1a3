"""What happens at each step, as a function of the seed and the step's number alone.

No random state is carried between steps. That is what makes a resumed run, or one on more
processes, the same run.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import Tensor

from tailwise.config import LearningOptions
from tailwise.sampling._registry import SAMPLERS


@dataclass(frozen=True)
class Batch:
    rows: Tensor  # of the whole batch, over all processes
    mine: Tensor  # this process's positions in `rows`, padded to the same length in each
    seed: int

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)


class Plan:
    """An epoch is as many draws as there are images, whichever the sampler, in whole batches."""

    def __init__(self, labels: Tensor, classes: int, options: LearningOptions) -> None:
        self._options = options
        self._sampler = SAMPLERS[options.sampler](
            labels.numpy(), classes=classes, seed=options.seed, num_replicas=1, rank=0
        )
        self.class_counts = self._sampler.class_counts
        self.batch_size = min(options.batch_size, len(labels))
        self.steps_per_epoch = len(labels) // self.batch_size
        self.steps = self.steps_per_epoch * options.epochs

    def batches(self, step: int, rank: int, world: int) -> Iterator[Batch]:
        """The batches from `step` to the end of its epoch."""
        epoch, done = divmod(step, self.steps_per_epoch)
        draws = self.steps_per_epoch * self.batch_size
        self._sampler.set_epoch(epoch * math.ceil(draws / len(self._sampler)))
        order = np.fromiter(islice(chain.from_iterable(repeat(self._sampler)), draws), np.int64)
        mine = torch.arange(math.ceil(self.batch_size / world)) * world + rank
        for number, rows in enumerate(torch.from_numpy(order).split(self.batch_size)[done:], step):
            seed = np.random.SeedSequence([self._options.seed, number]).generate_state(1)[0]
            yield Batch(rows, mine % self.batch_size, int(seed))

    def learning_rate(self, step: int) -> float:
        options = self._options
        rising = round(options.warmup * self.steps)
        if step < rising:
            return options.lr * (step + 1) / rising
        if options.schedule == "step":
            return options.lr * 0.1 ** sum(step >= share * self.steps for share in (0.8, 0.9))
        return options.lr * (1 + math.cos(math.pi * (step - rising) / (self.steps - rising))) / 2
