"""The one loop from images to features. It computes only what the store lacks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.collection.features.chunk_encoding import CHANGED, ChunkEncoding
from tailwise.collection.features.encoder import BOX_WIDTH, Encoded, Encoder, Tokens
from tailwise.collection.features.encodings import Encodings, room_for_tokens
from tailwise.collection.features.store import Features, new_matrix
from tailwise.collection.features.views import Sizes, StoredSizes
from tailwise.collection.image_set import ImageSet
from tailwise.data.images import Source, decode, draft_side
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identities
from tailwise.errors import TailwiseError

_T = TypeVar("_T")
_Out = TypeVar("_Out")

_CHUNK = 512
_MOST_CHUNK_BYTES = 2**26
_PICTURES_AT_ONCE = 16  # images that are already decoded may be large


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
    previews: bool = False,
) -> Iterator[Chunk[_T]]:
    """`jobs` pairs each image with anything to carry along. Memory does not grow with them.

    The store gets only as many tokens as it can hold, since the rest would push out the first.
    `measured` is the share of the images, drawn at random, whose appearance is wanted.
    With `previews`, small copies of large pictures are kept, for a report.
    """
    store, room = Encodings(encoder) if encoder.key else None, room_for_tokens(encoder)
    size = min(chunk, 1 + _MOST_CHUNK_BYTES // (8 * encoder.width + encoder.token_count))
    remaining, random = iter(jobs), np.random.default_rng(0)

    def prepared(some: list[tuple[Source, _T]]) -> tuple[list[_T], ChunkEncoding]:
        sources, sampled = [image for image, _ in some], random.random(len(some)) < measured
        return [item for _, item in some], ChunkEncoding(encoder, store, sources, sampled, previews)

    # While a GPU encodes one chunk, the CPU hashes the next and stores the last.
    chunks, overlaps = iter(lambda: list(_next_jobs(remaining, size)), []), encoder.is_on_gpu
    saving = None
    with ThreadPoolExecutor(1) as saver:
        for items, work in _one_ahead(prepared, chunks) if overlaps else map(prepared, chunks):
            keeps = keep_tokens and (room := room - len(items)) >= 0
            rows = work.rows(advance, with_tokens, keeps, saver if overlaps else None)
            if saving:
                saving.result()
            saving = work.saving
            yield _chunk(encoder, items, work, [*filter(None, rows)], with_tokens, bool(measured))
        if saving:
            saving.result()


def _one_ahead(function: Callable[[_T], _Out], items: Iterable[_T]) -> Iterator[_Out]:
    with ThreadPoolExecutor(1) as pool:
        futures = chain((pool.submit(function, item) for item in items), [None])
        yield from (future.result() for future, _ in pairwise(futures) if future)


def _chunk(
    encoder: Encoder,
    items: list[_T],
    work: ChunkEncoding,
    found: list[Encoded],
    with_tokens: bool,
    measured: bool,
) -> Chunk[_T]:
    features = np.array([row.features for row in found], np.float32).reshape(-1, encoder.width)
    digests = [identity.digest if identity else "" for identity in work.identities]
    tokens, boxes = [row.tokens for row in found if with_tokens], None
    if encoder.finds_subject:
        boxes = np.array([row.box for row in found], np.float32).reshape(-1, BOX_WIDTH)
    looks = work.appearance() if measured else None
    return Chunk(items, work.failures, digests, features, work.computed, tokens, boxes, looks)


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
        for chunk in extract(
            encoder, ((entry.path, entry) for entry in entries), advance, previews=True
        ):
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
