"""Spending one pick on each scene."""

from collections.abc import Iterable

import torch
from torch import Tensor

from tailwise.labelling.gallery import UNLABELLED, Gallery
from tailwise.labelling.scenes import MOST_IN_BURST, Closeness

# In the units of `Closeness`. Passing over an image for this round costs less than for good.
SAME_SCENE, _NEAR_A_PICK = 0.5, 0.75
_NEAR_IN_SEQUENCE = 1.5  # between neighbouring files, in a pool that is mostly bursts
_FILES_SEARCHED = 2048  # on each side of an image, for the rest of its burst


class Bursts:
    """The bursts among a gallery's first images, and which of those are still to be offered."""

    def __init__(self, gallery: Gallery, labels: Tensor) -> None:
        count = len(labels)
        self.points = gallery.scenes.points[:count]
        self.closeness = Closeness(gallery.scenes, count)
        groups = gallery.groups(count)
        _, group, sizes = groups.unique(return_inverse=True, return_counts=True)
        first = torch.full((len(sizes),), count).scatter_reduce(
            0, group, torch.arange(count), "amin"
        )
        # Groups that the user gave are believed before the bursts that were found.
        given = (groups != 0) & (sizes[group] <= MOST_IN_BURST)
        self.numbers = (count + first[group]).where(given, gallery.scenes.bursts(count))
        # Of the bursts that were found. Groups that were given leave nothing to guess.
        lengths = self.numbers.bincount()[self.numbers].where(~given, 1)[gallery.known :].float()
        mostly_bursts = len(lengths) and lengths.median() > 1
        self.usual_length = (
            int(lengths.sort().values[3 * len(lengths) // 4]) if mostly_bursts else 1
        )
        decided = (labels != UNLABELLED).nonzero()[:, 0]
        self.unspent = ~torch.isin(self.numbers, self.numbers[decided])
        self._seen = torch.cat([self.points[decided], gallery.test_scenes])

    def mates(self, number: int) -> list[int]:
        nearby = slice(max(0, number - _FILES_SEARCHED), number + _FILES_SEARCHED)
        same = self.numbers == self.numbers[number]
        same[nearby] |= self.closeness(torch.tensor([number]), self.points[nearby])[0] < SAME_SCENE
        together = same.nonzero()[:, 0]
        nearest = together[(together - number).abs().argsort(stable=True)[: 2 * MOST_IN_BURST]]
        return sorted(set(nearest.tolist()) - {number})

    def one_of_each(self, rows: Tensor, preference: Tensor) -> Tensor:
        """Of each burst among `rows`, the image for which `preference` is highest."""
        rows = rows[preference[rows].argsort(descending=True, stable=True)]
        _, burst = self.numbers[rows].unique(return_inverse=True)
        places = torch.arange(len(rows))
        return rows[
            places.scatter_reduce(0, burst, places, "amin", include_self=False)[burst] == places
        ]

    def repeats(self, rows: Tensor, within: float = SAME_SCENE) -> Tensor:
        """Whether each shows the scene of a labelled or a test image, wherever its file lies."""
        return self.closeness.nearest(rows, self._seen) < within


class Picker:
    """Takes images for one queue, refusing those whose scene is labelled or already taken."""

    def __init__(self, bursts: Bursts, skip: Iterable[int]) -> None:
        self._bursts = bursts
        skipped = torch.tensor([n for n in skip if 0 <= n < len(bursts.numbers)], dtype=torch.long)
        passed = torch.isin(bursts.numbers, bursts.numbers[skipped])
        self.rows = (bursts.unspent & ~passed).nonzero()[:, 0]
        self._taken, self._rows_taken = bursts.points[:0], self.rows[:0]
        self._spent: set[int] = set()
        self._repeats: dict[int, bool] = {}

    def expect(self, rows: Tensor) -> None:
        """Check some likely picks together, which is far quicker than one by one."""
        if len(rows):
            self._repeats |= zip(rows.tolist(), self._bursts.repeats(rows).tolist(), strict=True)

    def take(self, row: int) -> bool:
        bursts = self._bursts
        if (burst := int(bursts.numbers[row])) in self._spent:
            return False
        if row not in self._repeats:
            self.expect(torch.tensor([row]))
        if self._repeats[row]:
            self._spent.add(burst)
            return False
        if self._is_near_a_pick(row):
            return False
        self._spent.add(burst)
        self._taken = torch.cat([self._taken, bursts.points[row, None]])
        self._rows_taken = torch.cat([self._rows_taken, torch.tensor([row])])
        return True

    def _is_near_a_pick(self, row: int) -> bool:
        closeness = self._bursts.closeness(torch.tensor([row]), self._taken)[0]
        beside = (self._rows_taken - row).abs() < self._bursts.usual_length
        return bool((closeness < torch.where(beside, _NEAR_IN_SEQUENCE, _NEAR_A_PICK)).any())
