"""Clusters that cover a pile of images, so that a few labels reach every kind in it.

Under average linkage a common kind takes few clusters however many images it has, and a rare one
gets its own.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from tailwise.arrays import Floats, Indices, descending, normalize, slices, sums_by
from tailwise.collection.grouping.neighbours import nearest

_MOST_MEMBERS, _MOST_IN_TREE, _ROWS_AT_ONCE = 12_288, 4096, 4096
_DIMENSIONS, _NEIGHBOURS = 128, 3

Cluster = tuple[Indices, int]  # its images, and about how many of the pile it stands for


class Clusters:
    """A large pile is represented by a random part of it and the images least like that part."""

    def __init__(self, features: Floats, turns: Indices) -> None:
        """`turns` gives the images a random order that does not depend on their files' names."""
        self.size, self._features, order = len(features), features, turns.argsort(kind="stable")
        sample = features[np.sort(order[:_MOST_IN_TREE])]
        self._centre = sample.mean(0)
        variances, axes = np.linalg.eigh((centred := sample - self._centre).T @ centred)
        # Half whitened, so that the differences among the common kinds do not drown all others.
        scales = variances.clip(1e-4 * variances[-1] + 1e-12) ** -0.25
        self._axes = (axes * scales)[:, -_DIMENSIONS:]
        self.rows, self._weights = _thinned(self._directions, order, _MOST_MEMBERS)

        # Each image is averaged with its neighbours, or odd ones would take clusters to themselves.
        points = self._directions(self.rows)
        others = nearest(points, max(1, min(_NEIGHBOURS, len(points) // 8))).rows
        self._points = points = normalize(points + points[others].sum(1))
        order = turns[self.rows].argsort(kind="stable")
        self._leaves = leaves = points[_thinned(points.__getitem__, order, _MOST_IN_TREE)[0]]
        distances = squareform((1 - leaves @ leaves.T).clip(0), checks=False)
        self._tree = linkage(distances, "average") if len(leaves) > 1 else None

    def cut(self, count: int) -> list[Cluster]:
        """Return up to `count` clusters, the largest first, each with its central images first."""
        if self._tree is None:
            return [(self.rows, self.size)]
        numbers = fcluster(self._tree, count, "maxclust") - 1
        centres = normalize(sums_by(numbers, self._leaves, numbers.max() + 1))
        parts = slices(len(self.rows), _ROWS_AT_ONCE)
        numbers = np.concatenate([(self._points[some] @ centres.T).argmax(1) for some in parts])
        plain = normalize(self._features[self.rows] - self._centre)
        centrality = np.vecdot(plain, sums_by(numbers, plain, len(centres))[numbers])
        order = descending(centrality)
        order = order[numbers[order].argsort(kind="stable")]
        clusters = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        sized = [(self.rows[some], int(self._weights[some].sum())) for some in clusters]
        return sorted(sized, key=lambda cluster: -cluster[1])

    def most_telling(self, clusters: list[Cluster], known: Floats) -> Iterator[Cluster]:
        """Yield first the clusters that are large, and far from `known` features and each other."""
        middles = self._points[self.rows.searchsorted([rows[0] for rows, _ in clusters])]
        weights = np.log1p([size for _, size in clusters]) ** 0.5
        known = normalize((known - self._centre) @ self._axes)
        gaps = 1 - (middles @ known.T).max(1, initial=-1)
        for _ in clusters:
            yield clusters[best := int((gaps * weights).argmax())]
            gaps = np.minimum(gaps, 1 - middles @ middles[best])
            gaps[best] = -np.inf

    def _directions(self, rows: Indices) -> Floats:
        return normalize((self._features[rows] - self._centre) @ self._axes)


def _thinned(
    points: Callable[[Indices], Floats], order: Indices, most: int
) -> tuple[Indices, Indices]:
    """Return at most so many rows, and how many each stands for. `order` is a random one."""
    if (size := len(order)) <= most:
        return np.arange(size), np.ones(size, np.int64)
    random = order[: most // 2]
    landmarks = points(random)
    likeness, closest = np.empty(size, np.float32), np.empty(size, np.int64)
    for some in slices(size, _ROWS_AT_ONCE):
        cosines = points(np.arange(size)[some]) @ landmarks.T
        likeness[some], closest[some] = cosines.max(1), random[cosines.argmax(1)]
    likeness[random] = np.inf
    rows = np.union1d(random, likeness.argsort(kind="stable")[: len(random)])
    closest[rows] = rows
    return rows, np.bincount(closest, minlength=size)[rows]
