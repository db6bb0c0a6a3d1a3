"""Learners that also learn from guesses about unlabelled images."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tailwise.answers.scoring.assessment import Assessment
from tailwise.arrays import Floats
from tailwise.collection.image_set import UNLABELLED, Guesses, ImageSet
from tailwise.collection.projections import main_axes
from tailwise.labelling.self_training import pseudo_labels
from tailwise.learning.learners.blending import with_guesses
from tailwise.learning.learners.learner import Fit, Fold, Learner, folds_of
from tailwise.learning.learners.stacking import mean_and_error

_MOST_POOLED, _MOST_FOR_AXES = 6000, 4096


class SelfTaught:
    """Each fit gets guesses of its own, from what `plain` reads, so no fold learns its answers."""

    def __init__(self, plain: Learner, head: Learner, pool: ImageSet) -> None:
        self._plain, self._head, self._pool, self.used = plain, head, pool, 0

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        plain = self._plain.fit(images, fold)
        known = plain.embed(images.sample(_MOST_POOLED) if plain.is_blend else images.sample())
        pool = plain.embed(self._pool)
        axes = main_axes(known[:: 1 + len(known) // _MOST_FOR_AXES].features())
        batches = (batch for some in (known, pool) for batch in some.batches())
        features: Floats = np.vstack([x if axes is None else x @ axes for x in batches])
        given = np.concatenate([known.labels, np.full(len(pool), UNLABELLED)])
        rows, labels, weights = pseudo_labels(features, given, len(images.classes))
        if not fold:
            self.used = len(np.unique(rows))

        def guesses(among: ImageSet) -> Guesses:
            return Guesses(replace(among[rows - len(known)], labels=labels), weights)

        taught = replace(images, guesses=guesses(self._pool) if len(rows) else None)
        if not plain.is_blend:
            return replace(self._head.fit(taught, fold), tried=plain.tried)
        head = None if plain.only_pooled else self._head.fit(taught, fold).scorer.head
        return with_guesses(plain, known, guesses(pool), head)


class PerFoldFallback:
    """`taught`, except in the folds for which the others show no clear gain from it.

    The scores are then those of the whole procedure, choice and all, so they do not flatter.
    """

    def __init__(self, plain: Learner, taught: Learner, doubtful: Collection[int]) -> None:
        self._plain, self._taught, self._doubtful = plain, taught, doubtful

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        learner = self._plain if fold and fold.number in self._doubtful else self._taught
        return learner.fit(images, fold)


def doubtful_folds(before: Assessment, after: Assessment, training: ImageSet) -> set[int] | None:
    """Those without which `after` is not clearly better. None if it is not so on all images."""
    labels, units = before.labels, before.units
    gains: Floats = 1.0 * (after.ranking.best[:, 0] == labels)
    gains -= before.ranking.best[:, 0] == labels
    assigned = np.array([entry.fold for entry in before.entries])

    def is_clear(without: int) -> bool:
        rows = assigned != without
        gain, error = (
            mean_and_error(gains[rows], labels[rows], units[rows]) if rows.any() else (0, 0)
        )
        return gain > error

    if not is_clear(without=-1):
        return None
    numbers = training.folds
    return {f.number for f in folds_of(training) if not is_clear(without=numbers[f.scored[0]])}
