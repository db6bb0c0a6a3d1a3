"""Small operations on NumPy arrays whose rows are images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Stands for log 0: it vanishes in any softmax, yet 0 times it is 0 and not NaN.
LOG_ZERO = -1e4


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def lengths(rows: Floats) -> Floats:
    """As a column, and never 0."""
    return np.asarray(np.sqrt(np.vecdot(rows, rows))[..., None].clip(1e-12))


def normalize(rows: Floats) -> Floats:
    return rows / lengths(rows)


def logsumexp(rows: Floats) -> Floats:
    peak = rows.max(1, keepdims=True)
    return np.asarray(peak[:, 0] + np.log(np.exp(rows - peak).sum(1)))


def log_softmax(rows: Floats) -> Floats:
    shifted = rows - rows.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def softmax(rows: Floats) -> Floats:
    weights: Floats = rows - rows.max(1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(1, keepdims=True)
    return weights


def log_of(values: Floats) -> Floats:
    """With no warning for a 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def descending(values: NDArray[Any]) -> Indices:
    """The positions of the largest first. Equal values keep their order."""
    return np.argsort(-values, kind="stable")


def top(rows: Floats, count: int) -> tuple[Floats, Indices]:
    """Each row's largest values, the largest first, and their columns."""
    columns = np.sort(np.argpartition(-rows, count - 1, 1)[:, :count])
    columns = np.take_along_axis(columns, descending(np.take_along_axis(rows, columns, 1)), 1)
    return np.take_along_axis(rows, columns, 1), columns


def picked(rows: Floats, columns: Indices) -> Floats:
    """One value of each row."""
    return rows[np.arange(len(rows)), columns]


def with_value(rows: Floats, columns: Indices, value: float) -> Floats:
    """A copy in which one column of each row holds `value`."""
    changed = rows.copy()
    changed[np.arange(len(rows)), columns] = value
    return changed


def sums_by(numbers: Indices, rows: Floats, count: int) -> Floats:
    """For each number below `count`, the sum of its rows."""
    from scipy.sparse import csc_array

    ones, starts = np.ones(len(rows), rows.dtype), np.arange(len(rows) + 1)
    return np.asarray(csc_array((ones, numbers, starts), (count, len(rows))) @ rows)


def components(pairs: Indices, count: int) -> Indices:
    """Number `count` things, so that those that the two rows of `pairs` tie together share one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ties = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(ties, directed=False)[1], np.int64)


def sample_per_class(labels: Indices, most: int) -> Indices:
    """About `most` rows, in order. Small classes stay whole, and the others share what is left."""
    if len(labels) <= most:
        return np.arange(len(labels))
    counts = np.bincount(labels)
    sizes = np.sort(counts)
    # If the k smallest classes stay whole, each of the rest can have this many.
    quota = max(1, int(((most - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)).max()))
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rank = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts)
    return np.sort(by_class[rank < quota])


def ranks_of(values: Floats) -> Floats:
    """Rank from 1, with ties sharing their mean. SciPy's own takes half a second to import."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[places])
