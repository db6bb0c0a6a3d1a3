"""How close two images are, wherever their files lie, on a scale that suits every class."""

import numpy as np

from tailwise.arrays import Floats, Indices, slices
from tailwise.collection.grouping.neighbours import scene_space

_REFERENCE, _NEIGHBOUR = 2048, 20
_ROWS_AT_ONCE = 4096
# Of the usual distance within a class. The few images of a rare class are closer to each other
# than to anything else, just as the frames of a burst are, and only this tells them apart.
_MOST_REACH = 0.9
_NEAREST_SHARE = 0.1  # of a pile, which stands in for an image's class while there are no labels


class SceneSpace:
    """Places images as unit vectors, so that those of one scene lie close."""

    def __init__(self, sample: Floats, labels: Indices | None, width: int, room: int) -> None:
        """The last `width` columns of the features tell scenes apart."""
        self._width, columns = width, sample[:, -width:]
        self._project = scene_space(columns)
        self._within_class = usual_distance(self.place(sample), labels)
        self._centre, spread = columns.mean(0), columns.std(0)
        self._spread = spread + 1e-3 * spread.mean() + 1e-12
        self._usual_oddness = float(np.median(self._oddness(sample))) + 1e-12
        self.to_classmate = np.empty(room, np.float32)  # the distance to expect, for each image

    def place(self, features: Floats) -> Floats:
        return self._project(features[:, -self._width :])

    def add(self, rows: Indices, features: Floats) -> None:
        # Seen from the centre, a class that lies far out spans a smaller angle.
        stretch = (self._oddness(features) / self._usual_oddness).clip(1)
        self.to_classmate[rows] = self._within_class / stretch

    def _oddness(self, features: Floats) -> Floats:
        scores = (features[:, -self._width :] - self._centre) / self._spread
        return np.asarray(np.square(scores).mean(1))


class Closeness:
    """The distance between two images, over the distance from the first to its usual neighbours.

    Copies are at 0, most frames of a burst below 0.7, and other images of the subject near 1.
    """

    def __init__(self, scenes: SceneSpace, points: Floats) -> None:
        self._scenes, self._points, self._least = scenes, points, 0.0
        rows = np.arange(0, len(points), 1 + len(points) // _REFERENCE)
        self._reference = points[rows]
        # The frames of a long, still burst are each other's neighbours.
        self._least = float(np.median(self._reach(rows[:: 1 + len(rows) // 256]))) / 2

    def __call__(self, rows: Indices, others: Floats) -> Floats:
        return np.asarray((1 - self._points[rows] @ others.T) / self._reach(rows)[:, None])

    def nearest(self, rows: Indices, others: Floats) -> Floats:
        return self.find_nearest(rows, others)[0]

    def find_nearest(self, rows: Indices, others: Floats) -> tuple[Floats, Indices]:
        """The closeness of the nearest of `others`, and its place among them."""
        these, best = self._points[rows], np.full(len(rows), -np.inf)
        places = np.zeros(len(rows), np.int64)
        for some in slices(len(others), _ROWS_AT_ONCE):
            cosines = these @ others[some].T
            places = np.where(cosines.max(1) > best, some.start + cosines.argmax(1), places)
            best = np.maximum(best, cosines.max(1))
        return (1 - best) / self._reach(rows), places

    def _reach(self, rows: Indices) -> Floats:
        rank = min(_NEIGHBOUR, 1 + len(self._reference) // 10)
        cosines = np.partition(self._points[rows] @ self._reference.T, -rank)[:, -rank]
        most = _MOST_REACH * self._scenes.to_classmate[rows]
        return np.asarray(np.minimum((1 - cosines).clip(self._least), most).clip(1e-4))


def distance(these: Floats, those: Floats) -> Floats:
    """Row by row. For unit vectors, it is one less the cosine."""
    return np.asarray(np.square(these - those).sum(-1) / 2)


def usual_distance(points: Floats, labels: Indices | None) -> float:
    """Return the median over random pairs of one class, few of which are of one burst."""
    if labels is None:
        some = points[:: 1 + len(points) // _NEIGHBOUR**2]
        nearest = [np.quantile(distance(some, one), _NEAREST_SHARE) for one in some]
        return float(np.median(nearest)) or 1.0
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[labels[order].argsort(kind="stable")]
    distances = distance(points[order[1:]], points[order[:-1]])
    paired = distances[labels[order[1:]] == labels[order[:-1]]]
    return float(np.median(paired)) if len(paired) else 1.0
