"""Users' CSV, TSV and xlsx tables, as rows of text. Nothing is ever retyped."""

import codecs
import csv
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from tailwise.console import some_of
from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import clean_text
from tailwise.data.spreadsheet import MAX_CELL, unescape
from tailwise.errors import TailwiseError, first_line

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
LABEL_NAMES = ("label", "class", "category", "species")
MAX_BYTES = 2_000_000_000
MAX_ROWS = 10_000_000
_MAX_WORKBOOK_BYTES = 200_000_000
_BYTES_PER_READ = 1 << 22
_COLUMN_TYPES = {"[t]", "[f]"}  # the row below EcoTaxa's header
_HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Role:
    """A column to look for: by the name that the user gave, else by its usual names."""

    usual: tuple[str, ...]
    remedy: str
    given: str = ""
    rarer: tuple[str, ...] = ()  # these count only where no column has a usual name


class NoColumn(TailwiseError):
    """The table may be about something else."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


class Table:
    """A table whose header has been found. Its rows are read as they are asked for."""

    def __init__(self, path: Path, encoding: str, roles: Mapping[str, Role]) -> None:
        self.path, self._encoding, self._roles = path, encoding, roles
        check_size(path)
        self._delimiter, self._header_row, self._header = self._find_header()
        self.columns = _distinct(self._header)
        self.name = str(path)

    def __iter__(self) -> Iterator[dict[str, str]]:
        rows = islice(enumerate(self._cells(self._delimiter), 1), self._header_row + 1, None)
        for number, cells in rows:
            if any(cell.strip() for cell in cells[len(self.columns) :]):
                raise TailwiseError(
                    f"Row {number} of {self.path} has more cells than the header. Name every "
                    "column, and put quotes around a cell that contains the separator."
                )
            if any(cell.strip() for cell in cells) and not _names_types(cells):
                yield dict.fromkeys(self.columns, "") | dict(zip(self.columns, cells, strict=False))

    def candidates(self, role: str) -> list[str]:
        return [self.columns[i] for i in self._matches(role, self._header)]

    def column(self, role: str, required: bool = True) -> str:
        """The column that plays a role; empty if there is none and none is required."""
        found, given = self.candidates(role), self._roles[role].given
        if len(found) == 1 or not (found or required or given):
            return "".join(found)
        wanted = f"column '{given}'" if given else f"{role} column"
        message = (
            f"{self.name} has {'more than one' if found else 'no'} {wanted}. "
            f"Its columns are {some_of(self.columns, 30)}. {self._roles[role].remedy}."
        )
        raise TailwiseError(message) if found else NoColumn(message, role)

    def named(self, *names: str) -> list[str]:
        """The columns of these names, in this order, whatever their case and spacing."""
        return [column for name in names for column in self.columns if plain(column) == name]

    def _find_header(self) -> tuple[str, int, list[str]]:
        """The row and the separator that show the most roles, since titles may come first."""
        delimiters = "," if self.path.suffix.lower() == ".xlsx" else ",;\t|"
        rows = [
            (delimiter, number, [clean_text(cell) for cell in cells])
            for delimiter in delimiters
            for number, cells in enumerate(
                islice(self._cells(delimiter, strict=False), _HEADER_SEARCH_ROWS)
            )
        ]

        def likeness(row: tuple[str, int, list[str]]) -> tuple[int, ...]:
            _, number, cells = row
            filled = sum(map(bool, cells))
            roles = list(self._roles)[:2]
            usual = [bool(self._matches(role, cells, rarer=False)) for role in roles]
            found = [bool(self._matches(role, cells)) for role in roles]
            return (*found, *usual, min(filled, 2), -number, filled)

        if not any(any(cells) for _, _, cells in rows):
            raise TailwiseError(f"{self.path} is empty. It needs a header, with rows below it.")
        return max(rows, key=likeness)

    def _matches(self, role: str, header: list[str], rarer: bool = True) -> list[int]:
        if given := clean_text(self._roles[role].given):
            exact = [i for i, name in enumerate(_distinct(header)) if name == given]
            return exact or [i for i, name in enumerate(header) if plain(name) == plain(given)]
        taken = {plain(other.given) for other in self._roles.values() if other.given}
        names = {i: name for i, name in enumerate(map(plain, header)) if name not in taken}
        found = [i for i, name in names.items() if name in self._roles[role].usual]
        if found or not rarer:
            return found
        return [i for i, name in names.items() if name in self._roles[role].rarer]

    def _cells(self, delimiter: str, strict: bool = True) -> Iterator[list[str]]:
        if self.path.suffix.lower() == ".xlsx":
            yield from _sheet_cells(self.path)
            return
        lines = text_lines(self.path, self._encoding)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                # A quote that is never closed swallows the rows after it without a word.
                if strict and reader.line_num > start and any(map(_holds_rows, cells)):
                    raise csv.Error("a quote is not closed")
                start = reader.line_num + 1
                yield [unescape(cell) for cell in cells]
        except csv.Error as error:
            if strict:
                raise TailwiseError(
                    f"Line {start} of {self.path} is not valid CSV: {error}. Check its quotes."
                ) from error


def check_size(path: Path) -> None:
    """Refuse a table beyond the limits, without parsing it."""
    if not path.is_file():
        raise TailwiseError(f"{path} is not a file. Check the path.")
    size, limit, feeds, returns = path.stat().st_size, MAX_BYTES, 0, 0
    if path.suffix.lower() == ".xlsx" and zipfile.is_zipfile(path):
        limit = min(limit, _MAX_WORKBOOK_BYTES)
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    elif MAX_ROWS < size <= limit:
        with path.open("rb") as file:
            while max(feeds, returns) <= MAX_ROWS + 1 and (part := file.read(_BYTES_PER_READ)):
                feeds, returns = feeds + part.count(b"\n"), returns + part.count(b"\r")
    if size > limit or max(feeds, returns) > MAX_ROWS + 1:
        raise too_large(path)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as file:
        while line := file.readline(MAX_CELL + 3):
            if len(line) > MAX_CELL and len(line.rstrip("\r\n")) > MAX_CELL:
                raise too_large(path)
            yield line


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding).name
        file = path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError as error:
        raise TailwiseError(f"--encoding '{encoding}' is unknown. Try cp1252 or utf-16.") from error
    try:
        with file:
            yield file
    except UnicodeError as error:
        raise TailwiseError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding "
            "with --encoding (cp1252 and utf-16 are usual on Windows)."
        ) from error


def too_large(path: object) -> TailwiseError:
    return TailwiseError(
        f"{path} is beyond the limit for a table: {MAX_ROWS:,} rows, {MAX_BYTES // 10**9} GB "
        f"({_MAX_WORKBOOK_BYTES // 10**6} MB unpacked for xlsx), and {MAX_CELL:,} characters a "
        "line or a cell. Drop spare columns or rows, or use folders."
    )


def _names_types(cells: list[str]) -> bool:
    if _COLUMN_TYPES.isdisjoint(cells):
        return False
    filled = [cell for cell in map(str.strip, cells) if cell]
    return 2 * sum(cell in _COLUMN_TYPES for cell in filled) > len(filled)


def _sheet_cells(path: Path) -> Iterator[list[str]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            sheet = next(s for s in book.worksheets if s.sheet_state == "visible")
            sheet.reset_dimensions()  # some programs declare the wrong ones
            for number, row in enumerate(sheet.iter_rows()):
                if number > MAX_ROWS and any(cell.value is not None for cell in row):
                    raise too_large(path)
                yield [_as_shown(cell) for cell in row]
        finally:
            book.close()
    except TailwiseError:
        raise
    except Exception as error:
        raise TailwiseError(
            f"{path} is not a readable xlsx workbook ({first_line(error)}). Save it again as "
            "xlsx or as CSV UTF-8."
        ) from error


def _as_shown(cell: Any) -> str:
    """A cell as its user sees it: the number 7 in the format 000 is the label 007."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else unescape(str(value))
    whole, point, decimals = cell.number_format.partition(".")
    if set(whole + decimals) == {"0"}:
        return f"{value:0{len(whole + point + decimals)}.{len(decimals)}f}"
    return str(int(value) if value == int(value) else value)


def _holds_rows(cell: str) -> bool:
    later_lines = cell.lower().partition("\n")[2]
    return any(suffix + after in later_lines for suffix in SUFFIXES for after in ",;\t|\r\n")


def plain(name: str) -> str:
    return "".join(c for c in name.casefold() if c not in " _-.")


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        names[name if name and name not in names else f"{name or 'column'}_{number}"] = None
    return list(names)
