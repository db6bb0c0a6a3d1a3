"""CSV files that a spreadsheet will not run, and that read back unchanged."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tailwise.files import replacing

_BYTES_AT_ONCE = 2**20
MAX_CELL = 1_000_000
# The limit is process-wide, and by default refuses the outline of one detailed object.
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))

# Apostrophes already there count too, or reading could not tell them from ours.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
AN_ERROR = "a spreadsheet's error in place of a label"
# As Excel writes them in several languages, and as LibreOffice does.
ERROR = re.compile(r"#(N/[ABD]|NV|N\.D\.|Н/Д|I/T|SAKNAS|¿?¡?[A-ZÀ-Я_/0]{3,}[!?])|Err:5\d\d")  # noqa: RUF001


def is_error(cell: str) -> bool:
    """Whether it is what a failed formula leaves, such as #N/A."""
    return bool(ERROR.fullmatch(cell))


def escape(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as scratch:
        dump_csv(scratch, columns, rows)


def dump_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write in place. Excel reads UTF-8 only after a byte-order mark, which ASCII goes without."""
    with path.open("w+", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape, columns))
        writer.writerows([escape(row.get(column)) for column in columns] for row in rows)
        file.seek(0)
        is_ascii = all(map(str.isascii, file))
    if not is_ascii:
        _prepend(path, codecs.BOM_UTF8)


def copy_csv(
    source: Path, path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
) -> None:
    """Copy a file that `dump_csv` wrote, with more rows at its end."""
    more = io.StringIO(newline="")
    csv.writer(more).writerows([escape(row.get(column)) for column in columns] for row in rows)
    content = source.read_bytes().removeprefix(codecs.BOM_UTF8)
    content += more.getvalue().encode(errors="backslashreplace")
    path.write_bytes(content if content.isascii() else codecs.BOM_UTF8 + content)


def _prepend(path: Path, start: bytes) -> None:
    with path.open("rb+") as file:
        while block := file.read(_BYTES_AT_ONCE):
            file.seek(-len(block), os.SEEK_CUR)
            shifted = start + block
            file.write(shifted[: len(block)])
            start = shifted[len(block) :]
        file.write(start)


def read_csv(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a file that `write_csv` wrote. Users' tables go through `tables`."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file, restval=""):
            yield {column: unescape(cell) for column, cell in row.items() if column is not None}
