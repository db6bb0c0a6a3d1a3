"""JSON documents too large for memory, and a temporary store for joining their parts."""

import json
import pickle
import re
import sqlite3
import weakref
from ast import literal_eval
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from tailwise.data.tables import text_tables as tables
from tailwise.data.tables.text import open_text
from tailwise.errors import TailwiseError, first_line

# Numbers stay as they were written, so that the labels 1.1 and 1.10 differ.
DECODER = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None)
_SPACE = re.compile(r"\s*")
_CHARACTERS_PER_READ = 1 << 20
_LARGEST_VALUE = 100_000_000


class Shelf:
    """Values by section and key, in their order, in a temporary file once they are many."""

    def __init__(self, items: Iterable[tuple[str, str, Any]]) -> None:
        self._store = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._store.close)
        rows = ((section, ascii(key), pickle.dumps(value)) for section, key, value in items)
        with self._store:
            self._store.execute("CREATE TABLE items (section, key, value)")
            self._store.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
            self._store.execute("CREATE INDEX by_key ON items (section, key)")

    def get(self, section: str, key: str = "") -> Iterator[Any]:
        query = "SELECT value FROM items WHERE section = ? AND key = ? ORDER BY rowid"
        return (pickle.loads(v) for (v,) in self._store.execute(query, (section, ascii(key))))

    def sizes(self, section: str) -> Iterator[tuple[str, int]]:
        """Each key, and how many values it has."""
        query = "SELECT key, count(*) FROM items WHERE section = ? GROUP BY key"
        return ((literal_eval(key), n) for key, n in self._store.execute(query, (section,)))

    def first(self, section: str, key: str = "") -> Any:
        return next(self.get(section, key), None)


def read_document(path: Path, encoding: str) -> Shelf:
    """Each top-level member as a section, and each item of a list as a value of its own.

    The items of a bare list are in the section "". An item's key is its `image_id`, if it has one.
    """
    if path.stat().st_size > tables.MAX_BYTES:
        raise tables.too_large(path)

    def key(section: str, value: Any) -> str:
        joined = section == "annotations" and isinstance(value, dict)
        return str(value.get("image_id", "")) if joined else ""

    with open_text(path, encoding) as file:
        try:
            return Shelf((s, key(s, value), value) for s, value in _Scanner(file).members())
        except (json.JSONDecodeError, RecursionError) as error:
            detail = getattr(error, "msg", first_line(error))
            raise TailwiseError(
                f"{path} is not valid JSON ({detail}). Export it again, or if it has one object on "
                "each line, give it the ending .jsonl."
            ) from error


class _Scanner:
    """Steps over the outer punctuation, and leaves every value to the `json` module."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0

    def members(self) -> Iterator[tuple[str, Any]]:
        if self._next() == "{":
            for _ in self._elements("}"):
                name = ascii(self._value())[1:-1]
                self._take(":")
                yield from ((name, item) for item in self._items())
        else:
            yield from (("", item) for item in self._items())
        self._take("")

    def _items(self) -> Iterator[Any]:
        for _ in self._elements("]") if self._next() == "[" else [None]:
            yield self._value()

    def _elements(self, closing: str) -> Iterator[None]:
        self._at += 1
        while self._next() != closing:
            yield
            if self._next() != closing:
                self._take(",")
        self._at += 1

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
            else:
                # Near the end of the text in hand, a number may go on.
                if end + 2 < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def _take(self, mark: str) -> None:
        if self._next() != mark:
            raise json.JSONDecodeError(f"Expecting {mark or 'its end'}", "", 0)
        self._at += 1

    def _next(self) -> str:
        while True:
            self._at = space.end() if (space := _SPACE.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        left = len(self._text) - self._at
        more = self._file.read(max(left, _CHARACTERS_PER_READ)) if left < _LARGEST_VALUE else ""
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
