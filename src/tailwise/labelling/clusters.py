"""Clusters that cover a pile of images, so that a few labels reach every kind in it.

Under average linkage a common kind takes few clusters however many images it has, and a rare one
gets its own.
"""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from tailwise.arrays import Floats, Indices, descending, normalize, slices

_MOST_CLUSTERED, _ROWS_AT_ONCE = 4096, 4096
_DIMENSIONS = 128

Cluster = tuple[Indices, int]  # its images, and its size


class Clusters:
    """A tree of the images or, of a large pile, of a random part and the images least like it."""

    def __init__(self, features: Floats, turns: Indices) -> None:
        """`turns` gives the images a random order that does not depend on their files' names."""
        self.size, order = len(features), turns.argsort(kind="stable")
        sample = features[np.sort(order[:_MOST_CLUSTERED])]
        self._centre = sample.mean(0)
        variances, axes = np.linalg.eigh((centred := sample - self._centre).T @ centred)
        # Half whitened, so that the differences among the common kinds do not drown all others.
        scales = variances.clip(1e-4 * variances[-1] + 1e-12) ** -0.25
        self._axes = (axes * scales)[:, -_DIMENSIONS:]
        self.rows: Indices = np.sort(order)
        self._weights: Indices = np.ones(self.size, np.int64)
        if self.size > _MOST_CLUSTERED:
            self._thin(features, order[: _MOST_CLUSTERED // 2])
        self._points = self.directions(features[self.rows])
        self._tree = None
        if len(self.rows) > 1:
            distances = (1 - self._points @ self._points.T).clip(0)
            self._tree = linkage(squareform(distances, checks=False), "average")

    def directions(self, features: Floats) -> Floats:
        return normalize((features - self._centre) @ self._axes)

    def cut(self, count: int) -> list[Cluster]:
        """Return up to `count` clusters with their sizes, the largest first.

        A cluster's most central images come first. Its size counts those that were not clustered.
        """
        if self._tree is None:
            return [(self.rows, self.size)]
        numbers, clusters = fcluster(self._tree, count, "maxclust"), []
        for number in np.unique(numbers):
            members = np.flatnonzero(numbers == number)
            points = self._points[members]
            central = members[descending(points @ points.mean(0))]
            clusters.append((self.rows[central], int(self._weights[members].sum())))
        return sorted(clusters, key=lambda cluster: -cluster[1])

    def most_telling(self, clusters: list[Cluster], known: Floats) -> Iterator[Cluster]:
        """Yield first the clusters that are large, and far from `known` features and each other."""
        middles = self._points[self.rows.searchsorted([rows[0] for rows, _ in clusters])]
        weights = np.log1p([size for _, size in clusters]) ** 0.5
        gaps = 1 - (middles @ self.directions(known).T).max(1, initial=-1)
        for _ in clusters:
            yield clusters[best := int((gaps * weights).argmax())]
            gaps = np.minimum(gaps, 1 - middles @ middles[best])
            gaps[best] = -np.inf

    def _thin(self, features: Floats, random: Indices) -> None:
        landmarks = self.directions(features[random])
        likeness, nearest = np.empty(self.size, np.float32), np.empty(self.size, np.int64)
        for some in slices(self.size, _ROWS_AT_ONCE):
            cosines = self.directions(features[some]) @ landmarks.T
            likeness[some], nearest[some] = cosines.max(1), random[cosines.argmax(1)]
        likeness[random] = np.inf
        unusual = likeness.argsort(kind="stable")[: len(random)]
        nearest[unusual], self.rows = unusual, np.union1d(random, unusual)
        self._weights = np.bincount(nearest, minlength=self.size)[self.rows]
