"""Scores of labelled images, each from a scorer that was not fitted on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, Indices, Mask
from tailwise.collection.image_set import ImageSet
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
        each = zip(
            self.folds, np.split(rows, rows.searchsorted(starts[1:-1])), starts, strict=False
        )
        return OutOfFold(tuple((scorer, own[some - at]) for (scorer, own), some, at in each))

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
        classes = max((len(images.classes) for _, images in self.folds), default=0)
        return iter(self._kept) if len(self) * classes <= _MOST_SCORES_KEPT else self._computed()

    @cached_property
    def _kept(self) -> list[Logits]:
        kept = list(self._computed())
        for array in chain.from_iterable(kept):
            array.flags.writeable = False
        return kept

    def _computed(self) -> Iterator[Logits]:
        tasks = ((scorer, batch) for scorer, images in self.folds for batch in images.batches())
        while some := list(islice(tasks, MOST_SIDE_BY_SIDE)):
            yield from side_by_side(lambda task: task[0](task[1]), some)

    def logits(self, calibration: Calibration) -> Iterator[Logits]:
        return ((calibration.balanced_logits(s), familiarity) for s, familiarity in self.scored())
