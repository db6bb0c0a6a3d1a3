"""Reads a run's images and a pool's from their files into a collection."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from tailwise import console
from tailwise.arrays import Floats, slices
from tailwise.collection.collection import Collection, Sample
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import Chunk, extract
from tailwise.collection.image_set import ImageSet
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.projections import View
from tailwise.config import DataOptions, Options
from tailwise.data.audit.scan import scan
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.inputs import Inputs
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identities
from tailwise.data.paths.locations import clip_of
from tailwise.errors import TailwiseError

_SAMPLED = 4096
_FIRST_READ = 256  # of a pool, spread over all of it, so that the first screen shows the whole
_FEW_AT_ONCE, _AT_ONCE = 32, 256
_GROWTH = 1.25  # by which the collection grows before its bursts are sought again

_Job = tuple[str, tuple[Entry, int]]  # a path, and its image with its place among all


def unlabelled_of(options: Options) -> Inputs:
    """Options that name DATA's own columns, root or boxes do not apply to the pool."""
    pool, shared = [Path(options.unlabelled)], DataOptions(encoding=options.encoding)
    for grouping in (
        {"group_pattern": options.group_pattern},
        {"group_column": options.group_column},
    ):
        if any(grouping.values()):
            with suppress(TailwiseError):  # the pool need not be grouped as DATA is
                return Inputs(pool, replace(shared, **grouping))  # type: ignore[arg-type]
    return Inputs(pool, shared)


def not_in_place(images: Sequence[Entry | Decision]) -> set[str]:
    """The paths that no longer hold their picture."""
    now = identities([image.path for image in images])
    return {i.path for i in images if i.path not in now or i.digest not in ("", now[i.path].digest)}


class PoolReader:
    """Streams a pool into a collection, less the run's own images and those of its test groups.

    Call `start`, and then `read`. The collection can be used while that goes on.
    """

    def __init__(
        self, encoder: Encoder, pool: Inputs | None, entries: Sequence[Entry] = (), stride: int = 1
    ) -> None:
        """`entries` are the run's. With a `stride`, only every so many of the pool are read."""
        self.encoder, self._pool, self._stride = encoder, pool, stride
        self.total = -(-len(pool) // stride) if pool else 0
        self.seen = self.unreadable = self.new = 0
        self.first_failure, self._own = "", list[str]()
        self._step = 1 + self.total // (_FIRST_READ + 1)
        self._contents = {content for e in entries for content in (e.digest, e.pixel_digest)} - {""}
        self._added: set[int] = set()  # hashes of the files, so that copies are offered once
        self._test_paths = {entry.path for entry in entries if entry.split == "test"}
        trained = {entry.group for entry in entries if entry.split != "test"}
        self._test_groups = {entry.group for entry in entries} - trained - {""}

    def start(
        self,
        images: ImageSet | None,
        subject_width: int,
        history: LabelsFile | None = None,
        views: Mapping[str, View] = {},
    ) -> None:
        """Make the collection, with the run's `images` and those that only `history` names.

        With a `history`, the images that it added to the run have no label but from it.
        """
        decisions = history.read() if history else []
        known = images.split("train", "val") if images else ImageSet.of([])
        some = known[:: 1 + len(known) // _SAMPLED]
        features, labels = (some.features(), some.labels) if images else (self._sample(), None)
        sample = Sample(features, labels, subject_width, self.encoder.widths[-1])
        room = len(known) + len(decisions) + self.total
        self.collection = collection = Collection(sample, room, history, views)
        for part in (known[rows] for rows in slices(len(known), _AT_ONCE)):
            entries = [
                replace(e, label="") if history and e.origin == "added" else e for e in part.entries
            ]
            collection.add(entries, part.features(), len(self._own) + np.arange(len(part)))
            self._own += [entry.path for entry in entries]
        if images and (tests := images.split("test")):
            collection.test_scenes = np.concatenate(
                [*map(collection.scenes.place, tests.batches())]
            )
        self._add_from_elsewhere(collection.under(decisions).unplaced)

    def read(
        self,
        advance: Callable[[int], None] = lambda _: None,
        stop: Callable[[], bool] = lambda: False,
    ) -> None:
        def add_all(jobs: Iterable[_Job], size: int) -> Iterator[None]:
            for chunk in extract(self.encoder, jobs, advance, size):
                self.new += self._add(chunk)
                self.seen += len(chunk.items)
                for (entry, _), failure in zip(chunk.items, chunk.failures, strict=True):
                    self.unreadable += bool(failure)
                    self.first_failure = self.first_failure or (
                        failure and f"{entry.path}: {failure}"
                    )
                if stop():
                    return
                yield

        list(add_all(islice(self._jobs(), 0, None, self._step), _FEW_AT_ONCE))
        listed = (Shot(location, cells) for location, cells in self._listed())
        shots = chain(map(Shot, self._own), listed)
        captures, grouped = CaptureIndex.of(takewhile(lambda _: not stop(), shots)), 0
        rest = (job for number, job in enumerate(self._jobs()) if number % self._step)
        for _ in add_all(rest, _AT_ONCE) if not stop() else ():
            if len(self.collection) > _GROWTH * grouped:
                self.collection.regroup(captures)
                grouped = len(self.collection)
        if not stop():
            if len(self.collection) > grouped:
                self.collection.regroup(captures)
            self.total = self.seen
        self._added.clear()

    def warn_of_failures(self) -> None:
        if self.unreadable:
            console.warn(
                f"Skipped {console.counted(self.unreadable, 'file')} of the pool that "
                f"could not be read, starting with {self.first_failure}."
            )

    def _sample(self) -> Floats:
        chunks = list(extract(self.encoder, islice(self._jobs(), 0, None, self._step)))
        if len(features := np.concatenate([chunk.features for chunk in chunks])) < 2:
            pairs = (zip(chunk.items, chunk.failures, strict=True) for chunk in chunks)
            cause = next((f" ({e.path}: {why})" for (e, _), why in chain(*pairs) if why), "")
            raise TailwiseError(f"Fewer than two images can be read{cause}. Give more images.")
        return features

    def _add_from_elsewhere(self, decisions: Sequence[Decision]) -> None:
        """Add the images that they name, unless the pool will bring them."""
        wanted = {decision.path: decision for decision in decisions}
        for path in chain(not_in_place(decisions), (path for path, _ in self._jobs())):
            if not wanted:
                return
            wanted.pop(path, None)
        places = enumerate(wanted.values(), len(self._own))
        jobs = [(d.path, (Entry(d.path, "", d.group), place)) for place, d in places]
        self._own += wanted
        for chunk in extract(self.encoder, jobs):
            self._add(chunk)

    def _add(self, chunk: Chunk[tuple[Entry, int]]) -> int:
        """Return how many were new."""
        read = [item for item, bad in zip(chunk.items, chunk.failures, strict=True) if not bad]
        scan([entry for entry, _ in read], decoded_later=True, quiet=True)
        rows = [row for row, (entry, _) in enumerate(read) if self._is_new(entry)]
        places = np.array([read[row][1] for row in rows], np.int64)
        self.collection.add([read[row][0] for row in rows], chunk.features[rows], places)
        return len(rows)

    def _is_new(self, entry: Entry) -> bool:
        tested = entry.path in self._test_paths or entry.group in self._test_groups
        known = not self._contents.isdisjoint((entry.digest, entry.pixel_digest))
        if tested or known or entry.reason or hash(entry.digest) in self._added:
            return False
        self._added.add(hash(entry.digest))
        return True

    def _listed(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if self._pool:  # a folder may have grown since it was counted
            yield from islice(self._pool.jobs(()), 0, len(self._pool), self._stride)

    def _jobs(self) -> Iterator[_Job]:
        for place, (location, cells) in enumerate(self._listed(), len(self._own)):
            assert self._pool
            path = os.path.abspath(location) if location else ""
            group = self._pool.group_of(location, cells) or clip_of(cells["path"].strip())
            yield path, (Entry(path, "", group), place)
