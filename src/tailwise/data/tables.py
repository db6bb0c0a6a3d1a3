"""Users' CSV, TSV and xlsx tables, as rows of text. Nothing is ever retyped."""

import codecs
import csv
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tailwise.console import some_of
from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import clean_text
from tailwise.data.spreadsheet import unescape
from tailwise.errors import TailwiseError, first_line

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
LABEL_NAMES = ("label", "class", "category", "species")
MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
_MAX_LINE = 1_000_000
_HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Role:
    """A column to look for: by the name that the user gave, else by its usual names."""

    usual: tuple[str, ...]
    remedy: str
    given: str = ""


class Table:
    """A table whose header has been found. Its rows are read as they are asked for."""

    def __init__(self, path: Path, encoding: str, roles: Mapping[str, Role]) -> None:
        self.path, self._encoding, self._roles = path, encoding, roles
        check_size(path)
        self._delimiter, self._header_row, self._header = self._find_header()
        self.columns = _distinct(self._header)

    def __iter__(self) -> Iterator[dict[str, str]]:
        rows = islice(enumerate(self._cells(self._delimiter), 1), self._header_row + 1, None)
        for number, cells in rows:
            if any(cell.strip() for cell in cells[len(self.columns) :]):
                raise TailwiseError(
                    f"Row {number} of {self.path} has more cells than the header. Name every "
                    "column, and put quotes around a cell that contains the separator."
                )
            if any(cell.strip() for cell in cells):
                yield dict.fromkeys(self.columns, "") | dict(zip(self.columns, cells, strict=False))

    def candidates(self, role: str) -> list[str]:
        return [self.columns[i] for i in self._matches(role, self._header)]

    def column(self, role: str, required: bool = True) -> str:
        """The column that plays a role; empty if there is none and none is required."""
        found, given = self.candidates(role), self._roles[role].given
        if len(found) == 1 or not (found or required or given):
            return "".join(found)
        wanted = f"column '{given}'" if given else f"{role} column"
        raise TailwiseError(
            f"{self.path} has {'more than one' if found else 'no'} {wanted}. "
            f"Its columns are {some_of(self.columns, 30)}. {self._roles[role].remedy}."
        )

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
            found = [bool(self._matches(role, cells)) for role in list(self._roles)[:2]]
            return (*found, min(filled, 2), -number, filled)

        if not any(any(cells) for _, _, cells in rows):
            raise TailwiseError(f"{self.path} is empty. It needs a header, with rows below it.")
        return max(rows, key=likeness)

    def _matches(self, role: str, header: list[str]) -> list[int]:
        if given := clean_text(self._roles[role].given):
            exact = [i for i, name in enumerate(_distinct(header)) if name == given]
            return exact or [i for i, name in enumerate(header) if _plain(name) == _plain(given)]
        free = {*self._roles[role].usual} - {_plain(other.given) for other in self._roles.values()}
        return [i for i, name in enumerate(header) if _plain(name) in free]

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
    size, rows = path.stat().st_size, 0
    if path.suffix.lower() == ".xlsx" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    elif size <= MAX_BYTES:
        content = path.read_bytes()
        rows = max(content.count(b"\n"), content.count(b"\r")) - 1
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise _too_large(path)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        codec = codecs.lookup(encoding).name
        with path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="") as file:
            while line := file.readline(_MAX_LINE):
                if len(line) == _MAX_LINE:
                    raise _too_large(path)
                yield line
    except LookupError as error:
        raise TailwiseError(f"--encoding '{encoding}' is unknown. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise TailwiseError(
            f"{path} is not {encoding.upper()} text. Save it as CSV UTF-8, or name its encoding "
            "with --encoding (cp1252 and utf-16 are usual on Windows)."
        ) from error


def _too_large(path: Path) -> TailwiseError:
    return TailwiseError(
        f"{path} is beyond the limit for a table: {MAX_ROWS:,} rows, {MAX_BYTES // 10**6} MB "
        f"unpacked and {_MAX_LINE:,} characters a line. Drop spare columns or rows, or use folders."
    )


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
                    raise _too_large(path)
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


def _plain(name: str) -> str:
    return "".join(c for c in name.casefold() if c not in " _-")


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        names[name if name and name not in names else f"{name or 'column'}_{number}"] = None
    return list(names)
