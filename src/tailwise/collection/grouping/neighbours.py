"""Nearest neighbours by cosine, in time and memory that grow about linearly with the images."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Indices

Vectors = NDArray[np.float32]

_MOST_SAMPLED = 8192
_MOST_DIMENSIONS = 192
_MOST_EXACT = 16_384
_LEAF, _TREES = 2048, 4
_SCORES_AT_ONCE = 2**23


class Neighbours(NamedTuple):
    """For each image, nearest first. Where there are too few others, the distance is infinite."""

    rows: Indices
    distance: Vectors  # 1 - cosine


def scene_space(features: Vectors) -> Callable[..., Vectors]:
    """A map to unit vectors in which images of one scene lie close, fitted on `features`.

    The directions in which all images vary most say what a picture is of. They are damped, so
    that the detail which only the same scene shares decides.
    """
    # Few images cannot tell a direction that all share from one that a burst has to itself.
    floor = max(1, features.shape[1] / len(_thinned(features))) ** 2
    return _damped(features, _MOST_DIMENSIONS, floor)


def detail_space(features: Vectors) -> Callable[..., Vectors]:
    """As `scene_space`, but the faintest directions count as much as any: they tell individuals."""
    return _damped(features, 2 * _MOST_DIMENSIONS, 0.05)


def _damped(features: Vectors, dimensions: int, floor: float) -> Callable[..., Vectors]:
    """Directions whose variance is under `floor` times the mean are damped alike."""
    sample = _thinned(features).astype(np.float64)
    centre, spread = sample.mean(0), sample.std(0)
    spread += 1e-3 * spread.mean() + 1e-12
    _, sizes, axes = np.linalg.svd(_covariance((sample - centre) / spread), hermitian=True)
    damped = (axes.T / np.sqrt(sizes + floor * sizes.mean() + 1e-12))[:, :dimensions]
    matrix, centre = (damped / spread[:, None]).astype(np.float32), centre.astype(np.float32)

    def project(scenes: Vectors, rows: Indices | None = None) -> Vectors:
        rows = np.arange(len(scenes)) if rows is None else rows
        points = np.empty((len(rows), matrix.shape[1]), np.float32)
        for start in range(0, len(rows), _MOST_SAMPLED):
            some = (scenes[rows[start : start + _MOST_SAMPLED]] - centre) @ matrix
            lengths = np.linalg.norm(some, axis=1, keepdims=True).clip(1e-12)
            points[start : start + _MOST_SAMPLED] = some / lengths
        return points

    return project


def nearest(points: Vectors, count: int) -> Neighbours:
    """Each unit vector's nearest others. Exact up to 16,384 of them.

    Beyond that, each is compared with those near it in order and in a few random partitions, which
    finds close neighbours nearly always and distant ones less often.
    """
    index = np.repeat(np.arange(len(points))[:, None], count, 1)
    distance = np.full(index.shape, np.inf, np.float32)
    for cell in _cells(points):
        members = points[cell]
        for some in np.array_split(np.arange(len(cell)), 1 + len(cell) ** 2 // _SCORES_AT_ONCE):
            gaps = 1 - members[some] @ members.T
            gaps[np.arange(len(some)), some] = np.inf
            best, rows = _smallest(gaps, count), cell[some]
            found = np.hstack([index[rows], cell[best]])
            gaps = np.hstack([distance[rows], np.take_along_axis(gaps, best, 1).clip(0)])
            known = (found[:, count:, None] == found[:, None, :count]).any(2)
            gaps[:, count:][known] = np.inf
            order = gaps.argsort(1, kind="stable")[:, :count]
            index[rows] = np.take_along_axis(found, order, 1)
            distance[rows] = np.take_along_axis(gaps, order, 1)
    return Neighbours(index, distance)


def _thinned(features: Vectors) -> Vectors:
    return features[:: 1 + len(features) // _MOST_SAMPLED]


def _covariance(centred: NDArray[np.float64]) -> NDArray[np.float64]:
    return centred.T @ centred / len(centred)


def _smallest(values: Vectors, count: int) -> Indices:
    return values.argpartition(min(count, values.shape[1]) - 1, 1)[:, :count]


def _cells(points: Vectors) -> Iterator[Indices]:
    everything = np.arange(len(points))
    if len(points) <= _MOST_EXACT:
        yield everything
        return
    yield from np.array_split(everything, len(points) // _LEAF + 1)
    random = np.random.default_rng(0)
    for _ in range(_TREES):
        pending = [everything]
        while pending:
            if len(cell := pending.pop()) <= _LEAF:
                yield cell
                continue
            one, other = points[random.choice(cell, 2, replace=False)]
            parts = np.array_split(cell, 1 + len(cell) // _MOST_EXACT)
            sides = np.concatenate([points[part] @ (one - other) for part in parts])
            pending += np.array_split(cell[sides.argsort()], 2)
