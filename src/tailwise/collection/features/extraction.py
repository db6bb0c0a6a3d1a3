"""The one loop from images to features. It computes only what the store lacks."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.arrays import Mask
from tailwise.collection.features.appearances import appearances, store_appearances
from tailwise.collection.features.encoder import BOX_WIDTH, Encoded, Encoder, Tokens
from tailwise.collection.features.encodings import Encodings, room_for_tokens
from tailwise.collection.features.store import Features, new_matrix
from tailwise.collection.features.views import Decoded, MultiViewEncoder, Sizes, StoredSizes
from tailwise.collection.image_set import ImageSet
from tailwise.data.appearance import MEASURES, appearance_of
from tailwise.data.images import Pixels, Source, UnreadableImage, decode, draft_side, fitted
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identities, identity_of
from tailwise.errors import TailwiseError

_T = TypeVar("_T")

CHANGED = "changed while it was being read"
_CHUNK = 512
_MOST_CHUNK_BYTES = 2**26
_PICTURES_AT_ONCE = 16  # images that are already decoded may be large
_SECONDS_BETWEEN_SAVES = 10


@dataclass(frozen=True)
class Chunk(Generic[_T]):
    """Consecutive images. `features` has a row for each one whose failure is empty."""

    items: list[_T]
    failures: list[str]
    digests: list[str]  # empty for an image that is in no file
    features: Features
    computed: int  # how many passed through the backbone
    tokens: list[Tokens] = field(default_factory=list)  # for each row, if they were asked for
    boxes: Features | None = None  # each row's `Encoded.box`, if the encoder finds the subject
    appearance: Features | None = None  # each row's MEASURES, or NaN if it was not sampled


def extract(
    encoder: Encoder,
    jobs: Iterable[tuple[Source, _T]],
    advance: Callable[[int], None] = lambda _: None,
    chunk: int = _CHUNK,
    *,
    with_tokens: bool = False,
    keep_tokens: bool = True,
    measured: float = 0.0,
) -> Iterator[Chunk[_T]]:
    """`jobs` pairs each image with anything to carry along. Memory does not grow with them.

    The store gets only as many tokens as it can hold, since the rest would push out the first.
    `measured` is the share of the images, drawn at random, whose appearance is wanted.
    """
    store, room = Encodings(encoder) if encoder.key else None, room_for_tokens(encoder)
    size = min(chunk, 1 + _MOST_CHUNK_BYTES // (8 * encoder.width + encoder.token_count))
    remaining, random = iter(jobs), np.random.default_rng(0)
    while some := list(_next_jobs(remaining, size)):
        sampled = random.random(len(some)) < measured
        work = _ChunkEncoding(encoder, store, [image for image, _ in some], sampled)
        room -= len(some)
        found = [row for row in work.rows(advance, with_tokens, keep_tokens and room >= 0) if row]
        features = np.array([row.features for row in found], np.float32).reshape(-1, encoder.width)
        digests = [identity.digest if identity else "" for identity in work.identities]
        items, tokens = [item for _, item in some], [row.tokens for row in found if with_tokens]
        boxes = None
        if encoder.finds_subject:
            boxes = np.array([row.box for row in found], np.float32).reshape(-1, BOX_WIDTH)
        looks = work.appearance() if measured else None
        yield Chunk(items, work.failures, digests, features, work.computed, tokens, boxes, looks)


def embed(
    encoder: Encoder,
    entries: Sequence[Entry],
    classes: Sequence[str] | None = None,
    title: str = "Computing features",
) -> ImageSet:
    """Those of `entries` that are still as they were scanned. The others are given a reason."""
    matrix, filled, computed = new_matrix(len(entries), encoder.width), 0, 0
    kept, rows, boxes = [], [], [np.empty((0, BOX_WIDTH), np.float32)]
    with console.progress(title, len(entries)) as advance:
        for chunk in extract(encoder, ((entry.path, entry) for entry in entries), advance):
            matrix[filled : filled + len(chunk.features)] = chunk.features
            computed += chunk.computed
            boxes += [] if chunk.boxes is None else [chunk.boxes]
            for entry, failure, digest in zip(
                chunk.items, chunk.failures, chunk.digests, strict=True
            ):
                if failure or digest != entry.digest:
                    entry.reason = failure or CHANGED
                else:
                    kept.append(entry)
                    rows.append(filled)
                filled += not failure
    if encoder.key:
        console.note(
            f"Features ({encoder.precision}): {computed:,} computed, "
            f"{filled - computed:,} from the store."
        )
    if lost := [entry for entry in entries if entry.reason]:
        console.warn(
            f"Skipped {console.counted(len(lost), 'file')} that could no longer be read, "
            f"starting with {lost[0].path}: {lost[0].reason}."
        )
    images = replace(ImageSet.of(kept, classes), computed=computed)
    if encoder.finds_subject:
        images = replace(images, boxes=np.concatenate(boxes)[rows])
    return replace(images, matrix=matrix, rows=np.array(rows, np.int64), widths=encoder.widths)


def extract_again(
    encoder: Encoder,
    entries: Collection[Entry],
    title: str,
    with_tokens: bool = False,
    keep_tokens: bool = True,
) -> Iterator[Chunk[Entry]]:
    """Extract images that a run has read before. Raises an error if one has changed since."""
    if not len(entries):
        return
    jobs = ((entry.path, entry) for entry in entries)
    with console.progress(title, len(entries)) as step:
        for chunk in extract(encoder, jobs, step, with_tokens=with_tokens, keep_tokens=keep_tokens):
            outcomes = zip(chunk.items, chunk.failures, chunk.digests, strict=True)
            for entry, failure, digest in outcomes:
                if failure or digest != entry.digest:
                    raise TailwiseError(
                        f"Cannot read {entry.path} any more: {failure or CHANGED}. Try again."
                    )
            yield chunk


def share_in_store(encoder: Encoder, paths: Sequence[str]) -> float:
    """Of these images, how many need no backbone."""
    keys = [identity.key for identity in identities(list(paths)).values()]
    stored = Encodings(encoder).get(keys) if encoder.key else {}
    return sum(key in stored for key in keys) / len(paths)


def picture_sizes(encoder: Encoder, paths: Sequence[str]) -> list[Sizes]:
    """Decode only the images whose sizes are not in the store. Raises `UnreadableImage`."""
    store, known = StoredSizes(encoder), identities(list(paths))
    keys = [known[path].key if path in known else "" for path in paths]
    sizes = store.get(keys)
    for key, path in zip(keys, paths, strict=True):
        if key not in sizes:
            picture, full_size = decode(path, draft_side(encoder.image_size))
            sizes[key] = Sizes(*picture.size, *full_size)
    return [sizes[key] for key in keys]


def _next_jobs(jobs: Iterator[tuple[Source, _T]], size: int) -> Iterator[tuple[Source, _T]]:
    pictures = 0
    for job in islice(jobs, size):
        yield job
        if (pictures := pictures + isinstance(job[0], Image.Image)) == _PICTURES_AT_ONCE:
            return


class _ChunkEncoding:
    """One chunk's way through the store and the encoder."""

    def __init__(
        self, encoder: Encoder, store: Encodings | None, sources: list[Source], sampled: Mask
    ) -> None:
        self._encoder, self._store, self._sources = encoder, store, sources
        self.failures, self.computed = [""] * len(sources), 0
        self._sizes: dict[str, Sizes] = {}
        self._sampled, self._appearance = sampled, dict[int, Features]()
        paths = [None if isinstance(s, Image.Image) else os.fspath(s) for s in sources]
        known = identities([path for path in paths if path])
        self.identities = [known.get(path or "") for path in paths]

    def rows(
        self, advance: Callable[[int], None], with_tokens: bool, keep_tokens: bool
    ) -> list[Encoded | None]:
        keys = [identity.key if identity else "" for identity in self.identities]
        stored = self._store.get(list(filter(None, keys)), with_tokens) if self._store else {}
        rows = [stored.get(key) for key in keys]
        missing = [number for number, row in enumerate(rows) if row is None]
        advance(len(rows) - len(missing))
        unsaved: dict[str, Encoded] = {}
        saved_at = time.monotonic()
        if isinstance(self._encoder, MultiViewEncoder):
            wanted = {number: keys[number] for number in missing}
            made = self._encoder.run_stored(self._decode, wanted, keep_tokens)
        else:
            made = self._encoder.run(self._load, missing)
        try:
            for number, row in zip(missing, made, strict=True):
                rows[number] = row
                self.computed += row is not None
                if self._store and row is not None and keys[number]:
                    unsaved[keys[number]] = row
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        self._store.put(unsaved, keep_tokens)
                        unsaved, saved_at = {}, time.monotonic()
                advance(1)
        finally:
            if self._store:
                self._store.put(unsaved, keep_tokens)
                store_appearances({keys[n]: a for n, a in [*self._appearance.items()] if keys[n]})
                if self._encoder.grids:  # no subject is ever sought without tokens
                    StoredSizes(self._encoder).put(dict(self._sizes))
        return rows

    def appearance(self) -> Features:
        """Return a row for each image that was read. Call `rows` first."""
        read = np.array([not failure for failure in self.failures])
        rows = np.full((len(read), len(MEASURES)), np.nan, np.float32)
        wanted = np.flatnonzero(read & self._sampled).tolist()
        stored = [number for number in wanted if number not in self._appearance]
        if stored:
            rows[stored] = appearances([str(self._sources[number]) for number in stored])
        for number in self._appearance.keys() & wanted:
            rows[number] = self._appearance[number]
        return rows[read]

    def _load(self, number: int) -> Pixels | None:
        decoded, encoder = self._decode(number), self._encoder
        return fitted(decoded[0], encoder.image_size, encoder.resize) if decoded else None

    def _decode(self, number: int) -> Decoded | None:
        source, identity = self._sources[number], self.identities[number]
        try:
            picture, full_size = decode(source, draft_side(self._encoder.image_size))
        except UnreadableImage as error:
            self.failures[number] = error.reason
            return None
        if self._store and not isinstance(source, Image.Image):
            # Features go under the key of the bytes that were decoded, and under no other.
            if not identity or identity_of(os.fspath(source)) != identity:
                self.failures[number] = CHANGED
                return None
            self._sizes[identity.key] = Sizes(*picture.size, *full_size)
        if number not in self._appearance and (self._sampled[number] or (self._store and identity)):
            self._appearance[number] = appearance_of(picture, full_size)
        return picture, full_size
