"""The learner that finds where to look among one block's patch tokens.

A few queries learn to pool the tokens under the run's losses, as in efficient probing (Psomas et
al., ICLR 2026). The layers that taught them are then dropped for the closed form on what they
pool, which needs far fewer images of a class.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import quickest_float, seeded
from tailwise.learning.learners.closed_form import pooled_head
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.learning.learners.patch_tokens import PatchTokens, attend
from tailwise.learning.learners.pooling_settings import (
    BATCH,
    LEARNING_RATE,
    MOST_EPOCHS,
    QUERIES,
    STEPS,
)
from tailwise.learning.learners.trained_head import CPU
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.plan import Batch
from tailwise.learning.loop.training_loop import Trainer
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.model.pooling import Pooling
from tailwise.model.scorer import Density, HeadSpec, Scorer

_VALUES = 64
_NOISE, _DROPPED = 0.5, 0.2
# Adam's steps have one size, so a factor on a weight makes it learn that many times as fast.
_POSITION_SPEED, _VALUE_SPEED = 1.5, 3.0


@dataclass(frozen=True)
class LearntPooling:
    options: LearningOptions  # of which it takes the losses and the seed
    tokens: PatchTokens
    block: int

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        some, classes = self.tokens.sampled(images), len(images.classes)
        poolings = (self._trained(some, fold),)
        pooled = partial(self.tokens.pooled, poolings=poolings)
        head = pooled_head(pooled(some).matrix, some.labels, classes)
        scorer = Scorer(head, Density.uniform(head.spec))
        return Fit(scorer, np.zeros(classes), embed=pooled, poolings=poolings)

    def _trained(self, images: ImageSet, fold: Fold | None) -> Pooling:
        options = replace(
            self.options,
            mode="full",
            sampler="square-root" if self.options.sampler == "natural" else self.options.sampler,
            epochs=int(np.clip(round(STEPS * BATCH / len(images)), 1, MOST_EPOCHS)),
            batch_size=BATCH,
            scale=12.0,
            optimizer="adamw",
            lr=LEARNING_RATE,
            weight_decay=0.3,
            schedule="cosine",
            warmup=0.15,
            penalty_strength=0.0,
        )
        with seeded(options.seed):
            attention = _Attention(*self.tokens.shape(self.block), self.tokens.step(self.block))
            head = TrainableHead(HeadSpec.of(options, QUERIES * _VALUES, len(images.classes)))
            model = TwoBranch(attention, head, options)
        source = _TokenSource(self.tokens, self.block, images)
        where = f", fold {fold.number} of {fold.total}" if fold else ""
        trainer = Trainer(model, source, options, Engine.alone(CPU))
        trainer.run(f"Learning where to look in block {self.block}{where}")
        queries, positions = attention.queries, _POSITION_SPEED * attention.positions
        return self.tokens.pooling(self.block, queries.detach().numpy(), positions.detach().numpy())


class _Attention(nn.Module):
    def __init__(self, patches: int, width: int, step: float) -> None:
        super().__init__()
        self._step = step
        self.queries = nn.Parameter(0.02 * torch.randn(QUERIES, width))
        self.positions = nn.Parameter(_starting_positions(patches) / _POSITION_SPEED)
        values = torch.randn(QUERIES, width, _VALUES) / width**0.5
        self.values = nn.Parameter(values / _VALUE_SPEED)
        self.norm = nn.BatchNorm1d(QUERIES * _VALUES, affine=False)
        # Other fits run beside this one, so it must not draw from the shared generator.
        self._random = torch.Generator().manual_seed(int(torch.randint(2**31, ())))

    def forward(self, rounded: Tensor) -> Tensor:
        pooled = self._step * attend(
            rounded, self._step * self.queries, _POSITION_SPEED * self.positions
        )
        with torch.no_grad():  # `std` takes many times as long
            spread = (pooled - pooled.mean(0)).square_().sum(0).div_(len(pooled) - 1).sqrt_()
            noise = torch.randn(pooled.shape, generator=self._random)
        pooled = pooled.addcmul(noise, spread, value=_NOISE)
        values = (pooled.transpose(0, 1) @ self.values).transpose(0, 1).flatten(1)
        kept: Tensor = self.norm(values) * (
            torch.rand(values.shape, generator=self._random) >= _DROPPED
        )
        return kept


def _starting_positions(patches: int) -> Tensor:
    """Four queries start on a quarter of the image each, and the others on all of it."""
    along = (torch.arange(math.isqrt(patches)) + 0.5) / math.isqrt(patches)
    quarters = torch.cartesian_prod(*torch.tensor([[0.25, 0.75]] * 2))
    distances = torch.cdist(quarters, torch.cartesian_prod(along, along))
    return torch.cat([-8 * distances**2, torch.zeros(QUERIES - 4, patches)])


class _TokenSource:
    def __init__(self, tokens: PatchTokens, block: int, images: ImageSet) -> None:
        self.labels, self._places = torch.from_numpy(images.labels), tokens.places(images)
        self._rounded = partial(tokens.rounded, block)

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        for batch in batches:
            yield self._rounded(self._places[batch.rows.numpy()])[:, None].to(quickest_float())
