"""Pairs of images that may show one subject, photographed at another zoom, angle or time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tailwise.arrays import Floats, Indices, slices
from tailwise.collection.grouping.neighbours import detail_space, nearest

_CLOSEST, _BEYOND_CHANCE = 3, 1.3
_FEWEST, _CLASSMATES = 3, 64
_SAMPLED, _CROWD, _AT_ONCE = 4096, 10, 1024
_MOST_COMPARED = 2**16  # a larger class is searched in parts, to bound memory


class Pairs(NamedTuple):
    these: Indices
    those: Indices
    likeness: Floats


def recurring_subjects(blocks: Sequence[Floats], rows: Indices, labels: Indices) -> Pairs:
    """Mutual neighbours within a class that are more alike than its size would give by chance.

    The images are these `rows` of the `blocks`. The pairs number them from 0.
    """
    sample = rows[:: 1 + len(rows) // _SAMPLED]
    spaces = [detail_space(block[sample]) for block in blocks]

    def placed(some: Indices) -> Floats:
        points = [space(block, some) for space, block in zip(spaces, blocks, strict=True)]
        return np.asarray(np.hstack(points) / len(blocks) ** 0.5)

    crowd, found = placed(sample), [Pairs(rows[:0], rows[:0], np.empty(0))]
    for members in np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()):
        for part in np.array_split(members, 1 + len(members) // _MOST_COMPARED):
            if len(part) >= _FEWEST:
                these, those, likeness = _standing_out(placed(rows[part]), crowd)
                found.append(Pairs(part[these], part[those], likeness))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def _standing_out(points: Floats, crowd: Floats) -> Pairs:
    """Likeness is in standard deviations above what is usual in this class."""
    count = len(points)
    index, distance = nearest(points, min(_CLOSEST, count - 1))
    own = np.broadcast_to(np.arange(count)[:, None], index.shape)
    usual, spread = np.empty((2, count), np.float32)
    # Cosines here are about normal, but some images lie in a throng. A high quantile tells that.
    rank, classmates = 1 + min(_CROWD, len(crowd) // 4), points[:: 1 + count // _CLASSMATES]
    for some in slices(count, _AT_ONCE):
        usual[some] = np.median(points[some] @ classmates.T, 1)
        spread[some] = np.partition(points[some] @ crowd.T, -rank)[:, -rank]
    spread = spread.clip(1e-3) / max(ndtri(1 - rank / (len(crowd) + 1)), 0.5)
    likeness = (1 - distance - (usual[own] + usual[index]) / 2) / np.sqrt(
        spread[own] * spread[index]
    )
    best_by_chance = ndtri(1 - 0.5 / count)
    linked = (index[index] == own[..., None]).any(2) & (own < index)
    linked &= likeness > _BEYOND_CHANCE * best_by_chance
    return Pairs(own[linked], index[linked], likeness[linked])
