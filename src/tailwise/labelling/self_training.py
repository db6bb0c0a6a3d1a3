"""Likely classes for unlabelled images, from the labelled ones. Arrays only.

Every class takes its own surest images, up to a quota. One threshold for all would feed only the
common classes, and shares of the pool would assume that it has the labelled mix.

In three rounds, the quick model gives each class up to six guesses for each real label, and at most
60. Giving each class its labelled share of the pool does harm when the pool holds unknown classes.
Spreading labels between neighbours gains nothing beyond noise. A guess weighs a quarter of its
probability, and sets only where the head starts, so the head does not learn its mistakes. Each fold
makes its own guesses, and they are kept if they gain a standard error. Pool images that are related
to a labelled or test image are set aside, and at most 50,000 are used.
"""

import numpy as np

from tailwise.arrays import (
    Floats,
    Indices,
    Mask,
    descending,
    normalize,
    slices,
    softmax,
    sums_by,
    top,
)
from tailwise.labelling.quick_classifier import QuickClassifier

_ROUNDS, _CLASSES_PER_IMAGE = 3, 3
_PER_LABEL = 6  # the most images that a class takes for each real label
_MOST_PER_CLASS = 60
_WORTH = 0.25  # of a sure guess, beside a real label. More lets a rare class drift from its labels
_LEAST_FIT = 0.5  # of a labelled image's usual cosine with its class
_SCORES_AT_ONCE = 2**21


def pseudo_labels(
    features: Floats, labels: Indices, classes: int
) -> tuple[Indices, Indices, Floats]:
    """Rows whose label is negative, with a class and a weight for each. A row may recur."""
    quick, pool = QuickClassifier(features, labels, classes), np.flatnonzero(labels < 0)
    least = _LEAST_FIT * np.median(quick.fit[labels >= 0])
    quotas = (_PER_LABEL * quick.counts).clip(max=_MOST_PER_CLASS)
    directions, means = quick.directions(features[pool]), quick.means
    for _ in range(_ROUNDS):
        cosines, candidates = _nearest(directions, means, quick.counts == 0)
        chances = softmax(quick.scale * cosines) * (cosines > least)
        kept = _within_quotas(candidates.ravel(), (chances * cosines).ravel(), quotas)
        rows, guessed = kept // candidates.shape[1], candidates.ravel()[kept]
        weights = _WORTH * chances.ravel()[kept]
        means = normalize(
            quick.sums + sums_by(guessed, weights[:, None] * directions[rows], classes)
        )
    return pool[rows], guessed, weights


def _nearest(directions: Floats, means: Floats, absent: Mask) -> tuple[Floats, Indices]:
    """Each image's cosines with its few nearest classes, and those classes."""
    count = min(len(means), _CLASSES_PER_IMAGE)
    parts = slices(len(directions), max(1, _SCORES_AT_ONCE // len(means)))
    tops = [top(np.where(absent, -2, directions[some] @ means.T), count) for some in parts]
    return np.concatenate([best[0] for best in tops]), np.concatenate([best[1] for best in tops])


def _within_quotas(classes: Indices, merits: Floats, quotas: Indices) -> Indices:
    """The positions of each class's best candidates."""
    order = descending(merits)[: int((merits > 0).sum())]
    order = order[classes[order].argsort(kind="stable")]
    ordered = classes[order]
    ranks = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.asarray(order[ranks < quotas[ordered]])
