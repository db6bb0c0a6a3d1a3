"""Features on disk, looked up by content.

Rows are appended to flat segment files, and an SQLite index says where each is. A row exists once
its transaction commits, so a killed writer leaves only bytes that the next one overwrites. The
index keeps a rollback journal: a write-ahead log would not work on a cluster's shared disk.
"""

import math
import os
import sqlite3
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwise.data.cache.database import Database, placeholders
from tailwise.errors import TailwiseError
from tailwise.files import cache_folder

Features = NDArray[np.float32]

TOKENS = "tokens-"  # how the spec of patch tokens starts
_DEFAULT_GB = 20
_MOST_BYTES_IN_MEMORY = 2**28
_SEGMENT_BYTES = 64 * 2**20
_LEAST_SEGMENTS = 16  # so that an eviction frees a small part of a small store
_SCHEMA = """
CREATE TABLE IF NOT EXISTS segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, spec TEXT, bytes INTEGER, used REAL);
CREATE TABLE IF NOT EXISTS rows (
    spec TEXT, key TEXT, segment INTEGER, start INTEGER, checksum INTEGER,
    PRIMARY KEY (spec, key)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS rows_by_segment ON rows (segment);
"""


def size_limit() -> int:
    given = os.environ.get("TAILWISE_STORE_GB") or _DEFAULT_GB
    with suppress(ValueError):
        if 0 <= (gigabytes := float(given)) < math.inf:
            return int(gigabytes * 10**9)
    raise TailwiseError(f"TAILWISE_STORE_GB must be a number of 0 or more, not {given!r}.")


def token_limit() -> int:
    """Tokens are large, and must not push out the features of many times as many images."""
    return size_limit() * 3 // 4


def new_matrix(rows: int, width: int) -> Features:
    """Room for many features. A large matrix is mapped from a file that has no name."""
    if 4 * rows * width <= _MOST_BYTES_IN_MEMORY:
        return np.empty((rows, width), np.float32)
    cache_folder().mkdir(parents=True, exist_ok=True)  # the temporary folder is often in memory
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would end the process with SIGBUS
            os.posix_fallocate(file.fileno(), 0, 4 * rows * width)
        return np.asarray(np.memmap(file, np.float32, "w+", shape=(rows, width)))


class FeatureStore:
    """The rows that one encoder has computed. The store only saves time: any row may be absent."""

    def __init__(self, spec: str, width: int, kind: str = "<f4") -> None:
        self._spec, self._kind, self._limit = spec, np.dtype(kind), size_limit()
        self._row_bytes = self._kind.itemsize * width
        self._folder = cache_folder() / "store"
        self._index = Database(self._folder / "index.sqlite", _SCHEMA)

    def get(self, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        """At most 10,000 keys at a time."""
        places: dict[int, list[tuple[str, int, int]]] = defaultdict(list)

        def look_up(index: sqlite3.Connection) -> None:
            wanted = f"spec = ? AND key IN ({placeholders(keys)})"
            query = f"SELECT segment, key, start, checksum FROM rows WHERE {wanted}"
            for segment, key, start, checksum in index.execute(query, [self._spec, *keys]):
                places[segment].append((key, start, checksum))
            # To the second, so that a long pass does not write at every step.
            touched = [(now := int(time.time()), segment, now) for segment in places]
            index.executemany("UPDATE segments SET used = ? WHERE id = ? AND used < ?", touched)

        self._index.transact(look_up)
        found = {}
        for segment, rows in places.items():
            # Read, not mapped: on NFS, a mapped file that another node evicts ends in SIGBUS.
            with suppress(OSError), self._file(segment).open("rb") as file:
                for key, start, checksum in sorted(rows, key=lambda row: row[1]):
                    file.seek(start)
                    row = file.read(self._row_bytes)
                    if zlib.crc32(row) == checksum:
                        found[key] = np.frombuffer(row, self._kind)
        return found

    def put(self, rows: Mapping[str, NDArray[Any]]) -> None:
        def append(index: sqlite3.Connection) -> None:
            segment, start = self._open_segment(index)
            data = [np.ascontiguousarray(row, self._kind).data for row in rows.values()]
            self._file(segment).touch()
            with self._file(segment).open("r+b") as file:
                file.seek(start)
                file.writelines(data)
                file.flush()
                os.fsync(file.fileno())
                end = file.tell()
            index.executemany(
                "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)",
                [
                    (self._spec, key, segment, start + number * self._row_bytes, zlib.crc32(row))
                    for number, (key, row) in enumerate(zip(rows, data, strict=True))
                ],
            )
            update = "UPDATE segments SET bytes = ?, used = ? WHERE id = ?"
            index.execute(update, (end, time.time(), segment))
            self._evict(index)

        if rows and self._limit:
            self._index.transact(append)

    def _open_segment(self, index: sqlite3.Connection) -> tuple[int, int]:
        """A segment with room, and where its rows end."""
        full = min(_SEGMENT_BYTES, self._limit // _LEAST_SEGMENTS)
        query = "SELECT id, bytes FROM segments WHERE spec = ? AND bytes < ?"
        if roomy := index.execute(query, (self._spec, full)).fetchone():
            return roomy[0], roomy[1]
        new = index.execute("INSERT INTO segments VALUES (NULL, ?, 0, 0)", (self._spec,))
        return new.lastrowid or 0, 0

    def _evict(self, index: sqlite3.Connection) -> None:
        room, token_room = self._limit, token_limit()
        recent_first = "SELECT id, spec, bytes FROM segments ORDER BY used DESC, id DESC"
        for segment, spec, size in index.execute(recent_first).fetchall():
            too_many_tokens = spec.startswith(TOKENS) and (token_room := token_room - size) < 0
            if too_many_tokens or (room := room - size) < 0:
                with suppress(PermissionError):  # on Windows, while another process reads it
                    self._file(segment).unlink(missing_ok=True)
                    index.execute("DELETE FROM rows WHERE segment = ?", (segment,))
                    index.execute("DELETE FROM segments WHERE id = ?", (segment,))

    def _file(self, segment: int) -> Path:
        return self._folder / f"{segment}.f32"
