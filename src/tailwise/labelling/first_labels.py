"""The first labels of a pile: one for each kind of image in it, and a random sample."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from tailwise.arrays import Indices, Mask, slices
from tailwise.collection.collection import Collection
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.projections import SUBJECT
from tailwise.console import counted
from tailwise.labelling.clusters import Cluster, Clusters
from tailwise.labelling.picking import Bursts, Picker
from tailwise.labelling.strategies import Take

if TYPE_CHECKING:
    from tailwise.labelling.advisor import Pick

# The first labels all go to finding the classes. After them, every so many is drawn at random.
COVERING_LABELS, _DRAW_EVERY = 40, 4
_LABELS_FOR_A_CLASS = 2
_GROWTH = 1.2  # by which a pile that is being read may outgrow its clusters
_TRIED_OF_A_CLUSTER, _CHECKED_TOGETHER, _MOST_COMPARED = 8, 128, 4096


class FirstLabels:
    def __init__(
        self,
        collection: Collection,
        bursts: Bursts,
        labels: Indices,
        drawn: int,
        earlier: Clusters | None,
    ) -> None:
        """Of the images that have a label, `drawn` were drawn at random."""
        self._collection, self._bursts, self._labels = collection, bursts, labels
        self._labelled, self._drawn = int((labels >= 0).sum()), drawn
        self._classes = len(np.unique(labels[labels >= 0]))
        # While most labels still bring a new class, any other use of a label is a waste.
        self.is_exploring = self._labelled < _LABELS_FOR_A_CLASS * self._classes
        self.made = earlier if earlier and _GROWTH * earlier.size > len(labels) else None

    @property
    def clusters(self) -> Clusters:
        if not self.made:
            collection, size = self._collection, len(self._labels)
            self.made = Clusters(collection.features[SUBJECT][:size], collection.turns[:size])
        return self.made

    def unnamed(self, most: int, skip: Iterable[int]) -> Iterator[tuple[list[int], int]]:
        """Yield `most` central images, and the size, of each cluster with no label or skip yet.

        The more classes turn up, the more finely the pile is cut.
        """
        count = min(
            max(COVERING_LABELS, _LABELS_FOR_A_CLASS * self._classes), len(self._labels) // most
        )
        picker, seen = Picker(self._bursts, skip := list(skip)), self._labels != UNLABELLED
        seen[[number for number in skip if number < len(seen)]] = True
        # Its middle says what a cluster is. A label at its edge may be of something else.
        cut = self.clusters.cut(max(2, count))
        left = [(rows, size) for rows, size in cut if not seen[rows[: 1 + len(rows) // 2]].any()]
        for rows, size in self._most_telling(left, seen):
            tried = rows[: _TRIED_OF_A_CLUSTER * most].tolist()
            if shown := list(islice(filter(picker.take, tried), most)):
                yield shown, size

    def covering(self, count: int, take: Take, picked: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yield the middle image of each cluster that has no label, and why. Clusters get finer."""
        seen = self._labels != UNLABELLED
        seen[list(picked)] = True
        finest = len(self.clusters.rows)
        clusters = self._labelled - self._drawn + count - min(self.owed(count), count // 2)
        while True:
            left = [
                cluster for cluster in self.clusters.cut(clusters) if not seen[cluster[0]].any()
            ]
            for rows, size in self._most_telling(left, seen):
                if (
                    row := next(filter(take, rows[:_TRIED_OF_A_CLUSTER].tolist()), None)
                ) is not None:
                    seen[row] = True
                    yield row, f"Stands for {counted(size, 'image')} of a kind that has no label."
            if clusters >= finest:
                return
            clusters += 1 + clusters // 4

    def drawn(self, skip: Sequence[int]) -> Iterator[int]:
        """Yield the unlabelled images in their random order. A burst is no reason to pass one."""
        rows = np.setdiff1d(np.flatnonzero(self._labels == UNLABELLED), skip)
        rows = rows[self._collection.turns[rows].argsort(kind="stable")]
        for some in (rows[part] for part in slices(len(rows), _CHECKED_TOGETHER)):
            yield from some[~self._bursts.tested(some)].tolist()

    def owed(self, more: int = 0) -> int:
        """Count the draws that would be missing after so many `more` chosen labels."""
        return max(0, self._draws(self._labelled + more) - self._drawn)

    def with_draws(
        self, chosen: Iterator["Pick"], drawn: Iterator["Pick"], count: int
    ) -> list["Pick"]:
        """Mix the two, so that any first part of the result has its share of draws."""
        picks, draws = dict[int, "Pick"](), 0
        while len(picks) < count:
            # Draws that are overdue take no more than every other place.
            is_due = draws < min(self.owed(len(picks) + 1), (len(picks) + 1) // 2)
            offers = chain(drawn, chosen) if is_due else chain(chosen, drawn)
            if not (pick := next((one for one in offers if one.number not in picks), None)):
                break
            picks[pick.number], draws = pick, draws + is_due
        return [*picks.values()]

    def _most_telling(self, clusters: list[Cluster], seen: Mask) -> Iterator[Cluster]:
        rows = np.flatnonzero(seen)
        known = self._collection.features[SUBJECT][rows[:: 1 + len(rows) // _MOST_COMPARED]]
        return self.clusters.most_telling(clusters, known)

    def _draws(self, labels: int) -> int:
        return 0 if self.is_exploring else max(0, labels - COVERING_LABELS) // _DRAW_EVERY
