"""What the closed form, fitted a moment ago, makes of every image. Arrays only."""

import numpy as np

from tailwise.arrays import (
    Floats,
    Indices,
    descending,
    lengths,
    log_softmax,
    logsumexp,
    normalize,
    picked,
    sample_per_class,
    slices,
    softmax,
    sums_by,
    with_value,
)
from tailwise.learning.learners.closed_form import centring_head, closed_form

_MOST_FITTED, _MOST_COMPARED = 16_384, 4096
_SCORES_AT_ONCE = 2**21
_SCALES = (4, 6, 8, 11, 15, 20, 27, 36)


class QuickClassifier:
    """A labelled image is judged by the mean of the others in its class.

    Attributes:
        labelled: the rows that have a label.
        best, rival: each image's likeliest class, and the next.
        confidence: the probability of `best`, with all classes equally common.
        margin: how much nearer it is to `best` than to `rival`, in cosine.
        fit: its cosine with `best`.
        sums, means: of each class's labelled directions. The means have unit length.
    """

    def __init__(self, features: Floats, labels: Indices, classes: int) -> None:
        """A negative label marks an image that has none."""
        self.features, self.labels = features, labels
        self.labelled = rows = np.flatnonzero(labels >= 0)
        self.counts = np.bincount(labels[rows], minlength=classes)
        fitted, compared = (
            rows[sample_per_class(labels[rows], n)] for n in (_MOST_FITTED, _MOST_COMPARED)
        )
        if self.can_classify:
            self._head = closed_form(features[fitted], labels[fitted], classes)
        else:  # all that it can do is to compare images
            self._head = centring_head(features[:: 1 + len(features) // _MOST_COMPARED], classes)
        self._step = max(1, _SCORES_AT_ONCE // max(classes, features.shape[1]))
        self.sums = np.zeros((classes, features.shape[1]), np.float32)
        for some in (rows[part] for part in slices(len(rows), self._step)):
            self.sums += sums_by(labels[some], self.directions(features[some]), classes)
        self.means = normalize(self.sums)
        self.landmarks, truth = self.directions(features[compared]), labels[compared]
        self.scale = self._fitted_scale(self._cosines(self.landmarks, truth), truth)

        self.best, self.rival = np.empty((2, len(labels)), np.int64)
        self.fit, self.margin, self._length, self._log_total = np.empty(
            (4, len(labels)), np.float32
        )
        for part in slices(len(labels), self._step):
            hidden = self._head.embed(features[part])
            self._length[part] = lengths(hidden)[:, 0]
            cosines = self._cosines(hidden / self._length[part, None], labels[part])
            self.fit[part], self.best[part] = cosines.max(1), cosines.argmax(1)
            self._log_total[part] = logsumexp(self.scale * cosines)
            others = with_value(cosines, self.best[part], -2)
            self.rival[part], self.margin[part] = others.argmax(1), self.fit[part] - others.max(1)
        self.confidence = np.exp(self.scale * self.fit - self._log_total).clip(max=1)

    @property
    def can_classify(self) -> bool:
        return int(np.count_nonzero(self.counts)) > 1

    def directions(self, features: Floats) -> Floats:
        """Unit vectors, in the coordinates in which every class is about round."""
        return normalize(self._head.embed(features))

    def by_class(self, rows: Indices, sure: bool = True) -> list[Indices]:
        """For each class, the `rows` that are taken for it: the surest first, or the least sure."""
        rows = rows[descending(self.margin[rows] if sure else -self.margin[rows])]
        sizes = np.bincount(self.best[rows], minlength=len(self.counts))
        return np.split(rows[self.best[rows].argsort(kind="stable")], sizes.cumsum()[:-1])

    def cosines_with(self, directions: Floats) -> Floats:
        """For every image, its highest cosine with any of a few directions."""
        weights = self._head.weights["transform"] @ directions.T
        offset, parts = self._head.weights["center"] @ weights, slices(len(self.labels), self._step)
        nearest = [(self.features[part] @ weights - offset).max(1) for part in parts]
        return np.asarray(np.concatenate(nearest) / self._length)

    def probability_of(self, number: int) -> Floats:
        cosines = self.cosines_with(self.means[number, None])
        return np.asarray(np.exp(self.scale * cosines - self._log_total).clip(max=1))

    def probabilities(self, rows: Indices) -> Floats:
        cosines = self._cosines(self.directions(self.features[rows]), self.labels[rows])
        return softmax(self.scale * cosines)

    def _cosines(self, directions: Floats, labels: Indices) -> Floats:
        cosines = directions @ self.means.T
        rows = np.flatnonzero((labels >= 0) & (self.counts[labels.clip(0)] > 1))
        others = normalize(self.sums[labels[rows]] - directions[rows])
        cosines[rows, labels[rows]] = np.vecdot(others, directions[rows])
        cosines[:, self.counts == 0] = -2
        return cosines

    def _fitted_scale(self, cosines: Floats, truth: Indices) -> float:
        weights = (self.counts > 1)[truth] / np.bincount(truth)[truth]
        if not weights.any():
            return float(_SCALES[len(_SCALES) // 2])
        return float(max(_SCALES, key=lambda s: picked(log_softmax(s * cosines), truth) @ weights))
