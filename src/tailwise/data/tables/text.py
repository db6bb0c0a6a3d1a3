"""Users' files as text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from tailwise.errors import TailwiseError

_AS_EXCEL_SAVES = ["utf_8", "utf_16", "cp1252"]  # in the order in which they are believed
_SAMPLE_BYTES = 1 << 16


def encoding_of(path: Path, given: str) -> str:
    """The name of the encoding that was given, or else of the one that the file is in."""
    if not given:
        matches = from_bytes(_sample(path), cp_isolation=_AS_EXCEL_SAVES, threshold=1e9)
        possible = {name for match in matches for name in match.could_be_from_charset}
        given = next((name for name in _AS_EXCEL_SAVES if name in possible), "utf-8")
    try:
        return codecs.lookup(given).name
    except LookupError as error:
        raise TailwiseError(f"--encoding '{given}' is unknown. Try cp1252 or utf-16.") from error


def encoding_remarks(encoding: str) -> list[str]:
    return [] if encoding == "utf-8" else [f"text in {encoding} (--encoding names another)"]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    codec = encoding_of(path, encoding)
    try:
        with path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="") as file:
            yield file
    except (UnicodeError, LookupError) as error:
        raise TailwiseError(
            f"{path} is not {codec.upper()} text. Save it as UTF-8, or name its encoding "
            "with --encoding (cp1252 and utf-16 are usual on Windows)."
        ) from error


def _sample(path: Path) -> bytes:
    """The first part that is not plain ASCII, up to a place between two characters."""
    with path.open("rb") as file:
        part = next(
            (p for p in iter(lambda: file.read(_SAMPLE_BYTES), b"") if not p.isascii()), b""
        )
        while not part[-2:].isascii() and len(part) < 2 * _SAMPLE_BYTES and (more := file.read(2)):
            part += more
    return part
