"""Check every file once, on all cores, to find the unreadable ones and the copies."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from itertools import groupby
from typing import NamedTuple

from joblib import Parallel, delayed

from tailwise.console import progress
from tailwise.cores import decoding_threads
from tailwise.data.cache.memo import Memo
from tailwise.data.decoders.clip_reader import ClipReaders
from tailwise.data.decoders.jpeg_header import read_header
from tailwise.data.images import SMALLEST_DRAFT, UnreadableImage, decode
from tailwise.data.manifest import Entry
from tailwise.data.paths import locations
from tailwise.data.paths.absent import why_missing
from tailwise.data.previews import keep_preview

_FILES_PER_TASK = 64
_ROWS_PER_STRIP = 512
_SECONDS_BETWEEN_SAVES = 10
# Below this many files, starting processes costs more than it saves.
_FILES_WORTH_PROCESSES = 3000


class _Probe(NamedTuple):
    digest: str = ""
    key: str = ""
    pixel_digest: str = ""
    area: int = 0
    reduced: bool = False  # `pixel_digest` is not that of all its pixels
    decoded: bool = True
    taken: float | None = None
    reason: str = ""


def scan(entries: list[Entry], *, decoded_later: bool = False, quiet: bool = False) -> None:
    """Give each entry its digests, or the reason why it cannot be used.

    Results are kept as they come, and reused while a file's size and times stay the same. With
    `decoded_later`, a large JPEG that ends properly is not decoded here.
    """
    wanted = [entry for entry in entries if not entry.reason]
    stamps = {entry.path: locations.stamp(entry.path) for entry in wanted}
    probes = _probe_all(stamps, SMALLEST_DRAFT, decoded_later, quiet)
    # A large JPEG can only be matched to a lossless copy by all of its pixels.
    whole = {probe.area for probe in probes.values() if not probe.reduced}
    alike = {path: stamps[path] for path, at in probes.items() if at.reduced and at.area in whole}
    probes |= _probe_all(alike, None, False, quiet)

    for entry in wanted:
        probe = probes[entry.path]
        entry.digest, entry.pixel_digest = probe.digest, probe.pixel_digest
        entry.taken, entry.reason = probe.taken, probe.reason


def _probe_all(
    stamps: Mapping[str, str | None], min_side: int | None, decoded_later: bool, quiet: bool
) -> dict[str, _Probe]:
    memo, identities = Memo(f"scan-{min_side}"), Memo("identity")
    probes = {path: _Probe(*facts) for path, facts in memo.recall(stamps).items()}
    new = [p for p in stamps if p not in probes or not (probes[p].decoded or decoded_later)]
    if not new:
        return probes
    backend = "loky" if len(new) >= _FILES_WORTH_PROCESSES else "threading"
    tasks = (delayed(_probe_some)(some, min_side, decoded_later) for some in _batches(new))
    unsaved: list[tuple[str, str, _Probe]] = []

    def save() -> None:
        memo.remember(unsaved)
        identities.remember([(path, stamp, (at.digest, at.key)) for path, stamp, at in unsaved])
        unsaved.clear()

    saved_at = time.monotonic()
    try:
        shown = progress("Checking images", len(stamps), len(stamps) - len(new))
        with nullcontext(lambda _: None) if quiet else shown as advance:
            for some in Parallel(decoding_threads(), backend=backend, return_as="generator")(tasks):
                probes |= some
                unsaved += [(p, s, at) for p, at in some.items() if (s := stamps[p]) and at.digest]
                advance(len(some))
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    save()
                    saved_at = time.monotonic()
    finally:
        save()
    return probes


def _probe_some(paths: list[str], min_side: int | None, decoded_later: bool) -> dict[str, _Probe]:
    probes = {}
    with closing(ClipReaders()) as clips:
        for path in paths:
            stamp = locations.stamp(path)
            with locations.read_once(path):
                probes[path] = _probe(path, stamp, min_side, decoded_later, clips)
    return probes


def _batches(paths: list[str]) -> Iterator[list[str]]:
    """Yield a few files at a time. The frames of one clip, and its boxes, stay together."""
    size, batch = min(_FILES_PER_TASK, 1 + len(paths) // _FILES_PER_TASK), list[str]()
    for _, same_file in groupby(paths, lambda path: locations.clip_of(path) or path):
        if len(batch := [*batch, *same_file]) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def _probe(
    path: str, stamp: str | None, min_side: int | None, decoded_later: bool, clips: ClipReaders
) -> _Probe:
    if stamp is None:
        file = locations.file_of(path)
        return _Probe(reason="not a file" if os.path.exists(file) else why_missing(file))
    header = read_header(path, min_side)
    later = decoded_later and header.ends_properly
    try:
        decoded = None if later else decode(path, min_side, clips)
        identity = locations.identify(path)
    except UnreadableImage as error:
        return _Probe(reason=error.reason)
    except OSError as error:
        return _Probe(reason=str(error.strerror).lower())
    if decoded and min_side:
        keep_preview(path, stamp, *decoded)
    if header.coded_digest or not decoded:
        return _Probe(*identity, header.coded_digest, header.area, True, not later, header.taken)
    image, (width, height) = decoded
    pixels = hashlib.sha256(str(image.size).encode())
    for top in range(0, image.height, _ROWS_PER_STRIP):  # a whole copy might not fit in memory
        strip = image.crop((0, top, image.width, min(top + _ROWS_PER_STRIP, image.height)))
        pixels.update(strip.tobytes())
    reduced = image.width * image.height < width * height
    return _Probe(*identity, pixels.hexdigest()[:32], width * height, reduced, True, header.taken)
