"""Bursts of any length, found as clumps that stand far apart from the rest of their class.

The frames of a long burst fill each other's neighbourhoods, and pull the centre and the whitening
of `scene_space` towards themselves. Plain distances between features suffer from neither.

A burst may be longer than 20 images, so each class is also clustered. A clump is one scene if its
spread is under half its distance to all other images, and so is a class that varies under 0.3 times
as much as the others. An image joins a burst of another label only if the backbone's output agrees.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import ClusterNode, linkage, to_tree
from scipy.spatial.distance import squareform

from tailwise.arrays import Floats, Indices, descending, sample_per_class, slices

# A scene's spread, over its distance to other images; and over the spread of the other classes.
_APART, _STILL = 0.5, 0.3
_LEAST_FRAMES = 3
_CLUSTERED, _COMPARED = 768, 2048


class _Clump(NamedTuple):
    members: Indices  # places among those of its class that were clustered
    spread: float  # the mean distance between two of them


def long_scenes(features: Callable[[Indices], Floats], labels: Indices) -> Indices:
    """A number for each image, shared within a scene. `features` gives those of some rows."""
    numbers, compared = np.arange(len(labels)), sample_per_class(labels, _COMPARED)
    others, order = features(compared), labels.argsort(kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    classes = [rows for rows in classes if len(rows) >= _LEAST_FRAMES]
    spreads = np.array([_spread(_between(features(_some(rows, 64)))) for rows in classes])
    for place, rows in enumerate(classes):
        sample = _sample(features, rows)
        usual = float(np.median(np.delete(spreads, place))) if len(classes) > 1 else 0
        scenes = _scenes(sample, others[labels[compared] != labels[rows[0]]], _STILL * usual)
        if scenes:
            found = _scene_of_each(features, rows, sample, scenes)
            for number in np.unique(found[found >= 0]):
                numbers[rows[found == number]] = rows[found == number][0]
    return numbers


def _scenes(sample: Floats, others: Floats, still: float) -> list[_Clump]:
    """`others` are images of other classes, and a spread under `still` is hardly any."""
    distances, everything = _between(sample), np.arange(len(sample))
    to_others = _between(sample, others).min(1, initial=np.inf)

    def is_alone(clump: _Clump) -> bool:
        return bool(clump.spread < _APART * np.median(to_others[clump.members]))

    def is_scene(clump: _Clump) -> bool:
        # Different leaves under one lamp form a clump too, but other classes come as near.
        gap = np.median(distances[clump.members][:, np.delete(everything, clump.members)].min(1))
        return bool(clump.spread < _APART * gap * (1 if is_alone(clump) else _APART))

    def is_large(clump: _Clump) -> bool:
        return 2 * len(clump.members) > len(sample)

    tree = to_tree(linkage(squareform(distances, checks=False), "average"))
    found = list(_branches(tree, distances, is_scene))
    # Most of a class lies apart from a stray image too, so that takes more evidence.
    several = sum(map(is_alone, found)) > 1
    if any(is_large(c) and not (c.spread < still or (several and is_alone(c))) for c in found):
        found = list(_branches(tree, distances, lambda c: not is_large(c) and is_scene(c)))
    whole = _Clump(everything, _spread(distances))
    return found or [whole] * (whole.spread < still)


def _branches(
    tree: ClusterNode, distances: Floats, wanted: Callable[[_Clump], bool]
) -> Iterator[_Clump]:
    """The largest of those that are wanted, and much tighter than where they join the rest."""
    order = np.array(tree.pre_order())
    sums = np.pad(distances[order][:, order].cumsum(0, np.float64).cumsum(1), (1, 0))
    pending = [(tree, 0, 0.0)]
    while pending:
        node, start, joined_at = pending.pop()
        if (count := node.count) < _LEAST_FRAMES:
            continue
        end, middle = start + count, start + node.left.count
        spread = (sums[end, end] - 2 * sums[start, end] + sums[start, start]) / (count**2 - count)
        # A long scene hardly changes its spread by taking in a short one.
        two = min(node.left.count, node.right.count) >= _LEAST_FRAMES
        tight = (node.dist * _APART**0.5 if two else spread) < _APART * joined_at
        if tight and wanted(clump := _Clump(order[start:end], spread)):
            yield clump
        else:
            pending += [(node.left, start, node.dist), (node.right, middle, node.dist)]


def _sample(features: Callable[[Indices], Floats], rows: Indices) -> Floats:
    """With the most unusual images, which a far longer burst would otherwise crowd out."""
    if len(rows) <= _CLUSTERED:
        return features(rows)
    usual = features(some := _some(rows, _CLUSTERED // 2))
    gaps = [_between(features(rows[part]), usual).min(1) for part in slices(len(rows), _COMPARED)]
    unusual = rows[descending(np.concatenate(gaps))[: _CLUSTERED // 2]]
    return features(np.union1d(some, unusual))


def _scene_of_each(
    features: Callable[[Indices], Floats], rows: Indices, sample: Floats, scenes: list[_Clump]
) -> Indices:
    """That of the nearest clustered image, if it is as near as frames are; or else -1."""
    numbers, reach = np.full(len(sample), -1), np.zeros(len(sample))
    for number, scene in enumerate(scenes):
        numbers[scene.members], reach[scene.members] = number, scene.spread / _APART
    if len(rows) == len(sample):
        return numbers
    found = []
    for some in slices(len(rows), _COMPARED):
        distances = _between(features(rows[some]), sample)
        nearest = distances.argmin(1)
        found.append(np.where(distances.min(1) <= reach[nearest], numbers[nearest], -1))
    return np.concatenate(found)


def _some(rows: Indices, most: int) -> Indices:
    """At random, since every nth frame of bursts can be the same frame of each."""
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, False)


def _between(these: Floats, those: Floats | None = None) -> Floats:
    centre = these.mean(0)  # so that small distances are not lost in rounding
    these, those = these - centre, (these if those is None else those) - centre
    squares = np.vecdot(these, these)[:, None] + np.vecdot(those, those) - 2 * these @ those.T
    return np.asarray(np.sqrt(squares.clip(0)))


def _spread(distances: Floats) -> float:
    return float((distances.sum() - distances.trace()) / (len(distances) ** 2 - len(distances)))
