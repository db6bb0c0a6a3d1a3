"""Images with their features, their bursts and the history of their labels. It needs no run."""

import json
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Indices
from tailwise.collection.features.store import new_matrix
from tailwise.collection.grouping.closeness import SceneSpace, usual_distance
from tailwise.collection.grouping.finder import BurstFinder
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.fair_sample import turn_of
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.matcher import Files, Identified, Matcher, keys_of
from tailwise.collection.projections import SCENE, SUBJECT, View, subject_view
from tailwise.data.capture.index import CaptureIndex
from tailwise.data.manifest import Entry

LEFT_OUT = UNLABELLED - 1
_MOST_TEXT_IN_MEMORY = 2**22


class Sample(NamedTuple):
    """Some of the images, by which the views are fitted."""

    features: Floats
    labels: Indices | None  # None if nothing is labelled yet
    subject_width: int  # the first columns tell classes apart
    scene_width: int  # and the last ones tell scenes apart


class Labels(NamedTuple):
    """What the labels file makes of a collection, at one moment."""

    revision: object
    size: int
    decided: dict[int, Decision]  # by the images' numbers, oldest first
    unplaced: list[Decision]  # about images that the collection lacks
    renamed: Mapping[str, str]  # the present name of each of DATA's classes that has a new one


class Collection:
    """One thread may add images while others read. An image keeps its number.

    Paths and large matrices stay on disk, so an image takes little memory.
    """

    def __init__(
        self,
        sample: Sample,
        room: int,
        history: LabelsFile | None = None,
        views: Mapping[str, View] = {},
    ) -> None:
        """`room` is for all images. `views` are wanted beside those of subjects and scenes."""
        self.history, self.scenes = history, SceneSpace(*sample[:2], sample.scene_width, room)
        subject = subject_view(sample.features, sample.subject_width)
        self.views = {SUBJECT: subject, SCENE: self.scenes.place, **views}
        self.features = {
            name: new_matrix(room, view(sample.features[:1]).shape[1])
            for name, view in self.views.items()
        }
        self.within_class = usual_distance(subject(sample.features), sample.labels)
        self.test_scenes = self.features[SCENE][:0]  # of images that must never be offered
        self.groups, self.turns, self._given, self._places = np.empty((4, room), np.int64)
        self._keys, self._spans = np.empty((3, room), np.int64), np.empty((room, 2), np.int64)
        self._text = tempfile.SpooledTemporaryFile(_MOST_TEXT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._text.close)
        self._finder, self._bursts = BurstFinder(sample.scene_width, room), np.empty((2, 0), int)
        self._classes: dict[str, int] = {}
        self._files, self._lock, self._count, self._edits = Files(), threading.RLock(), 0, 0
        self._matcher = (0, 0), Matcher(self._keys[:, :0])
        self._labels = Labels(None, 0, {}, [], {})

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Entry:
        """The image, with the label that DATA gives it, if any."""
        if not 0 <= number < self._count:
            raise IndexError(number)
        with self._lock:
            start, length = self._spans[number].tolist()
            self._text.seek(start)
            path, label, group, digest = json.loads(self._text.read(length))
        return Entry(path, label, group, digest=digest)

    def add(self, entries: Sequence[Entry], features: Floats, places: Indices) -> None:
        """`places` are theirs in the `CaptureIndex` that `regroup` will be given."""
        rows = np.arange(self._count, self._count + len(entries))
        for name, view in self.views.items():
            self.features[name][rows] = view(features)
        self.scenes.add(rows, features)
        self._finder.add(places, features)
        self._places[rows] = places
        self._describe(rows, entries)
        self._count += len(entries)

    def follow(self, entries: Sequence[Entry]) -> None:
        """Take the paths and labels of DATA's images as they are now."""
        with self._lock:
            matches = self.matcher().find(entries)
            pairs = sorted(zip(matches, entries, strict=True), key=lambda pair: pair[0].by_path)
            now = {number: entry for match, entry in pairs for number in match.numbers}
            given = self._given[: self._count]
            given[given >= 0] = LEFT_OUT  # unless DATA still has them
            self._describe(np.array([*now], np.int64), [*now.values()])
            self._edits += 1

    def regroup(self, captures: CaptureIndex) -> None:
        """Find the bursts among the images that have been added. Call it in the adding thread."""
        found, places = self._finder.find(captures), self._places[: self._count]
        turns = np.arange(len(found.places))
        self._bursts = np.stack(
            [found.by_place(n, len(captures))[places] for n in (found.bursts, turns)]
        )
        self._edits += 1

    def bursts(self, count: int) -> tuple[Indices, Indices]:
        """Return each image's burst, and its position in the order of shooting.

        An image that came after the last `regroup` is by itself, and far from any other.
        """
        known = self._bursts[:, :count]
        alone = known.max(initial=0) + 1 + np.arange(count - known.shape[1])
        return np.append(known[0], alone), np.append(known[1], alone * 64)

    def given(self, count: int) -> tuple[list[str], Indices]:
        """Return DATA's classes, and each image's place among them, if it has one."""
        with self._lock:
            return [*self._classes], self._given[:count].copy()

    def labels(self) -> Labels:
        """Lay the labels file over the images. This is quick unless another program changed it."""
        with self._lock:
            history, size = self.history, self._count
            revision = history.revision() if history else None, self._edits
            if self._labels[:2] != (revision, size):
                decisions, renamed = (history.read(), history.renamed()) if history else ([], {})
                self._labels = self.under(decisions)._replace(revision=revision, renamed=renamed)
            return self._labels

    def under(self, decisions: Sequence[Decision]) -> Labels:
        size = self._count
        pairs = list(zip(self.matcher().subjects(decisions), decisions, strict=True))
        decided = {n: one for match, one in pairs for n in match.numbers if n < size}
        return Labels(None, size, decided, [one for match, one in pairs if not match.numbers], {})

    def find(self, wanted: Sequence[Identified]) -> list[int]:
        """Return the number of each picture, or -1."""
        return [match.numbers[0] if match.numbers else -1 for match in self.matcher().find(wanted)]

    def decision(self, number: int, label: str | None, why: str = "") -> Decision:
        entry = self[number]
        return Decision(entry.path, label, entry.digest, entry.group, why)

    def matcher(self) -> Matcher:
        with self._lock:
            if self._matcher[0] != (now := (self._count, self._edits)):
                self._matcher = now, Matcher(self._keys[:, : now[0]].copy(), self._files)
            return self._matcher[1]

    def _describe(self, rows: Indices, entries: Sequence[Entry]) -> None:
        lines = [json.dumps([e.path, e.label, e.group, e.digest]).encode() for e in entries]
        lengths, classes = np.array([*map(len, lines)], np.int64), self._classes
        with self._lock:
            starts = self._text.seek(0, 2) + lengths.cumsum() - lengths
            self._text.write(b"".join(lines))
            self._spans[rows], self._keys[:, rows] = (
                np.stack([starts, lengths], 1),
                keys_of(entries),
            )
            self.groups[rows] = [hash(entry.group) for entry in entries]  # 0 for none
            self.turns[rows] = [turn_of(entry.digest) for entry in entries]
            self._given[rows] = [
                classes.setdefault(e.label, len(classes)) if e.label else UNLABELLED
                for e in entries
            ]
