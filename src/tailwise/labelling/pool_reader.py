"""A run's images and a pool's, from files into a gallery."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np

from tailwise import console
from tailwise.arrays import slices
from tailwise.collection.collection import Columns, Gallery, Picture
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import embed, extract
from tailwise.collection.features.store import Features
from tailwise.collection.image_set import ImageSet
from tailwise.collection.labels.amending import unamended
from tailwise.collection.labels.decisions import Decision
from tailwise.config import DataOptions, Options
from tailwise.data.inputs import Inputs
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identities
from tailwise.data.paths.locations import clip_of
from tailwise.errors import TailwiseError
from tailwise.prediction.encoders import encoder_of
from tailwise.prediction.whole_frames import check_boxes
from tailwise.runs.run import Run

_SAMPLED = 4096
_AT_ONCE = 512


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


def open_gallery(
    run: Run, pool: Inputs | None, device: str = "auto", decisions: Sequence[Decision] | None = None
) -> tuple[Gallery, "PoolReader"]:
    """The run's images, and a function that adds the pool's while the gallery is in use.

    With `decisions`, which may yet be taken back, the run's images have the labels that DATA gives
    them, and the images that the decisions name are there too, wherever they lie.
    """
    model, entries = run.model(), [replace(entry) for entry in run.entries]
    if decisions is not None:
        moved = not_in_place([entry for entry in entries if entry.origin == "added"])
        entries = [unamended(entry) for entry in entries if entry.path not in moved]
    if pool:
        check_boxes(model, pool.has_boxes, pool.options)
    encoder = encoder_of(model.network, None, device)
    images = embed(encoder, [entry for entry in entries if not entry.reason])
    if len(images.classes) < 2:
        raise TailwiseError(
            f"The images that {run.path} was trained on have moved or changed. Put them back, or "
            "train again from where they are now."
        )
    size, more = len(pool) if pool else 0, len(decisions or ())
    gallery = gallery_of(images, model.scorer.head.spec.features, size + more)
    gallery.expected, reader = size, PoolReader(gallery, encoder, pool, entries)
    reader.add_from_elsewhere(decisions or ())
    return gallery, reader


def not_in_place(images: Sequence[Entry | Decision]) -> set[str]:
    """The paths that no longer hold their picture."""
    now = identities([image.path for image in images])
    return {i.path for i in images if i.path not in now or i.digest not in ("", now[i.path].digest)}


def gallery_of(images: ImageSet, head_width: int, pool_size: int) -> Gallery:
    known, tests = images.split("train", "val"), images.split("test")
    sample = known[:: 1 + len(known) // _SAMPLED]
    columns = Columns(slice(head_width), slice(images.width - images.widths[-1], images.width))
    classes, names = sorted({e.label for e in known.entries}), [e.label for e in sample.entries]
    gallery = Gallery(classes, sample.features(), names, columns, len(known) + pool_size)
    for some in (known[part] for part in slices(len(known), _AT_ONCE)):
        gallery.add(
            [Picture(e.path, e.digest, e.group, e.label) for e in some.entries], some.features()
        )
    if tests:
        gallery.test_scenes = np.concatenate([*map(gallery.scene_of, tests.batches())])
    gallery.added = [number for number, e in enumerate(known.entries) if e.origin == "added"]
    gallery.expected = pool_size
    return gallery


class PoolReader:
    """Streams a pool into a gallery, less the run's own images and those of its test groups."""

    def __init__(
        self,
        gallery: Gallery,
        encoder: Encoder,
        pool: Inputs | None,
        entries: Sequence[Entry],
        stride: int = 1,
    ) -> None:
        """With a `stride`, only every so many of the images are read."""
        self.encoder, self._gallery, self._pool = encoder, gallery, pool
        self.first_failure, self._stride = "", stride
        self._digests = {entry.digest for entry in entries}
        self._test_paths = {entry.path for entry in entries if entry.split == "test"}
        trained = {entry.group for entry in entries if entry.split != "test"}
        self._test_groups = {entry.group for entry in entries} - trained - {""}

    def __call__(
        self,
        advance: Callable[[int], None] = lambda _: None,
        stop: Callable[[], bool] = lambda: False,
        keep: Callable[[slice, Features], None] = lambda rows, features: None,
    ) -> None:
        """`keep` is given the numbers of each few new images, and all their columns."""
        gallery = self._gallery
        # The first images are not kept waiting for many others.
        jobs = self._jobs()
        for size, most in ((32, 256), (128, 2048), (_AT_ONCE, None)):
            for chunk in extract(self.encoder, islice(jobs, most), advance, size):
                pictures = []
                for (path, group), failure, digest in zip(
                    chunk.items, chunk.failures, chunk.digests, strict=True
                ):
                    if failure:
                        gallery.unreadable += 1
                        self.first_failure = self.first_failure or f"{path}: {failure}"
                    else:
                        pictures.append(Picture(path, digest, group))
                new = [self._is_new(picture) for picture in pictures]
                features, start = chunk.features[[*compress(range(len(new)), new)]], len(gallery)
                keep(slice(start, start + len(features)), features)
                gallery.add(list(compress(pictures, new)), features)
                gallery.seen += len(chunk.items)
                if stop():
                    return
        gallery.expected = gallery.seen

    def add_from_elsewhere(self, decisions: Sequence[Decision]) -> None:
        """Add the images that they name, unless the run has them or the pool will bring them."""
        gallery = self._gallery
        numbers = gallery.subjects(decisions, len(gallery))
        wanted = {d.path: d for d, number in zip(decisions, numbers, strict=True) if number < 0}
        for path in chain(not_in_place([*wanted.values()]), (path for path, _ in self._jobs())):
            if not wanted:
                return
            wanted.pop(path, None)
        for chunk in extract(self.encoder, wanted.items()):
            read = zip(chunk.items, chunk.digests, chunk.failures, strict=True)
            pictures = [Picture(d.path, digest, d.group) for d, digest, bad in read if not bad]
            new = [row for row, picture in enumerate(pictures) if self._is_new(picture)]
            gallery.add([pictures[row] for row in new], chunk.features[new])
            self._digests |= {picture.digest for picture in pictures}

    def warn_of_failures(self) -> None:
        if self._gallery.unreadable:
            console.warn(
                f"Skipped {console.counted(self._gallery.unreadable, 'file')} of the pool that "
                f"could not be read, starting with {self.first_failure}."
            )

    def _is_new(self, picture: Picture) -> bool:
        tested = picture.path in self._test_paths or picture.group in self._test_groups
        return not tested and picture.digest not in self._digests

    def _jobs(self) -> Iterator[tuple[str, tuple[str, str]]]:
        if self._pool:
            # A folder may have grown since it was counted.
            for location, fields in islice(self._pool.jobs(()), 0, len(self._pool), self._stride):
                path = os.path.abspath(location) if location else ""
                group = self._pool.group_of(location, fields) or clip_of(fields["path"].strip())
                yield path, (path, group)
