"""Answering at a wider rank, such as the genus, where no one class is likely enough."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tailwise.arrays import Floats, Indices
from tailwise.data.taxonomy.tree import Taxonomy

TAXON_FIELDS = ("taxon", "rank", "taxon_confidence")
USUAL_CONFIDENCE = 0.9
NO_TAXON = -1


class Taxa:
    """A taxonomy as arrays. Level 0 is the classes themselves, and each rank is a level above."""

    def __init__(self, taxonomy: Taxonomy, classes: Sequence[str]) -> None:
        self.ranks = [taxonomy.class_rank, *taxonomy.ranks]
        self._outside, broad = taxonomy.plain_rank, taxonomy.broad_classes
        rows = [["" if name in broad else name, *taxonomy.lineages[name]] for name in classes]
        self.names = [sorted(set(column) - {""}) for column in zip(*rows, strict=True)]
        numbers = [{name: number for number, name in enumerate(own)} for own in self.names]
        # For each class, its taxon at each level.
        self.of_class: Indices = np.array(
            [
                [own.get(name, NO_TAXON) for own, name in zip(numbers, row, strict=True)]
                for row in rows
            ]
        )
        self._broad = sorted((broad[c] + 1, n) for n, c in enumerate(classes) if c in broad)

    def probabilities(self, of_classes: Floats, answers: Indices) -> Floats:
        """Of each image's answer at each level: the sum over its taxon, or 0 if it has none."""
        shared, own = self._shared_out(of_classes, answers), self.of_class[answers]
        sums = [
            np.vecdot(shared, mine[:, None] == all_)
            for mine, all_ in zip(own.T, self.of_class.T, strict=True)
        ]
        return np.asarray(np.column_stack(sums).clip(max=1) * (own != NO_TAXON))

    def fields(self, summed: Floats, answers: Indices, least: float) -> Iterator[dict[str, Any]]:
        for row, level in enumerate(narrowest_level(summed, least).tolist()):
            if level == NO_TAXON:
                yield dict.fromkeys(TAXON_FIELDS)
            else:
                own = self.of_class[answers[row]]
                # A class outside the tree, such as `empty`, is no species.
                rank = self.ranks[level] if (own[1:] != NO_TAXON).any() else self._outside
                values = self.names[level][own[level]], rank, float(f"{summed[row, level]:.6g}")
                yield dict(zip(TAXON_FIELDS, values, strict=True))

    def _shared_out(self, probabilities: Floats, answers: Indices) -> Floats:
        """`Quercus sp.` is no rival of an oak that is the answer: the oaks share it out."""
        shared = probabilities.astype(np.float64)
        for level, broad in self._broad:
            inside = self.of_class[:, level] == self.of_class[broad, level]
            inside &= (self.of_class[:, :level] != NO_TAXON).any(1)
            rows = np.flatnonzero(inside[answers])
            own = shared[np.ix_(rows, inside)]
            shared[np.ix_(rows, inside)] = own * (1 + shared[rows, broad] / own.sum(1))[:, None]
            shared[rows, broad] = 0
        return shared


def narrowest_level(summed: Floats, least: float) -> Indices:
    sure = (summed >= least) & (summed > 0)
    return np.where(sure.any(1), sure.argmax(1), NO_TAXON)
