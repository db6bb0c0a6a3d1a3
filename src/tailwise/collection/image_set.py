"""Images with their labels, units and features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, Indices, Mask, sample_per_class, slices
from tailwise.collection.features.store import Features, new_matrix
from tailwise.data.manifest import Entry
from tailwise.data.split import unit_numbers

UNLABELLED = -1
ROWS_AT_ONCE = 2048
# Means and covariances gain nothing from more rows than this.
_MOST_SAMPLED = 2**16


class Guesses(NamedTuple):
    """Unlabelled images under their likely classes. One image may be there under several."""

    images: "ImageSet"
    weights: Floats  # where a real label has 1


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Some rows of a matrix, which may be mapped from disk. A subset shares it."""

    entries: NDArray[Any]  # of Entry: each image's row of the manifest
    labels: Indices  # places in `classes`, or UNLABELLED
    classes: Sequence[str]
    matrix: Features
    rows: Indices
    widths: tuple[int, ...]  # of the blocks of columns, as an encoder gives them
    guesses: Guesses | None = None
    computed: int = 0  # the rows of `matrix` that the store did not have
    boxes: Features | None = None  # each image's `Encoded.box`, if its subject was sought

    @classmethod
    def of(cls, entries: Sequence[Entry], classes: Sequence[str] | None = None) -> "ImageSet":
        """With no features yet. By default, the classes are those of the training images."""
        classes = classes or sorted({entry.label for entry in entries if entry.split == "train"})
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([numbers.get(entry.label, UNLABELLED) for entry in entries], np.int64)
        listed, nothing = np.fromiter(entries, object), np.empty((len(entries), 0), np.float32)
        return cls(listed, labels, classes, nothing, np.arange(len(entries)), ())

    @classmethod
    def of_arrays(cls, features: Features, labels: Indices, classes: int) -> "ImageSet":
        """Images that are known only by their features."""
        nameless = np.broadcast_to(np.array(Entry("", "")), len(labels))
        names, rows = [str(number) for number in range(classes)], np.arange(len(labels))
        return cls(nameless, labels, names, features, rows, features.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Indices | Mask | slice) -> "ImageSet":
        some = self.entries[chosen], self.labels[chosen], self.rows[chosen]
        boxes = None if self.boxes is None else self.boxes[chosen]
        return replace(self, entries=some[0], labels=some[1], rows=some[2], boxes=boxes)

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def counts(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.classes))

    @property
    def units(self) -> Indices:
        """Equal for images that are no independent evidence: a group, a burst, or copies."""
        return unit_numbers(self.entries)

    @property
    def folds(self) -> Indices:
        """The fold that scores each image, or -1 if it always trains."""
        return np.array([-1 if e.fold is None else e.fold for e in self.entries], np.int64)

    @property
    def scenes(self) -> Features:
        """The columns of `matrix` that tell one scene from another."""
        return self.matrix[:, self.width - self.widths[-1] : self.width]

    def features(self) -> Features:
        return self.matrix[self.rows]

    def batches(self) -> Iterator[Features]:
        return (self.matrix[self.rows[some]] for some in slices(len(self), ROWS_AT_ONCE))

    def split(self, *names: str) -> "ImageSet":
        return self[np.array([entry.split in names for entry in self.entries], bool)]

    def sample(self, most: int = _MOST_SAMPLED) -> "ImageSet":
        """All, or with the largest classes thinned."""
        return self[sample_per_class(self.labels, most)]

    def narrowed(self, width: int) -> "ImageSet":
        """The first blocks of columns, which come to `width`."""
        blocks = sum(end <= width for end in accumulate(self.widths))
        return replace(self, matrix=self.matrix[:, :width], widths=self.widths[:blocks])

    def beside(self, other: "ImageSet") -> "ImageSet":
        """Return these images with their own columns and then those of `other`, in a new matrix."""
        matrix = new_matrix(len(self), self.width + other.width)
        for some in slices(len(self), ROWS_AT_ONCE):
            matrix[some] = np.hstack([x.matrix[x.rows[some], : x.width] for x in (self, other)])
        widths = (*self.widths, *other.widths)
        return replace(self, matrix=matrix, rows=np.arange(len(self)), widths=widths)

    def joined(self, other: "ImageSet") -> "ImageSet":
        """These images and then the others, in a new matrix."""
        matrix, done = new_matrix(len(self) + len(other), self.width), 0
        for images in (self, other):
            for batch in images.batches():
                matrix[done : (done := done + len(batch))] = batch[:, : self.width]
        entries = np.concatenate([self.entries, other.entries])
        labels = np.concatenate([self.labels, other.labels])
        return ImageSet(entries, labels, self.classes, matrix, np.arange(done), self.widths)
