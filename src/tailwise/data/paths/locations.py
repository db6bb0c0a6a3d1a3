"""Where an image is, as one string, and what identifies its content.

Every stage after reading knows an image by its location alone, and opens it only through this
module and `images`. A location is a file's path, or that and a part of the file:

    train.parquet#row=3                       a row, counted from 0; `&column=` picks among several
    clip.mp4#t=1.5                            the frame at 1.5 seconds; `&xywh=` may follow
    a.jpg#xywh=10,20,300,200                  a box in pixels of the upright image
    a.jpg#xywh=10,20,300,200&size=2048x1536   the same, drawn on the image at that size
    a.jpg#xywh=percent:5,10,25,20             a box in hundredths of the sides
"""

import errno
import hashlib
import io
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, NamedTuple
from urllib.parse import quote, unquote

from tailwise.data.decoders import parquet, video
from tailwise.data.decoders.kinds import REVISIONS, kind_of
from tailwise.errors import first_line

_MOST_BYTES_HELD = 2**25
_NUMBER = r"-?\d+(?:\.\d+)?"
_PART = re.compile(
    r"(?:row=(?P<row>\d+)(?:&column=(?P<column>[^&]+))?(?:&(?=[tx])|$))?"
    r"(?:t=(?P<time>\d+(?:\.\d+)?)(?:&(?=x)|$))?"
    rf"(?:xywh=(?P<percent>percent:)?(?P<box>{_NUMBER}(?:,{_NUMBER}){{3}})"
    r"(?:&size=(?P<width>[1-9]\d*)x(?P<height>[1-9]\d*))?)?"
)


class _Held(threading.local):
    file: str | None = None
    content = b""


_held = _Held()


class Identity(NamedTuple):
    digest: str  # of the image's bytes
    key: str  # of its features: the digest, and the revision of the decoder that reads it


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    relative: bool = False  # in fractions of the sides, not in pixels
    size: tuple[int, int] | None = None  # of the image that its pixels were counted on
    time: float | None = None  # of the frame of a clip that it was found on; `with_box` applies it

    def __str__(self) -> str:
        scale, unit = (100, "percent:") if self.relative else (1, "")
        numbers = ",".join(f"{scale * n:.4f}".rstrip("0").rstrip(".") for n in self[:4])
        size = "&size={}x{}".format(*self.size) if self.size and not self.relative else ""
        return f"xywh={unit}{numbers}{size}"


class Location(NamedTuple):
    file: str
    row: int | None = None
    column: str = ""
    box: Box | None = None
    time: float | None = None  # of a frame, in seconds from the start of its clip

    def __str__(self) -> str:
        parts = [f"row={self.row}"] * (self.row is not None)
        parts += [f"column={quote(self.column, safe='')}"] * bool(self.column)
        if self.time is not None:
            parts.append(f"t={self.time:.3f}".rstrip("0").rstrip("."))
        parts += [str(self.box)] * bool(self.box)
        return f"{self.file}#{'&'.join(parts)}" if parts else self.file


def parse(location: str) -> Location:
    """A file that really has such a name wins."""
    file, _, part = location.rpartition("#")
    if not (file and part and (found := _PART.fullmatch(part))) or os.path.lexists(location):
        return Location(location)
    box = None
    if found["box"]:
        scale = 100 if found["percent"] else 1
        x, y, width, height = (float(number) / scale for number in found["box"].split(","))
        size = (int(found["width"]), int(found["height"])) if found["width"] else None
        box = Box(x, y, width, height, bool(found["percent"]), size)
    row = int(found["row"]) if found["row"] else None
    time = float(found["time"]) if found["time"] else None
    return Location(file, row, unquote(found["column"] or ""), box, time)


def with_box(location: str, box: Box | None) -> str:
    """Another box of the same image, or with None all of it."""
    boxed = str(parse(location)._replace(box=box))
    return boxed if not box or box.time is None else at_time(boxed, box.time)


def at_time(location: str, time: float) -> str:
    """A frame of the same clip."""
    return str(parse(location)._replace(time=time))


def whole_of(location: str) -> str:
    """The image that a box is part of, or the clip that a frame is."""
    return str(parse(location)._replace(box=None, time=None))


def clip_of(location: str) -> str:
    """The file of a clip or of its frame; empty for any other image."""
    return file if video.is_clip(file := file_of(location)) else ""


def file_of(location: str) -> str:
    """The file that holds the image."""
    return parse(location).file


def stamp(location: str) -> str | None:
    """A cheap sign of change. None unless the image is in a regular file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(file_of(location))).st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return None


@contextmanager
def read_once(location: str) -> Iterator[None]:
    """Let this thread's steps share one reading of a photo, so that all see the same bytes."""
    place = parse(location)
    if place.row is None and not video.is_clip(place.file):
        with suppress(OSError, ValueError), open_image(place) as file:  # each step will say why not
            if os.fstat(file.fileno()).st_size <= _MOST_BYTES_HELD:
                _held.content, _held.file = file.read(), place.file
    try:
        yield
    finally:
        _held.file, _held.content = None, b""


def open_image(place: Location) -> IO[bytes]:
    """The bytes of the whole image. Raises OSError, and never waits for a pipe or a device."""
    mode = os.stat(place.file).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise OSError(errno.EINVAL, "not a file")
    if place.row is None and _held.file == place.file:
        return io.BytesIO(_held.content)
    if place.row is None:
        return open(place.file, "rb")
    try:
        return io.BytesIO(parquet.cell_bytes(place.file, place.column, place.row))
    except Exception as error:
        raise OSError(errno.EINVAL, first_line(error)) from error


def identify(location: str) -> Identity:
    """Reads the image's bytes, and raises OSError if it cannot."""
    place = parse(location)
    kind, digest = _read(place) if place.time is None else _read_clip(place.file, stamp(location))
    if place.time is not None:
        digest = _mixed(digest, f"t={place.time:.3f}")
    if place.box:
        digest = _mixed(digest, place.box)
    return Identity(digest, _mixed(digest, f"{kind}{REVISIONS[kind]}") if kind else digest)


def _read(place: Location) -> tuple[str, str]:
    """The image's kind, and the digest of its bytes."""
    with open_image(place) as file:
        kind = "video" if video.is_clip(place.file) else kind_of(file)
        return kind, hashlib.file_digest(file, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


@lru_cache(64)  # once for all of its frames
def _read_clip(file: str, stamp: str | None) -> tuple[str, str]:
    return _read(Location(file))


def _mixed(digest: str, more: object) -> str:
    return hashlib.sha256(f"{digest}:{more}".encode()).hexdigest()[:32]
