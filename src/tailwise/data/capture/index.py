"""The camera, time and shooting order of every image of an input, as a few numbers for each."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tailwise.arrays import Indices
from tailwise.console import counted
from tailwise.data.capture.cameras import Source, camera_folder, camera_names, parted_site_warning
from tailwise.data.capture.clocks import Seconds, date_clips, nearest, steps_back
from tailwise.data.capture.metadata import read_metadata
from tailwise.data.capture.times import listed_time, seconds_of, time_in_date_column, unread_time
from tailwise.data.decoders.video import is_clip
from tailwise.data.paths import locations
from tailwise.files import natural_order

_EPOCH = datetime(1970, 1, 1)
# A camera counts its files in the last four digits. Some put the month and day before them.
_NUMBERED = re.compile(r"(\D*)(?:\d{4}(?=\d{4}$))?(\d{1,8})")
_ROW = [
    *(("source", "i8"), ("body", "i8"), ("series", "i8")),
    *(("clock", "f8"), ("zone", "f8"), ("offset", "f8"), ("clip", "?")),
]
# The strings are sorted on disk, so that memory does not grow with them.
_RANKS = """
SELECT dense_rank() OVER (ORDER BY name), dense_rank() OVER (ORDER BY turn, name)
FROM images ORDER BY rowid
"""


class Shot(NamedTuple):
    """An image as its input lists it."""

    location: str
    cells: Mapping[str, Any] = {}  # of its row, which may give its time and its camera
    group: str = ""  # only if the input's groups are cameras
    by_columns: bool = True  # whether columns such as `camera` or `location` count


class Capture(NamedTuple):
    time: datetime | None = None  # by the camera's clock; with a zone only if one is recorded
    camera: str = ""


@dataclass(frozen=True)
class CaptureIndex:
    """Each array has a value for each image, in the order of the input."""

    cameras: Indices  # places in `names`
    seconds: Seconds  # since 1970, comparable within a camera; NaN if unknown
    zones: Seconds  # by which the clock was ahead of UTC; NaN if unknown
    files: Indices  # rising with the file's name, and shared by its boxes and frames
    names: list[str]
    warnings: list[str]  # for whoever goes on to form visits
    unread: str  # a table's time that could not be read, if there was one

    @classmethod
    def of(cls, shots: Iterable[Shot], root: str = "") -> "CaptureIndex":
        """Read each file's header once. Folders are named from `root`."""
        with closing(sqlite3.connect("")) as paths:
            reader = _Reader(paths)
            rows = np.fromiter(reader.rows(shots), _ROW)
            files, turns = np.fromiter(paths.execute(_RANKS), np.dtype(("i8", 2))).T
            starts = date_clips(rows["clock"], rows["clip"], rows["source"], turns, reader.path_of)
            bodies = _with_bodies(rows, starts)
            pairs, cameras = np.unique([rows["source"], bodies], axis=1, return_inverse=True)
            zones = _with_zones(rows, starts, cameras := cameras.ravel())
            starts -= np.nan_to_num(zones)

            sources, body_names = [*reader.sources], [*reader.bodies]
            names = camera_names([(sources[s], body_names[b]) for s, b in pairs.T.tolist()], root)
            series = np.unique(rows["series"] * len(names) + cameras, return_inverse=True)[1]
            back = steps_back(np.where(rows["series"] > 0, starts, np.nan), series, turns)
            warnings = parted_site_warning(sources) + _clock_warning(back, reader.path_of, root)
        return cls(cameras, starts + rows["offset"], zones, files, names, warnings, reader.unread)

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, image: int) -> Capture:
        camera, seconds, zone = self.cameras[image], self.seconds[image], self.zones[image]
        if np.isnan(seconds):
            return Capture(None, self.names[camera])
        ahead = None if np.isnan(zone) else timedelta(seconds=zone)
        clock = _EPOCH + timedelta(seconds=seconds + (0 if ahead is None else zone))
        time = clock if ahead is None else clock.replace(tzinfo=timezone(ahead))
        return Capture(time, self.names[camera])

    @property
    def has_times(self) -> bool:
        return not np.isnan(self.seconds).all()

    def shooting_order(self) -> Indices:
        """Order the images by camera, then by time, then by file name."""
        return np.lexsort((self.files, self.seconds, self.cameras))


class _Reader:
    """Turns shots into rows of numbers, and keeps their paths in a database."""

    def __init__(self, paths: sqlite3.Connection) -> None:
        self._paths, self.unread = paths, ""
        paths.execute("CREATE TABLE images (path, name, turn)")
        self.sources: dict[Source, int] = {}
        self.bodies, self._series = {"": 0}, {("", ""): 0}

    def rows(self, shots: Iterable[Shot]) -> Iterator[tuple[Any, ...]]:
        metadata_of = lru_cache(64)(read_metadata)  # once for all the boxes and frames of a file
        row_start: tuple[object, object, float] = None, None, 0
        for location, cells, group, by_columns in shots:
            place = locations.parse(location)
            whole = place._replace(box=None, time=None)
            time, body = metadata_of(whole)
            # A table's time comes first, since that is where a wrong clock gets corrected.
            listed = listed_time(cells)
            self.unread = self.unread or ("" if listed else unread_time(cells))
            time = listed or time or time_in_date_column(cells)
            zone = time.utcoffset() if time else None
            # A table's row may be a whole clip, or a frame whose time is already its own.
            if not listed or (whole, listed) != row_start[:2]:
                row_start = whole, listed, (place.time or 0) if listed else 0
            source = Source.of(place.file, cells if by_columns else {}, group)
            yield (
                self.sources.setdefault(source, len(self.sources)),
                0 if group else self.bodies.setdefault(body, len(self.bodies)),
                self._keep(whole),
                seconds_of(time.replace(tzinfo=None)) if time else np.nan,
                np.nan if zone is None else zone.total_seconds(),
                (place.time or 0) - row_start[2],
                is_clip(place.file),
            )

    def path_of(self, image: int) -> str:
        (path,) = self._paths.execute(
            "SELECT path FROM images WHERE rowid = ?", [image + 1]
        ).fetchone()
        return str(path.decode(errors="surrogatepass"))

    def _keep(self, whole: locations.Location) -> int:
        """Save a file's path. Return the number of its series of numbered files, or else 0."""
        folder, name = os.path.split(whole.file)
        numbered = _NUMBERED.fullmatch(os.path.splitext(name)[0])
        turn = f"{folder}\0{numbered[2]:0>8}" if numbered else f"{folder}\0"
        texts = whole.file, "\0".join(natural_order(str(whole))), turn
        row = [text.encode(errors="surrogatepass") for text in texts]
        self._paths.execute("INSERT INTO images VALUES (?, ?, ?)", row)
        series = (camera_folder(whole.file), numbered[1]) if numbered else ("", "")
        return self._series.setdefault(series, len(self._series))


def _with_bodies(rows: np.ndarray, clocks: Seconds) -> Indices:
    """A clip or a stripped file names no camera body, so it takes that of the nearest photo."""
    mute = (rows["body"] == 0) & (rows["clip"] | np.isnan(clocks))
    found = nearest(rows["source"], clocks, ~mute)
    return np.where(mute & (found >= 0), rows["body"][found], rows["body"])


def _with_zones(rows: np.ndarray, clocks: Seconds, cameras: Indices) -> Seconds:
    """A camera has one clock, so a file with no zone takes that of the nearest file with one."""
    zones = rows["zone"]
    in_utc = rows["clip"] & (zones == 0)  # which says nothing of the camera's own clock
    found = nearest(cameras, clocks, ~np.isnan(zones) & ~in_utc)
    return np.where(np.isnan(zones) & (found >= 0), zones[found], zones)


def _clock_warning(
    back: list[tuple[int, int]], path_of: Callable[[int], str], root: str
) -> list[str]:
    if not back:
        return []
    earlier, later = (path_of(image).removeprefix(os.path.join(root, "")) for image in back[0])
    return [
        f"A camera's clock goes back in {counted(len(back), 'place')}: '{later}' is dated before "
        f"'{earlier}'. After a reset, the times are wrong, and separate visits may be joined. "
        "Give a table with the columns path and time to correct them."
    ]
