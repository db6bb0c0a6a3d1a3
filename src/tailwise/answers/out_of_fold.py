"""Scores of labelled images, each from a scorer that was not fitted on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, Indices, Mask, slices
from tailwise.collection.image_set import ROWS_AT_ONCE, ImageSet
from tailwise.cores import MOST_SIDE_BY_SIDE, side_by_side
from tailwise.data.split import unit_numbers
from tailwise.model.classifier import Calibration
from tailwise.model.scorer import Scorer

# Scores or balanced logits, and familiarity, some rows at a time.
Logits = tuple[Floats, Floats]
_MOST_SCORES_KEPT = 2**22


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Many scores are computed whenever they are needed, since all of them may not fit."""

    folds: tuple[tuple[Scorer, ImageSet], ...] = ()

    @classmethod
    def of(cls, scorer: Scorer, images: ImageSet) -> "OutOfFold":
        return cls(((scorer, images),))

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "OutOfFold") -> "OutOfFold":
        return OutOfFold(self.folds + other.folds) if self and other else self or other

    def __getitem__(self, chosen: Indices | Mask) -> "OutOfFold":
        """Positions must be in order."""
        rows = np.arange(len(self))[chosen]
        starts = np.cumsum([0, *(len(images) for _, images in self.folds)])
        parts = np.split(rows, rows.searchsorted(starts[1:-1]))
        places = [some - start for some, start in zip(parts, starts[:-1], strict=False)]
        each = zip(self.folds, places, strict=True)
        subset = OutOfFold(tuple((scorer, images[own]) for (scorer, images), own in each))
        if self._is_small:
            pairs = zip(self._kept, places, strict=True)
            vars(subset)["_kept"] = [_joined([(s[own], f[own])]) for (s, f), own in pairs]
        return subset

    @cached_property
    def entries(self) -> NDArray[Any]:
        return np.concatenate([np.empty(0, object), *(some.entries for _, some in self.folds)])

    @cached_property
    def labels(self) -> Indices:
        return np.concatenate([np.empty(0, np.int64), *(some.labels for _, some in self.folds)])

    @cached_property
    def boxes(self) -> Floats | None:
        """Each image's `Encoded.box`, if its subject was sought."""
        boxes = [some.boxes for _, some in self.folds if some.boxes is not None]
        return np.concatenate(boxes) if boxes and len(boxes) == len(self.folds) else None

    @cached_property
    def units(self) -> Indices:
        return unit_numbers(self.entries)

    def scored(self) -> Iterator[Logits]:
        """Yield the scores, which must not be changed."""
        if not self._is_small:
            return self._computed()
        return (
            (scores[some], familiarity[some])
            for scores, familiarity in self._kept
            for some in slices(len(scores), ROWS_AT_ONCE)
        )

    @property
    def _is_small(self) -> bool:
        return (
            sum(len(images) * len(images.classes) for _, images in self.folds) <= _MOST_SCORES_KEPT
        )

    @cached_property
    def _kept(self) -> list[Logits]:
        """Each fold's scores, which a subset inherits."""
        return side_by_side(lambda fold: _joined([*map(fold[0], fold[1].batches())]), self.folds)

    def _computed(self) -> Iterator[Logits]:
        tasks = ((scorer, batch) for scorer, images in self.folds for batch in images.batches())
        while some := list(islice(tasks, MOST_SIDE_BY_SIDE)):
            yield from side_by_side(lambda task: task[0](task[1]), some)

    def logits(self, calibration: Calibration) -> Iterator[Logits]:
        return ((calibration.balanced_logits(s), familiarity) for s, familiarity in self.scored())


def _joined(batches: list[Logits]) -> Logits:
    if not batches:
        return np.empty((0, 0), np.float32), np.empty(0, np.float32)
    scores, familiarity = map(np.concatenate, zip(*batches, strict=True))
    scores.flags.writeable = familiarity.flags.writeable = False
    return scores, familiarity
