"""Decode every file once, on all cores, to find the unreadable ones and the copies."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from joblib import Parallel, delayed

from tailwise.console import progress
from tailwise.data.images import DECODER_VERSION, SMALLEST_DRAFT, UnreadableImage, decode
from tailwise.data.manifest import Entry
from tailwise.files import cache_folder, read_json, to_json, write_text

_FILES_PER_TASK = 64
_ROWS_PER_STRIP = 512
# Below this many files, starting processes costs more than it saves.
_FILES_WORTH_PROCESSES = 3000


class _Probe(NamedTuple):
    stamp: str = ""
    digest: str = ""
    pixel_digest: str = ""
    area: int = 0
    reduced: bool = False
    reason: str = ""


def scan(entries: list[Entry], *, decoded_later: bool = False) -> None:
    """Give each entry its digests, or the reason why it cannot be used.

    Results are remembered per DATA and reused while a file's size and times stay the same.
    """
    name = hashlib.sha256(os.fsencode(entries[0].path if entries else "")).hexdigest()[:24]
    memo = cache_folder() / "scans" / f"{name}-{DECODER_VERSION}.json"
    wanted = [entry for entry in entries if not entry.reason]
    probes = _remembered(memo, {entry.path for entry in wanted})
    new = [path for path in dict.fromkeys(e.path for e in wanted) if path not in probes]
    probes |= _probe_all(new, SMALLEST_DRAFT)
    # A JPEG that was decoded small can only be matched to a lossless copy at full size.
    whole = {probe.area for probe in probes.values() if not probe.reduced}
    probes |= _probe_all([p for p, at in probes.items() if at.reduced and at.area in whole], None)

    for entry in wanted:
        probe = probes[entry.path]
        entry.digest, entry.pixel_digest = probe.digest, probe.pixel_digest
        entry.reason = probe.reason
    if new:
        with suppress(OSError):  # only a saving of time
            write_text(memo, to_json({p: at for p, at in probes.items() if not at.reason}, None))


def _remembered(memo: Path, paths: set[str]) -> dict[str, _Probe]:
    try:
        known = read_json(memo)
    except (OSError, ValueError):
        return {}
    return {p: _Probe(*at) for p, at in known.items() if p in paths and at[0] == _stamp(p)}


def _probe_all(paths: list[str], min_side: int | None) -> dict[str, _Probe]:
    if not paths:
        return {}
    backend = "loky" if len(paths) >= _FILES_WORTH_PROCESSES else "threading"
    step = min(_FILES_PER_TASK, 1 + len(paths) // _FILES_PER_TASK)
    tasks = (
        delayed(_probe_some)(paths[i : i + step], min_side) for i in range(0, len(paths), step)
    )
    probes: list[_Probe] = []
    with progress("Checking images", len(paths)) as advance:
        for some in Parallel(-1, backend=backend, return_as="generator")(tasks):
            probes += some
            advance(len(some))
    return dict(zip(paths, probes, strict=True))


def _probe_some(paths: list[str], min_side: int | None) -> list[_Probe]:
    return [_probe(path, min_side) for path in paths]


def _probe(path: str, min_side: int | None) -> _Probe:
    if (stamp := _stamp(path)) is None:
        return _Probe(reason="not a file" if os.path.exists(path) else "file not found")
    try:
        image, (width, height) = decode(path, min_side)
    except UnreadableImage as error:
        return _Probe(reason=error.reason)
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    pixels = hashlib.sha256(str(image.size).encode())
    for top in range(0, image.height, _ROWS_PER_STRIP):  # a whole copy might not fit in memory
        strip = image.crop((0, top, image.width, min(top + _ROWS_PER_STRIP, image.height)))
        pixels.update(strip.tobytes())
    area = width * height
    return _Probe(stamp, digest, pixels.hexdigest()[:32], area, image.width * image.height < area)


def _stamp(path: str) -> str | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return None
