"""Which images show the same scene, among any number of them and while more arrive."""

import threading

import numpy as np

from tailwise.arrays import Floats, Indices, slices
from tailwise.collection.features.store import new_matrix
from tailwise.collection.grouping.links import Links
from tailwise.collection.grouping.neighbours import scene_space

# Bursts are looked for among files that lie near each other, so the cost grows linearly.
_BLOCK, _OVERLAP = 1024, 64
# A longer chain, or a larger group, is a site: its images may show anything.
MOST_IN_BURST = 30
_REFERENCE, _NEIGHBOUR = 2048, 20
_ROWS_AT_ONCE = 4096
# Of the usual distance within a class. The few images of a rare class are closer to each other
# than to anything else, just as the frames of a burst are, and only this tells them apart.
_MOST_LINKED, _MOST_REACH = 0.6, 0.9


class Scenes:
    """Images as unit vectors, in which those of one scene lie close."""

    def __init__(self, sample: Floats, labels: Indices, capacity: int) -> None:
        """`sample` holds the scene columns of some labelled images."""
        self._project = scene_space(sample)
        self._within_class = distance_within_classes(placed := self.place(sample), labels)
        self._centre, spread = sample.mean(0), sample.std(0)
        self._spread = spread + 1e-3 * spread.mean() + 1e-12
        self._usual_oddness = float(np.median(self._oddness(sample))) + 1e-12
        self.to_classmate = np.empty(capacity, np.float32)  # the distance to expect, for each image
        self.points = new_matrix(capacity, placed.shape[1])
        self._first = np.arange(capacity)
        self._settled, self._lock = 0, threading.Lock()

    def place(self, columns: Floats) -> Floats:
        return self._project(columns)

    def bursts(self, count: int) -> Indices:
        """For each of the first `count` images, the number of the first image of its burst."""
        with self._lock:
            self._settle(count)
            if self._settled < count:
                self._link(self._settled, count)
            return self._first[:count].copy()

    def add(self, rows: slice, columns: Floats) -> None:
        self.points[rows] = self.place(columns)
        # Seen from the centre, a class that lies far out spans a smaller angle.
        stretch = (self._oddness(columns) / self._usual_oddness).clip(1)
        self.to_classmate[rows] = self._within_class / stretch
        with self._lock:
            self._settle(rows.stop)

    def _oddness(self, columns: Floats) -> Floats:
        return np.asarray(np.square((columns - self._centre) / self._spread).mean(1))

    def _settle(self, count: int) -> None:
        while self._settled + _BLOCK <= count:
            self._link(self._settled, self._settled + _BLOCK)
            self._settled += _BLOCK

    def _link(self, start: int, end: int) -> None:
        since = max(0, min(start - _OVERLAP, end - _BLOCK))
        if end - since <= 2 * _NEIGHBOUR:  # too few to tell what is close
            return
        # A model's guesses differ between the frames of a burst, so no labels are given.
        points = self.points[since:end]
        links = Links(points, np.zeros(len(points), np.int64))
        distances = 1 - np.einsum("id,ind->in", points, points[links.index])
        near = distances < _MOST_LINKED * self.to_classmate[since:end, None]
        found = links.bursts(links.alike(near) | links.in_sequence(near))
        members: dict[int, list[int]] = {}
        for number, burst in enumerate(found.tolist(), since):
            members.setdefault(burst, []).append(number)
        for numbers in members.values():
            for place in range(0, len(numbers), MOST_IN_BURST):
                first, *_ = some = numbers[place : place + MOST_IN_BURST]
                new = [number for number in some if number >= start]
                self._first[new] = self._first[first] if first < start else first


class Closeness:
    """The distance between two images, over the distance from the first to its usual neighbours.

    Copies are at 0, most frames of a burst below 0.7, and other images of the subject near 1.
    """

    def __init__(self, scenes: Scenes, count: int) -> None:
        self._scenes, self._least = scenes, 0.0
        rows = np.arange(0, count, 1 + count // _REFERENCE)
        self._reference = scenes.points[rows]
        # The frames of a long, still burst are each other's neighbours.
        self._least = float(np.median(self._reach(rows[:: 1 + len(rows) // 256]))) / 2

    def __call__(self, rows: Indices, others: Floats) -> Floats:
        return np.asarray((1 - self._scenes.points[rows] @ others.T) / self._reach(rows)[:, None])

    def nearest(self, rows: Indices, others: Floats) -> Floats:
        return self.find_nearest(rows, others)[0]

    def find_nearest(self, rows: Indices, others: Floats) -> tuple[Floats, Indices]:
        """The closeness of the nearest of `others`, and its place among them."""
        these, best = self._scenes.points[rows], np.full(len(rows), -np.inf)
        places = np.zeros(len(rows), np.int64)
        for some in slices(len(others), _ROWS_AT_ONCE):
            cosines = these @ others[some].T
            places = np.where(cosines.max(1) > best, some.start + cosines.argmax(1), places)
            best = np.maximum(best, cosines.max(1))
        return (1 - best) / self._reach(rows), places

    def _reach(self, rows: Indices) -> Floats:
        rank = min(_NEIGHBOUR, 1 + len(self._reference) // 10)
        cosines = np.partition(self._scenes.points[rows] @ self._reference.T, -rank)[:, -rank]
        most = _MOST_REACH * self._scenes.to_classmate[rows]
        return np.asarray(np.minimum((1 - cosines).clip(self._least), most).clip(1e-4))


def distance(these: Floats, those: Floats) -> Floats:
    """Row by row. For unit vectors, it is one less the cosine."""
    return np.asarray(np.square(these - those).sum(-1) / 2)


def distance_within_classes(points: Floats, labels: Indices) -> float:
    """The median over random pairs of one class, few of which are of one burst."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[labels[order].argsort(kind="stable")]
    distances = distance(points[order[1:]], points[order[:-1]])
    paired = distances[labels[order[1:]] == labels[order[:-1]]]
    return float(np.median(paired)) if len(paired) else 1.0
