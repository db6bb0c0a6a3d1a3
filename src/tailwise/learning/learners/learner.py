"""The one interface of all that can be fitted, and cross-validation for any of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.arrays import Floats, Indices
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.image_set import ImageSet
from tailwise.cores import side_by_side
from tailwise.model.network import View
from tailwise.model.pooling import Pooling
from tailwise.model.scorer import Scorer
from tailwise.model.subject import Finder

if TYPE_CHECKING:
    from tailwise.learning.backbones.backbone import Backbone


class Fold(NamedTuple):
    number: int  # from 1
    total: int
    training: Indices
    scored: Indices  # the others, where the training part has their class

    @property
    def title(self) -> str:
        return f"Cross-validating, fold {self.number} of {self.total}"


@dataclass(frozen=True)
class Fit:
    scorer: Scorer
    learnt_log_prior: Floats | None  # None if the scores are no log probabilities
    backbone: "Backbone | None" = None  # if it was trained too
    embed: Callable[[ImageSet], ImageSet] = lambda images: images  # for the scorer to read
    poolings: tuple[Pooling, ...] = ()  # whose features come before the backbone's in `embed`
    only_pooled: bool = False  # the scorer does not read the backbone's
    tried: dict[str, Any] | None = None  # the poolings that were tried, and their scores
    encoder: Encoder | None = None  # of `backbone`, if the scores are on its features
    finder: Finder | None = None  # if it looks closer; the subject's features then come first
    views: tuple[View, ...] = ()  # that the scorer's second stage reads

    @property
    def is_blend(self) -> bool:
        return bool(self.poolings or self.finder)

    def answers(self, images: ImageSet) -> OutOfFold:
        """On images that it was not fitted on."""
        return OutOfFold.of(self.scorer, self.embed(images)) if len(images) else OutOfFold()


class Learner(Protocol):
    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        """Everything that is fitted is fitted here, so a fold leaks nothing into its own scores.

        `fold` says that these are a fold's training images, for titles and checkpoints.
        """


class CachedLearner:
    """Fits each fold once, so every call must be about the same images."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._fits = learner, dict[int, Fit]()

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        if (number := fold.number if fold else 0) not in self._fits:
            self._fits[number] = self._learner.fit(images, fold)
        return self._fits[number]


def cross_validate(learner: Learner, images: ImageSet, in_turn: bool = False) -> OutOfFold:
    """Fit the folds side by side, or `in_turn` for a learner that fills the machine by itself."""

    def score(fold: Fold) -> OutOfFold:
        return learner.fit(images[fold.training], fold).answers(images[fold.scored])

    return sum((map if in_turn else side_by_side)(score, folds_of(images)), OutOfFold())


def folds_of(images: ImageSet) -> Iterator[Fold]:
    assigned, labels = images.folds, images.labels
    numbers = np.unique(assigned[assigned >= 0])
    for count, number in enumerate(numbers, 1):
        rest = assigned != number
        scored = np.flatnonzero(~rest & np.isin(labels, labels[rest]))
        if len(scored) and rest.sum() > 1:
            yield Fold(count, len(numbers), np.flatnonzero(rest), scored)
