"""An SQLite file in the cache, which many processes share and no command depends on."""

import sqlite3
from collections.abc import Callable, Sized
from contextlib import closing, suppress
from pathlib import Path

from tailwise.console import warn
from tailwise.errors import first_line

_SECONDS_TO_WAIT = 120
_complained: set[Path] = set()


class Database:
    def __init__(self, path: Path, schema: str) -> None:
        self._path, self._schema = path, schema

    def transact(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """Run `work` with the file to itself. If that fails, warn once and go on without it."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, _SECONDS_TO_WAIT)) as connection, connection:
                connection.executescript(f"BEGIN IMMEDIATE; {self._schema}")
                work(connection)
        except (OSError, sqlite3.DatabaseError) as error:
            if type(error) is sqlite3.DatabaseError:  # the file is damaged, so start a new one
                with suppress(OSError):
                    self._path.unlink()
            elif self._path.parent not in _complained:
                _complained.add(self._path.parent)
                warn(
                    f"Cannot write to the cache, {self._path.parent} ({first_line(error)}), so "
                    "this work is not kept for next time. Free some space, or set TAILWISE_CACHE "
                    "to another folder."
                )


def placeholders(values: Sized) -> str:
    return ",".join("?" * len(values))
