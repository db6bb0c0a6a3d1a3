"""Writing files so that a crash leaves either the old one or the new one."""

import hashlib
import json
import os
import platform
import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any

import platformdirs

from tailwise.errors import writing_to

PathLike = str | os.PathLike[str]

_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_SCRATCH = re.compile(r"\..+\.(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-\d+\.partial")
_ABANDONED_SECONDS = 24 * 3600
_MANY_FILES = 500
_crowded: set[Path] = set()  # swept once, since listing them at every write would be slow


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes `path`'s place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent)
    writer = f"{_MACHINE}-{os.getpid()}-{threading.get_native_id()}"
    scratch = path.with_name(f".{path.name[:50]}.{writer}.partial")
    try:
        with writing_to(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _sweep(folder: Path) -> None:
    """Remove the scratch files of writers that were killed."""
    if folder in _crowded:
        return
    names = []
    with suppress(OSError):  # a folder may be writable without being readable
        names = os.listdir(folder)
    if len(names) > _MANY_FILES:
        _crowded.add(folder)
    for found in filter(None, map(_SCRATCH.fullmatch, names)):
        with suppress(OSError):
            scratch = folder / found[0]
            ended = found["machine"] == _MACHINE and _has_ended(int(found["process"]))
            if ended or time.time() - scratch.stat().st_ctime > _ABANDONED_SECONDS:
                scratch.unlink()


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # on Windows, the same question would end the process
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def to_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def natural_order(name: str) -> tuple[str, str]:
    """A key for sorting, under which frame 9 comes before frame 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


def as_written(path: str) -> PurePath:
    """An absolute path, by the rules of whichever system wrote it."""
    return PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path)


def path_cell(location: str, folder: Path) -> str:
    """Relative, so that a project can move, unless the two share no folder but the root."""
    with suppress(ValueError):  # on different drives
        common = os.path.commonpath([location, home := os.path.abspath(folder)])
        if os.path.dirname(common) != common:
            return os.path.relpath(location, home).replace(os.sep, "/")
    return location


def cache_folder() -> Path:
    return Path(os.environ.get("TAILWISE_CACHE") or platformdirs.user_cache_dir("tailwise"))
