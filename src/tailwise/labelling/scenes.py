"""Which images show the same scene, among any number of them and while more arrive."""

import threading

import numpy as np
import torch
from torch import Tensor

from tailwise.features.bursts import find_bursts
from tailwise.features.extraction import new_matrix
from tailwise.features.neighbours import scene_space

# Bursts are looked for among files that lie near each other, so the cost grows linearly.
_BLOCK, _OVERLAP = 1024, 64
# A longer chain, or a larger group, is a site: its images may show anything.
MOST_IN_BURST = 30
_REFERENCE, _NEIGHBOUR = 2048, 20
_ROWS_AT_ONCE = 4096


class Scenes:
    """Images as unit vectors, in which those of one scene lie close."""

    def __init__(self, sample: Tensor, capacity: int) -> None:
        """`sample` holds the scene columns of some images."""
        self._project = scene_space(sample.numpy())
        self.points = new_matrix(capacity, self.place(sample[:1]).shape[1])
        self._first = np.arange(capacity)
        self._settled, self._lock = 0, threading.Lock()

    def place(self, columns: Tensor) -> Tensor:
        return torch.from_numpy(self._project(columns.numpy()))

    def bursts(self, count: int) -> Tensor:
        """For each of the first `count` images, the number of the first image of its burst."""
        with self._lock:
            self._settle(count)
            if self._settled < count:
                self._link(self._settled, count)
            return torch.from_numpy(self._first[:count].copy())

    def arrived(self, count: int) -> None:
        with self._lock:
            self._settle(count)

    def _settle(self, count: int) -> None:
        while self._settled + _BLOCK <= count:
            self._link(self._settled, self._settled + _BLOCK)
            self._settled += _BLOCK

    def _link(self, start: int, end: int) -> None:
        since = max(0, min(start - _OVERLAP, end - _BLOCK))
        if end - since <= 2 * _NEIGHBOUR:  # too few to tell what is close
            return
        # A model's guesses differ between the frames of a burst, so no labels are given.
        found = find_bursts(self.points[since:end].numpy(), np.zeros(end - since, np.int64))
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

    def __init__(self, points: Tensor) -> None:
        self._reference = points[:: 1 + len(points) // _REFERENCE].clone()
        self._least = 0.0
        usual = self._reach(self._reference[:: 1 + len(self._reference) // 256]).median()
        # The frames of a long, still burst are each other's neighbours.
        self._least = max(1e-4, float(usual) / 2)

    def __call__(self, these: Tensor, others: Tensor) -> Tensor:
        return (1 - these @ others.T) / self._reach(these)[:, None]

    def nearest(self, these: Tensor, others: Tensor, rows: Tensor | None = None) -> Tensor:
        """From each of `these` to the nearest of `others`, or of those `rows` of them."""
        best = torch.full((len(these),), -torch.inf)
        for some in (torch.arange(len(others)) if rows is None else rows).split(_ROWS_AT_ONCE):
            if len(some):
                best = best.maximum((these @ others[some].T).amax(1))
        return (1 - best) / self._reach(these)

    def _reach(self, these: Tensor) -> Tensor:
        rank = min(_NEIGHBOUR, 1 + len(self._reference) // 10)
        cosines = (these @ self._reference.T).topk(rank).values[:, -1]
        return (1 - cosines).clamp_min(self._least)
