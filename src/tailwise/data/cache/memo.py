"""What has been learnt about each image, kept for as long as its file's stamp stays the same."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tailwise.data.cache.database import Database, placeholders
from tailwise.data.images import DECODER_VERSION
from tailwise.files import cache_folder

_SCHEMA = """CREATE TABLE IF NOT EXISTS facts (
    kind TEXT, location BLOB, stamp TEXT, facts TEXT,
    PRIMARY KEY (kind, location)) WITHOUT ROWID;"""
_AT_ONCE = 10_000


class Memo:
    def __init__(self, kind: str) -> None:
        from tailwise import __version__

        # Another release may decode a file differently.
        self._kind = f"{kind}-{DECODER_VERSION}-{__version__}"
        self._file = Database(cache_folder() / "store" / "files.sqlite", _SCHEMA)

    def recall(self, stamps: Mapping[str, str | None]) -> dict[str, Any]:
        """The facts of those locations whose stamps are as they were."""
        found: dict[str, Any] = {}
        locations = list(stamps)
        for start in range(0, len(locations), _AT_ONCE):
            some = locations[start : start + _AT_ONCE]
            for location, stamp, facts in self._rows(some):
                if stamps[location] == stamp:
                    found[location] = json.loads(facts)
        return found

    def remember(self, learnt: Sequence[tuple[str, str, Any]]) -> None:
        """Each is a location, its stamp from before it was read, and the facts."""
        rows = [(self._kind, _name(at), stamp, json.dumps(facts)) for at, stamp, facts in learnt]
        if rows:
            insert = "INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)"
            self._file.transact(lambda connection: connection.executemany(insert, rows))

    def _rows(self, locations: list[str]) -> list[tuple[str, str, str]]:
        names, rows = {_name(location): location for location in locations}, list[Any]()
        query = "SELECT location, stamp, facts FROM facts WHERE kind = ? AND location IN "
        query += f"({placeholders(names)})"
        self._file.transact(lambda file: rows.extend(file.execute(query, [self._kind, *names])))
        return [(names[name], stamp, facts) for name, stamp, facts in rows]


def _name(location: str) -> bytes:
    return os.fsencode(os.path.abspath(location))
