"""Conformal sets, with a threshold for each shot group: see docs/methods.md."""

from numbers import Real
from typing import Any

import numpy as np

from tailwise.answers.held_out import summarise
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import Prior
from tailwise.arrays import Floats, Mask, log_softmax
from tailwise.errors import TailwiseError
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups
from tailwise.metrics._scores import Labels, balanced_weights, group_means
from tailwise.metrics._units import Cells
from tailwise.model.classifier import LEAST_LOG_PROBABILITY, Classifier, HeldOut

_REPORTED_COVERAGE = 0.9
_FOLDS = 5


def set_thresholds(model: Classifier, held: HeldOut, coverage: float) -> Floats:
    """For each class, the balanced log probability from which it is a candidate."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise TailwiseError(f"--coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
    labels, groups = held.labels, shot_groups(model.counts, model.shots)
    values = held.log_probabilities.astype(np.float64)
    # The best class is always a candidate, so only the other rows can be missed.
    scores = np.where(values[:, 0] > values[:, 1:].max(1), 0, values[:, 0])
    weights, cells = balanced_weights(labels), Cells(labels, held.units, len(groups))
    effective_sizes = cells.class_trials(
        cells.likeness(scores < _lowest_kept(scores, weights, 1 - coverage))
    )

    def threshold(members: Any) -> float:
        rows, seen = members[labels], members & (effective_sizes > 0)
        trials = seen.sum() ** 2 / (1 / effective_sizes[seen]).sum()
        # A hard site is hard for all its classes, which shows in how the sites' misses differ.
        missed = scores < _lowest_kept(scores[rows], weights[rows], 1 - coverage)
        if cells.spans_classes and (error := cells.error(missed, seen)):
            trials = min(trials, coverage * (1 - coverage) / error**2)
        return _lowest_kept(scores[rows], weights[rows], 1 - coverage - coverage / trials)

    thresholds = np.full(len(groups), threshold(np.ones(len(groups), bool)))
    for group in SHOT_GROUPS:
        if cells.support[groups == group].any():
            thresholds[groups == group] = threshold(groups == group)
    return thresholds.astype(np.float32)


def members(logits: Floats, prior: Prior, thresholds: Floats) -> Mask:
    """Images x classes: which are candidates. The prior's own answer always is."""
    possible = prior.possible
    balanced = log_softmax(np.where(possible, logits, -np.inf))
    chosen = (balanced >= thresholds) & possible
    for ranking in (balanced, logits + prior.log):
        chosen[np.arange(len(chosen)), ranking.argmax(1)] = True
    return chosen


def coverage_scores(
    model: Classifier,
    prior: Prior,
    scores: OutOfFold,
    units: Labels,
    crossed: bool,
) -> dict[str, Any] | None:
    """With `crossed`, these images set the model's thresholds, so each fifth gets the others'."""
    if not model.held_out:
        return None
    labels = scores.labels
    folds, sources = np.zeros(len(labels), np.int64), [model.held_out]
    if crossed:
        numbers = np.unique(units, return_inverse=True)[1]
        if not numbers.any():
            return None
        folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
        held = summarise(scores.logits(model.calibration), labels, units)
        sources = [held[folds != fold] for fold in range(folds.max() + 1)]
    thresholds = np.stack([set_thresholds(model, some, _REPORTED_COVERAGE) for some in sources])
    covered, sizes, done = np.zeros(len(labels), bool), np.zeros(len(labels)), 0
    for logits, _ in scores.logits(model.calibration):
        rows = slice(done, done := done + len(logits))
        chosen = members(logits, prior, thresholds[folds[rows]])
        covered[rows], sizes[rows] = chosen[np.arange(len(chosen)), labels[rows]], chosen.sum(1)
    return {
        "coverage": _REPORTED_COVERAGE,
        **group_means(labels, covered, model.counts, model.shots),
        "mean_size": float(sizes @ balanced_weights(labels)),
    }


def _lowest_kept(scores: Floats, weights: Floats, missed: float) -> float:
    """The highest threshold that leaves no more than the share `missed` of the weight below it."""
    order = np.argsort(scores)
    below = np.searchsorted(weights[order].cumsum() / weights.sum(), missed + 1e-9, "right")
    lowest = float(scores[order[min(int(below), len(order) - 1)]])
    return -np.inf if missed < -1e-9 or lowest <= LEAST_LOG_PROBABILITY else lowest
