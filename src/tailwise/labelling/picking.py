"""Spending one pick on each scene.

What only seems to be one scene waits for the next round. An image is passed over for good only if
it also shows the same subject, since unrelated objects may share a background.
"""

from collections.abc import Iterable

import numpy as np

from tailwise.arrays import Floats, Indices, Mask, descending, slices
from tailwise.collection.collection import Collection
from tailwise.collection.grouping.closeness import Closeness, distance
from tailwise.collection.grouping.links import SAME_SUBJECT
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.projections import SCENE, SUBJECT

# A longer chain, or a larger group, is a site: its images may show anything.
MOST_IN_BURST = 30
# In the units of `Closeness`. Passing over an image for this round costs less than for good.
SAME_SCENE, _NEAR_A_PICK = 0.5, 0.75
_NEAR_IN_SEQUENCE = 1.5  # between neighbouring files, in a pool that is mostly bursts
_SUBJECT_IN_SEQUENCE = 2 * SAME_SUBJECT  # files that lie together need less other evidence
_PAIRS_AT_ONCE = 8192
_FILES_SEARCHED = 2048  # on each side of an image, for the rest of its burst


class Bursts:
    """The bursts among a collection's first images, and which of those are still to be offered."""

    def __init__(self, collection: Collection, labels: Indices) -> None:
        count = len(labels)
        self.points = collection.features[SCENE][:count]
        self.closeness = Closeness(collection.scenes, self.points)
        found, self.positions = collection.bursts(count)
        groups = collection.groups[:count]
        _, first, group, sizes = np.unique_all(groups)
        # Groups that the user gave are believed before the bursts that were found.
        given = (groups != 0) & (sizes[group] <= MOST_IN_BURST)
        self.numbers = np.where(given, count + first[group], _in_parts(found, self.positions))
        # Of the bursts that were found. Groups that were given leave nothing to guess.
        lengths = np.where(given, 1, np.bincount(self.numbers)[self.numbers])
        frames = np.sort(lengths[collection.given(count)[1] == UNLABELLED])
        mostly_bursts = len(frames) and frames[(len(frames) - 1) // 2] > 1
        self.usual_length = int(frames[3 * len(frames) // 4]) if mostly_bursts else 1
        decided = np.flatnonzero(labels != UNLABELLED)
        self._collection, self._given, self._sizes = collection, given, np.bincount(self.numbers)
        self._decided, self._seen = decided, self.points[decided]
        self.unspent = ~self.with_frames(decided)

    def with_frames(self, rows: Indices) -> Mask:
        """These images, and those that are surely other frames of them."""
        found = np.zeros(len(self.numbers), bool)
        found[rows], rows = True, rows[self.numbers[rows].argsort()]
        likely = np.flatnonzero(np.isin(self.numbers, self.numbers[rows]) & ~found)
        numbers, wanted = self.numbers[rows], self.numbers[likely]
        starts, counts = numbers.searchsorted(wanted), np.bincount(numbers)[wanted]
        for step in range(min(counts.max(initial=0), MOST_IN_BURST)):
            left = (counts > step) & ~found[likely]
            found[likely[left]] = self._same_subject(likely[left], rows[starts[left] + step])
        return found

    def mates(self, number: int) -> list[int]:
        nearby = slice(max(0, number - _FILES_SEARCHED), number + _FILES_SEARCHED)
        same = self.numbers == self.numbers[number]
        same[nearby] |= self.closeness(np.array([number]), self.points[nearby])[0] < SAME_SCENE
        together = np.flatnonzero(same)
        # An animal changes as it moves, so the files around it are shown whatever they hold.
        own = np.full(len(together), number)
        together = together[self._beside(together, own) | self._same_subject(together, own)]
        steps = abs(self.positions[together] - self.positions[number])
        nearest = together[steps.argsort(kind="stable")[: 2 * MOST_IN_BURST]]
        return sorted(set(nearest.tolist()) - {number}, key=self.positions.__getitem__)

    def one_of_each(self, rows: Indices, preference: Floats) -> Indices:
        """Of each burst among `rows`, the image for which `preference` is highest."""
        rows = rows[descending(preference[rows])]
        return rows[np.sort(np.unique(self.numbers[rows], return_index=True)[1])]

    def repeats(self, rows: Indices, within: float = SAME_SCENE) -> Mask:
        """Whether each may show the scene of a labelled or a test image, wherever its file lies."""
        return (self.closeness.nearest(rows, self._seen) < within) | self.tested(rows, within)

    def tested(self, rows: Indices, within: float = SAME_SCENE) -> Mask:
        return self.closeness.nearest(rows, self._collection.test_scenes) < within

    def labelled(self, rows: Indices) -> Mask:
        """Whether each surely shows what a labelled image shows."""
        closeness, places = self.closeness.find_nearest(rows, self._seen)
        near = closeness < SAME_SCENE
        near[near] = self._same_subject(rows[near], self._decided[places[near]])
        return near

    def _beside(self, these: Indices, those: Indices) -> Mask:
        """Whether they seem to be of one burst, and their files lie together too."""
        numbers = self.numbers[these]
        near = abs(self.positions[these] - self.positions[those]) < self._sizes[numbers]
        return np.asarray(near & (numbers == self.numbers[those]))

    def _same_subject(self, these: Indices, those: Indices) -> Mask:
        features, gaps = self._collection.features[SUBJECT], np.empty(len(these))
        for some in slices(len(these), _PAIRS_AT_ONCE):
            gaps[some] = distance(features[these[some]], features[those[some]])
        joined, beside = self.numbers[these] == self.numbers[those], self._beside(these, those)
        most = np.where(beside, _SUBJECT_IN_SEQUENCE, SAME_SUBJECT) * self._collection.within_class
        return np.asarray((gaps <= most) | (joined & self._given[these]))


def _in_parts(bursts: Indices, positions: Indices) -> Indices:
    """Number the bursts again, with each long one cut into parts."""
    order, places = np.lexsort((positions, bursts)), np.arange(len(bursts))
    starts = bursts[order].searchsorted(bursts[order])
    parts = np.empty_like(order)
    parts[order] = places - (places - starts) % MOST_IN_BURST
    return parts


class Picker:
    """Takes images for one queue, refusing those whose scene is labelled or already taken."""

    def __init__(self, bursts: Bursts, skip: Iterable[int]) -> None:
        self._bursts = bursts
        skipped = [n for n in skip if 0 <= n < len(bursts.numbers)]
        passed = bursts.with_frames(np.array(skipped, np.int64))
        self.rows = np.flatnonzero(bursts.unspent & ~passed)
        self._taken, self._rows_taken = bursts.points[:0], self.rows[:0]
        self._spent: set[int] = set()
        self._repeats: dict[int, tuple[bool, bool]] = {}  # of a test image; of a labelled one

    def expect(self, rows: Indices) -> None:
        """Check some likely picks together, which is far quicker than one by one."""
        if len(rows):
            found = zip(self._bursts.tested(rows), self._bursts.labelled(rows), strict=True)
            self._repeats |= zip(rows.tolist(), found, strict=True)

    def take(self, row: int) -> bool:
        bursts = self._bursts
        if (burst := int(bursts.numbers[row])) in self._spent:
            return False
        if row not in self._repeats:
            self.expect(np.array([row]))
        tested, labelled = self._repeats[row]
        if tested:
            self._spent.add(burst)
        if tested or labelled or self._is_near_a_pick(row):
            return False
        self._spent.add(burst)
        self._taken = np.concatenate([self._taken, bursts.points[row, None]])
        self._rows_taken = np.concatenate([self._rows_taken, np.array([row])])
        return True

    def _is_near_a_pick(self, row: int) -> bool:
        closeness = self._bursts.closeness(np.array([row]), self._taken)[0]
        positions = self._bursts.positions
        beside = abs(positions[self._rows_taken] - positions[row]) < self._bursts.usual_length
        return bool((closeness < np.where(beside, _NEAR_IN_SEQUENCE, _NEAR_A_PICK)).any())
