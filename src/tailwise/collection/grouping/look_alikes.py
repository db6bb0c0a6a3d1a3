"""Images that may show one subject, though nothing proves it. They stay on one side of a split.

A wrong link here costs a little of the score, and a missed one flatters it. So these rules are
generous, and no label or pick depends on them.

Look-alikes are consecutive files of a class that are more alike than 95% of distant ones, where the
order is informative. They are also two images that are among each other's three nearest classmates,
once the features are fully whitened, and 1.3 times as far above their class's usual likeness as the
nearest of that many strangers would be. These guesses never join given groups, and leave a class at
least two units. The score beside the cautious one adds what a classifier of class means gains when
they are parted. The constants were set on the benchmarks' training images.
"""

from collections import Counter

import numpy as np

from tailwise.arrays import Floats, Indices, Mask, slices
from tailwise.collection.grouping.links import Links
from tailwise.collection.grouping.recurring import Pairs
from tailwise.data.split import FOLDS

_DISTANT_FILE = 0.95  # a quantile of the likeness of files that are far apart in their class
_AT_ONCE = 1024


class LookAlikes:
    """Joins units, the most alike first. Every class keeps two, so that it can be scored."""

    def __init__(self, views: list[Floats], links: Links, units: Indices, grouped: Mask) -> None:
        """`views` are unit vectors of the images of `links`. Given groups are not joined."""
        self._views, self._links, self._labels = views, links, links.labels
        self.units, self._grouped = units, grouped

    def join_visits(self) -> None:
        """Files that follow each other, and are more alike than those half a class apart."""
        labels, rows = self._labels, np.arange(len(self._labels))
        sizes, starts = np.bincount(labels)[labels], labels.searchsorted(labels)
        following = (starts + (rows - starts + 1) % sizes).astype(np.int64)
        distant = (starts + (rows - starts + sizes // 2) % sizes).astype(np.int64)
        near, far = self._likeness(following), self._likeness(distant)
        judged = (following > rows) & (distant != following)
        if (apart := judged & (self.units != self.units[distant])).any():
            usual = np.quantile(far[apart], _DISTANT_FILE)
            ordered = self._links.common(1.0 * (near > usual) - (far > usual), judged)
            # Where files come in visits, one that is alone most likely belongs to a neighbour's.
            near = np.where(following > rows, near, -np.inf)
            alone = np.bincount(self.units)[self.units] == 1
            missed = alone & (near > np.roll(near, 1)) | alone[following] & (near > near[following])
            linked = ordered & (near > np.where(missed, np.median(far[apart]), usual))
            self._join(rows[linked], following[linked], near[linked], share=1 - 1 / FOLDS)

    def join_subjects(self, pairs: Pairs) -> None:
        """Links may chain through most of a class. No fold is to lose more than its share."""
        self._join(*pairs, share=1 / FOLDS)

    def _likeness(self, others: Indices) -> Floats:
        """Of each image with one other."""
        likeness = np.zeros(len(others), np.float32)
        for view in self._views:
            for some in slices(len(others), _AT_ONCE):
                likeness[some] += np.vecdot(view[some], view[others[some]])
        return likeness

    def _join(self, these: Indices, those: Indices, likeness: Floats, share: float) -> None:
        """No unit grows beyond `share` of the class, unless it is a pair and under half of it."""
        counts = np.bincount(self._labels)
        most = np.maximum(share * counts, 2 * (counts > 4))[self._labels]
        sizes, parent = np.bincount(self.units).tolist(), list(range(self.units.max() + 1))
        classes: list[set[int]] = [set() for _ in parent]
        for unit, label in zip(self.units.tolist(), self._labels.tolist(), strict=True):
            classes[unit].add(label)
        left = Counter(label for some in classes for label in some)

        def root(unit: int) -> int:
            while parent[unit] != unit:
                parent[unit] = parent[parent[unit]]
                unit = parent[unit]
            return unit

        order = (-likeness).argsort(kind="stable")
        order = order[~(self._grouped[these] & self._grouped[those])[order]]
        for this, that in zip(these[order].tolist(), those[order].tolist(), strict=True):
            one, other = root(int(self.units[this])), root(int(self.units[that]))
            shared, size = classes[one] & classes[other], sizes[one] + sizes[other]
            if one != other and size <= most[this] and all(left[label] > 2 for label in shared):
                parent[other], sizes[one] = one, size
                classes[one] |= classes[other]
                left.subtract(shared)
        self.units = np.array([root(unit) for unit in self.units.tolist()], np.int64)
