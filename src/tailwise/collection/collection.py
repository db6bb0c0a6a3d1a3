"""A run's images and a pool's, numbered, with their features. Large ones stay on disk."""

import json
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, Indices
from tailwise.collection.features.store import new_matrix
from tailwise.collection.grouping.closeness import Scenes, distance_within_classes
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.labels.decisions import Decision

LEFT_OUT = UNLABELLED - 1
# With wider features, a large pool would take too long to refresh.
_MOST_WIDTH, _NARROWED = 512, 384
_MOST_TEXT_IN_MEMORY = 2**22


class Picture(NamedTuple):
    path: str
    digest: str = ""
    group: str = ""
    label: str = ""


@dataclass(frozen=True)
class Columns:
    """Which of an encoder's columns tell classes apart, and which tell scenes apart."""

    subject: slice
    scene: slice


class Gallery:
    """One thread may add images while others read. An image keeps its number."""

    def __init__(
        self,
        classes: Sequence[str],
        sample: Floats,
        names: Sequence[str],
        columns: Columns,
        room: int,
    ) -> None:
        """`sample` and `names` are some images' features and classes. `room` is for all images."""
        self.classes, self.known = list(classes), 0
        self.added: list[int] = []  # those of the run's images that its labels file brought
        self.expected = self.seen = self.unreadable = 0
        self._numbers = {name: number for number, name in enumerate(classes)}
        self._columns, self._count = columns, 0
        self._axes = main_axes(sample[:, columns.subject])
        self.features = new_matrix(room, self.narrowed(sample[:1]).shape[1])
        labels = np.array([self._numbers[name] for name in names])
        self.scenes = Scenes(sample[:, columns.scene], labels, room)
        self.within_class = distance_within_classes(self.narrowed(sample), labels)
        self.test_scenes = self.scenes.points[:0]
        self._labels = np.empty(room, np.int64)
        self._keys = np.empty((3, room), np.int64)  # of each path, digest and group
        self._ends = np.zeros(room + 1, np.int64)
        self._text = tempfile.SpooledTemporaryFile(_MOST_TEXT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._text.close)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def narrowed(self, features: Floats) -> Floats:
        subject = features[:, self._columns.subject]
        return subject if self._axes is None else subject @ self._axes

    def scene_of(self, features: Floats) -> Floats:
        return self.scenes.place(features[:, self._columns.scene])

    def add(self, pictures: Sequence[Picture], features: Floats) -> None:
        """Labelled images come before all others."""
        if not pictures:
            return
        rows = slice(self._count, self._count + len(pictures))
        self.features[rows] = self.narrowed(features)
        self._labels[rows] = [self._numbers[p.label] if p.label else UNLABELLED for p in pictures]
        self._keys[:, rows] = np.array([[hash(text) for text in p[:3]] for p in pictures]).T
        lines = [json.dumps(picture).encode() for picture in pictures]
        with self._lock:
            self._text.seek(start := int(self._ends[rows.start]))
            self._text.write(b"".join(lines))
            self._ends[1:][rows] = start + np.cumsum([len(line) for line in lines])
        self.scenes.add(rows, features[:, self._columns.scene])
        self.known += sum(bool(picture.label) for picture in pictures)
        self._count = rows.stop

    def picture(self, number: int) -> Picture:
        if not 0 <= number < self._count:
            raise IndexError(number)
        start, end = self._ends[number : number + 2].tolist()
        with self._lock:
            self._text.seek(start)
            return Picture(*json.loads(self._text.read(end - start)))

    def decision(self, number: int, label: str | None, why: str = "") -> Decision:
        picture = self.picture(number)
        return Decision(picture.path, label, picture.digest, picture.group, why)

    def labels(self, count: int) -> Indices:
        """The run's class numbers for the first `count` images."""
        return self._labels[:count].copy()

    def groups(self, count: int) -> Indices:
        """A number for each image's group; 0 for none."""
        return self._keys[2, :count]

    def subjects(self, decisions: Sequence[Decision], count: int) -> list[int]:
        """The image that each decision is about, by its path or else by its content; or -1."""
        paths, digests = self._keys[:2, :count]
        by_path = _places(paths, [hash(decision.path) for decision in decisions])
        by_digest = _places(digests, [hash(decision.digest) for decision in decisions])
        return [
            named if named >= 0 and hash(decision.digest) in (0, digests[named]) else copy
            for decision, named, copy in zip(decisions, by_path, by_digest, strict=True)
        ]


def _places(keys: NDArray[np.int64], wanted: list[int]) -> list[int]:
    """The first place of each wanted key, or -1. Empty text has the key 0, and matches nothing."""
    found = np.flatnonzero(np.isin(keys, np.array(wanted, np.int64)) & (keys != 0))[::-1]
    places = dict(zip(keys[found].tolist(), found.tolist(), strict=True))
    return [places.get(key, -1) for key in wanted]


def main_axes(sample: Floats) -> Floats | None:
    """The directions in which the sample varies most, made up to their number by random ones."""
    if sample.shape[1] <= _MOST_WIDTH:
        return None
    centred = sample - sample.mean(0)
    probes = np.random.default_rng(0).standard_normal((sample.shape[1], _NARROWED), np.float32)
    spanned = centred.T @ (centred @ probes)
    return np.linalg.qr(spanned + 1e-4 * (float(spanned.std()) or 1) * probes).Q
