"""A bounded sample that loses no class."""

import numpy as np

from tailwise.sampling._base import Indices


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
