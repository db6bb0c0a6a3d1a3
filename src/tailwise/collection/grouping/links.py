"""Frames of one scene and near-copies of one picture, from features, file order and capture time.

Two images' ratio is their distance over the geometric mean of their distances to their 20th
neighbours. Different pictures of one subject have a ratio near 1. For the strict ratio, those
distances are capped at the median within the class, so that a distinct class does not pass for a
burst. Two images are mutual if each is among the other's four nearest. These are linked:

- Near-copies are under a fifth of the usual distance apart, or are mutual with a strict ratio under
  0.4.
- Where close mutual pairs are common, mutual images are linked under a ratio of 0.72, or 0.6 across
  labels.
- Where nearest neighbours tend to be neighbouring files, consecutive files of a class are linked
  under a strict ratio of 0.8.
- Neighbours of one class are linked if they were taken within 3 seconds.
"""

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Indices, Mask, components
from tailwise.collection.grouping.neighbours import Vectors, nearest

_NEIGHBOURS, _CLOSEST = 20, 4
_SURE, _TELLING, _OTHER_LABEL, _LIKELY, _IN_SEQUENCE = 0.4, 0.5, 0.6, 0.72, 0.8  # ratios
SAME_SUBJECT = 0.4  # of the usual distance within a class
_COPY = 0.2  # of the usual distance to another class
_BURSTY_SHARE = 0.4  # of images with a telling neighbour, or with their nearest in sequence
_CLASSMATES, _LEAST_FOR_A_SPREAD = 15, 6
_LEAST_IMAGES = 10  # a smaller class leans on what the whole data set shows
SECONDS_APART = 3
MOST_IN_A_SECOND = 30  # more than this, and the time is that of an export
_SAMPLED, _COMPARED = 512, 16_384


class Links:
    """Which of each image's neighbours show the same scene. Masks are images x neighbours."""

    def __init__(self, points: Vectors, labels: Indices) -> None:
        """`points` come from `scene_space`, in the order of their files."""
        self.labels = labels
        self.index, distance = nearest(points, min(_NEIGHBOURS, max(1, len(points) // 2)))
        self.own = np.broadcast_to(np.arange(len(points))[:, None], self.index.shape)
        reach = distance[:, -1].clip(1e-6, 2)
        self._mutual = np.zeros(self.index.shape, bool)
        for rank in range(min(_CLOSEST, self.index.shape[1])):
            theirs = self.index[self.index[:, rank], :_CLOSEST]
            self._mutual[:, rank] = (theirs == self.own[:, :1]).any(1)
        self.same_label = labels[self.index] == labels[:, None]
        self._ratio = distance / np.sqrt(reach[:, None] * reach[self.index])
        # Among few images, a distinct class stands out as a burst does. Evidence of bursts must
        # therefore stand out from the image's own class too.
        spread = _spread_of_classes(points, labels)
        reach = np.minimum(reach, spread)
        self._strict_ratio = distance / np.sqrt(reach[:, None] * reach[self.index])
        # The frames of a long, still burst fill each other's neighbourhoods, so ratios miss them.
        usual = min(_distance_between_classes(points, labels), float(np.median(spread)))
        self._copies = distance < _COPY * usual

    def alike(self, among: Mask, judged: Mask | None = None) -> Mask:
        """Those of `among` that look like one scene.

        The test is strict, unless many of the `judged` images show that this data has bursts.
        """
        telling = (among & self._mutual & (self._strict_ratio < _TELLING)).any(1)
        likely = self._ratio < np.where(self.same_label, _LIKELY, _OTHER_LABEL)
        close = (self._strict_ratio < _SURE) | (likely & self.common(telling, judged)[:, None])
        return np.asarray(among & (self._copies | (self._mutual & close)))

    def in_sequence(self, among: Mask) -> Mask:
        """Similar files that follow each other, where the order says something."""
        step = np.abs(self.index - self.own)
        among = among & self.same_label
        sizes = np.bincount(self.labels)[self.labels]
        by_chance = 4 / np.maximum(sizes - 1, 4)
        ordered = self.common((among[:, 0] & (step[:, 0] <= 2)) - by_chance)
        similar = (step == 1) & (self._strict_ratio < _IN_SEQUENCE)
        return np.asarray(among & ordered[:, None] & similar)

    def moments_apart(self, among: Mask, taken: NDArray[np.float64]) -> Mask:
        """Neighbours of one class that were taken within seconds. An unknown time is NaN."""
        _, moment, shared = np.unique(taken, return_inverse=True, return_counts=True)
        taken = np.where(shared[moment] > MOST_IN_A_SECOND, np.nan, taken)
        close = np.abs(taken[self.index] - taken[:, None]) <= SECONDS_APART
        return np.asarray(among & self.same_label & close & np.isfinite(self._ratio))

    def across(self, groups: Indices) -> Mask:
        """Mark the neighbours that are in another group than the image."""
        return np.asarray(groups[self.index] != groups[:, None])

    def frames(self, among: Mask, taken: NDArray[np.float64] | None = None) -> Mask:
        """Link frames by similarity, file order or time. Only the pairs in `among` are judged."""
        linked = self.alike(among) | self.in_sequence(among)
        return linked if taken is None else linked | self.moments_apart(among, taken)

    def bursts(self, linked: Mask) -> Indices:
        """A number for each image, shared by those that links join."""
        return components(np.stack([self.own[linked], self.index[linked]]), len(linked))

    def common(self, signs: NDArray[np.generic], judged: Mask | None = None) -> Mask:
        """For each image, whether the sign is common in its class or in the whole data set."""
        weights = np.ones(len(signs)) if judged is None else judged.astype(float)
        counts = np.bincount(self.labels, weights * signs.astype(float))
        sizes = np.bincount(self.labels, weights)
        overall = counts.sum() / max(1, sizes.sum())
        shares = (counts + _LEAST_IMAGES * overall) / (sizes + _LEAST_IMAGES)
        return np.asarray(np.maximum(shares, overall)[self.labels] > _BURSTY_SHARE)


def same_subject(subjects: Vectors, labels: Indices, others: Indices) -> Mask:
    """Whether each image shows just what another does, and does not only share its background.

    `subjects` are the backbone's outputs in their own `scene_space`.
    """
    distances = 1 - np.vecdot(subjects, subjects[others])
    return np.asarray(distances < SAME_SUBJECT * np.median(_spread_of_classes(subjects, labels)))


def find_leaks(points: Vectors, labels: Indices, held_out: Mask, subjects: Vectors) -> Indices:
    """For each held-out image, a training image of the same scene, or -1."""
    links = Links(points, labels)
    linked = links.alike(held_out[:, None] & ~held_out[links.index], held_out)
    first = np.take_along_axis(links.index, linked.argmax(1)[:, None], 1)[:, 0]
    sure = (labels[first] == labels) | same_subject(subjects, labels, first)
    return np.where(linked.any(1) & sure, first, -1)[held_out]


def _spread_of_classes(points: Vectors, labels: Indices) -> Vectors:
    """Each image's median distance to its class. A very small class takes that of the others."""
    order, counts = labels.argsort(kind="stable"), np.bincount(labels)
    starts, sizes = (counts.cumsum() - counts)[labels], counts[labels]
    places = order.argsort() - starts
    distances = np.empty((_CLASSMATES, len(points)), np.float32)
    for number, row in enumerate(distances):
        steps = 1 + (2 * number + 1) * (sizes - 1) // (2 * _CLASSMATES)
        classmates = order[starts + (places + steps) % sizes]
        for start in range(0, len(points), _COMPARED):
            some = slice(start, start + _COMPARED)
            row[some] = 1 - np.vecdot(points[some], points[classmates[some]])
    spread, large = np.median(distances, 0), sizes >= _LEAST_FOR_A_SPREAD
    pooled = spread[large if large.any() else sizes > 1]
    return np.asarray(np.where(large, spread, np.median(pooled) if len(pooled) else 1).clip(1e-6))


def _distance_between_classes(points: Vectors, labels: Indices) -> float:
    """The median distance from an image to the nearest one of another class; 0 with one class."""
    some, others = (slice(None, None, 1 + len(points) // most) for most in (_SAMPLED, _COMPARED))
    cosines = points[some] @ points[others].T
    cosines[labels[some, None] == labels[others]] = -np.inf
    distances = 1 - cosines.max(1)
    return float(np.median(distances[known])) if (known := np.isfinite(distances)).any() else 0
