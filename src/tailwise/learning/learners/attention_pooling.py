"""The learner that finds where to look among one block's patch tokens.

A few queries learn to pool the tokens under the run's losses, as in efficient probing (Psomas et
al., ICLR 2026). The layers that taught them are then dropped for the closed form on what they
pool, which needs far fewer images of a class.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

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


class PoolingTrainer:
    """Trains each fold's poolings once, so every call must be about the same images."""

    def __init__(self, options: LearningOptions, tokens: PatchTokens) -> None:
        """Of `options`, it takes the losses and the seed."""
        self._options, self.tokens = options, tokens
        self._known: dict[tuple[int, int], Pooling] = {}

    def poolings(self, blocks: Sequence[int], images: ImageSet, fold: Fold | None) -> list[Pooling]:
        """Blocks of one shape share their steps, since half of a step is Python's overhead."""
        number = fold.number if fold else 0
        new = (block for block in blocks if (number, block) not in self._known)
        apart = self._options.contrastive != "none"  # one second branch would tie them together
        for _, alike in groupby(new, None if apart else self.tokens.shape):
            found = self._trained(list(alike), self.tokens.sampled(images), fold)
            self._known |= {(number, pooling.block): pooling for pooling in found}
        return [self._known[number, block] for block in blocks]

    def _trained(self, blocks: list[int], images: ImageSet, fold: Fold | None) -> list[Pooling]:
        given, tokens = self._options, self.tokens
        options = replace(
            given,
            mode="full",
            sampler="square-root" if given.sampler == "natural" else given.sampler,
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
            attention = _Attention(*tokens.shape(blocks[0]), [*map(tokens.step, blocks)])
            spec = HeadSpec.of(options, QUERIES * _VALUES, len(images.classes))
            model = TwoBranch(attention, _Heads(spec, len(blocks)), options, len(blocks))
        trainer = Trainer(model, _TokenSource(tokens, blocks, images), options, Engine.alone(CPU))
        where = f", fold {fold.number} of {fold.total}" if fold else ""
        trainer.run(f"Learning where to look{where}")
        queries, positions = attention.queries.detach(), attention.positions.detach()
        learnt = queries.numpy(), _POSITION_SPEED * positions.numpy()
        return [*map(tokens.pooling, blocks, *learnt)]


@dataclass(frozen=True)
class LearntPooling:
    trainer: PoolingTrainer
    block: int

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        tokens, classes = self.trainer.tokens, len(images.classes)
        poolings = tuple(self.trainer.poolings([self.block], images, fold))
        some, pooled = tokens.sampled(images), partial(tokens.pooled, poolings=poolings)
        head = pooled_head(pooled(some).matrix, some.labels, classes)
        scorer = Scorer(head, Density.uniform(head.spec))
        return Fit(scorer, np.zeros(classes), embed=pooled, poolings=poolings)


class _Attention(nn.Module):
    """Each block is a view with weights of its own. All start alike, and get the same noise."""

    def __init__(self, patches: int, width: int, steps: list[float]) -> None:
        super().__init__()

        def for_each_block(start: Tensor) -> nn.Parameter:
            return nn.Parameter(start.repeat(len(steps), *[1] * start.ndim))

        self._steps = torch.tensor(steps)[:, None, None]
        self.queries = for_each_block(0.02 * torch.randn(QUERIES, width))
        self.positions = for_each_block(_starting_positions(patches) / _POSITION_SPEED)
        values = torch.randn(QUERIES, width, _VALUES) / width**0.5
        self.values = for_each_block(values / _VALUE_SPEED)
        self.norm = nn.BatchNorm1d(len(steps) * QUERIES * _VALUES, affine=False)
        # Other fits run beside this one, so it must not draw from the shared generator.
        self._random = torch.Generator().manual_seed(int(torch.randint(2**31, ())))

    def forward(self, rounded: Tensor) -> Tensor:
        rounded = rounded.unflatten(0, (size := len(rounded) // len(self._steps), -1))
        pooled = self._steps * attend(
            rounded, self._steps * self.queries, _POSITION_SPEED * self.positions
        )
        with torch.no_grad():  # `std` takes many times as long
            spread = (pooled - pooled.mean(0)).square_().sum(0).div_(size - 1).sqrt_()
            noise = torch.randn(pooled[:, :1].shape, generator=self._random)
        by_query = pooled.addcmul(noise, spread, value=_NOISE).flatten(1, 2).transpose(0, 1)
        values = by_query.bmm(self.values.flatten(0, 1)).transpose(0, 1).flatten(1)
        kept = torch.rand(size, 1, QUERIES * _VALUES, generator=self._random) >= _DROPPED
        normalised: Tensor = self.norm(values).view(size, len(self._steps), -1)
        return (normalised * kept).flatten(0, 1)


class _Heads(TrainableHead):
    """One for each block. Under a shared one, the blocks learn alike and then blend worse."""

    def __init__(self, spec: HeadSpec, blocks: int) -> None:
        super().__init__(spec)
        self.classifier.weight = nn.Parameter(self.classifier.weight.detach().repeat(blocks, 1, 1))

    def classify(self, hidden: Tensor) -> Tensor:
        weight = self.classifier.weight
        directions = normalize(hidden, dim=1).unflatten(0, (-1, len(weight))).permute(1, 2, 0)
        # With many classes, the scores are far fewer than the weights, and so quicker to scale.
        scales = self.spec.scale * torch.linalg.vecdot(weight, weight).rsqrt()
        scores: Tensor = weight.bmm(directions) * scales[..., None]
        return scores.permute(2, 0, 1).flatten(0, 1)


def _starting_positions(patches: int) -> Tensor:
    """Four queries start on a quarter of the image each, and the others on all of it."""
    along = (torch.arange(math.isqrt(patches)) + 0.5) / math.isqrt(patches)
    quarters = torch.cartesian_prod(*torch.tensor([[0.25, 0.75]] * 2))
    distances = torch.cdist(quarters, torch.cartesian_prod(along, along))
    return torch.cat([-8 * distances**2, torch.zeros(QUERIES - 4, patches)])


class _TokenSource:
    def __init__(self, tokens: PatchTokens, blocks: list[int], images: ImageSet) -> None:
        self.labels, self._places = torch.from_numpy(images.labels), tokens.places(images)
        self._tokens, self._blocks = tokens, blocks
        shape = min(BATCH, len(images)), len(blocks), *tokens.shape(blocks[0])
        self._views = torch.empty(shape, dtype=quickest_float())

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        """Each batch overwrites the last, since new memory takes longer than the copying."""
        for batch in batches:
            places = self._places[batch.rows.numpy()]
            for view, block in enumerate(self._blocks):
                self._views[:, view] = self._tokens.rounded(block, places)
            yield self._views
