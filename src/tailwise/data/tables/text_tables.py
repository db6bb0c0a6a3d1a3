"""Users' CSV, TSV and xlsx tables, as rows of text. Nothing is ever retyped."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tailwise.console import some_of
from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import clean_text
from tailwise.data.tables.spreadsheet import MAX_CELL, unescape
from tailwise.data.tables.text import encoding_of, encoding_remarks, open_text
from tailwise.data.tables.workbooks import Workbook
from tailwise.errors import TailwiseError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
LABEL_NAMES = ("label", "class", "category", "species")
FOLDER_NAMES = ("relativepath", "folder", "directory", "dir", "subfolder", "subdir", "foldername")
MAX_BYTES = 2_000_000_000
MAX_ROWS = 10_000_000
_MAX_WORKBOOK_BYTES = 200_000_000
_BYTES_PER_READ = 1 << 22
_COLUMN_TYPES = {"[t]", "[f]"}  # the row below EcoTaxa's header
_MISSING = frozenset(("NA", "NaN", "NULL", "\\N"))  # as R and databases write it
_HEADER_SEARCH_ROWS = 50
_SHEET = "sheet"  # a column that is added where several are read, and may give splits or groups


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


class _Header(NamedTuple):
    part: str  # a workbook's sheet, or the separator of a text file
    row: int
    names: list[str]
    written: bool = True


class Table:
    """A table whose header has been found. Its rows are read as they are asked for."""

    quotes_text = False  # as R does, so a bare NA is an empty cell. Known once rows are read.

    def __init__(self, path: Path, encoding: str, roles: Mapping[str, Role]) -> None:
        self.path, self.name, self._roles = path, str(path), roles
        self.remarks: list[str] = []
        self.warnings: list[str] = []
        check_size(path)
        self._book = Workbook(path) if path.suffix.lower() == ".xlsx" else None
        self._encoding = "utf-8" if self._book else encoding_of(path, encoding)
        self.remarks += encoding_remarks(self._encoding)
        shown = [name for name, seen in self._book.is_visible.items() if seen] if self._book else []
        if not (first := self._find_header(shown or list(",;\t|"))):
            raise TailwiseError(f"{self.path} is empty. It needs a header, with rows below it.")
        self._parts, self._header = [first], first.names
        self.columns = _distinct(self._header)
        if not first.written:
            self.remarks.append("no header")
        if self._book:
            self._add_sheets(self._book, first)

    def __iter__(self) -> Iterator[dict[str, str]]:
        for header in self._parts:
            sheet = {_SHEET: header.part} if self._parts[1:] else {}
            yield from (
                dict.fromkeys(self.columns, "") | sheet | row for row in self._under(header)
            )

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

    def _under(self, header: _Header) -> Iterator[dict[str, str]]:
        columns = _distinct(header.names)
        for number, cells in islice(enumerate(self._cells(header.part), 1), header.row + 1, None):
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise TailwiseError(
                    f"Row {number} of {self.path} has more cells than the header. Name every "
                    "column, and put quotes around a cell that contains the separator."
                )
            if any(cell.strip() for cell in cells) and not _names_types(cells):
                if number > MAX_ROWS + 1:
                    raise too_large(self.path)
                yield dict(zip(columns, cells, strict=False))

    def _find_header(self, parts: list[str]) -> _Header | None:
        """The row and the part that show the most roles, since titles and notes may come first."""
        rows = [
            _Header(part, number, [clean_text(cell) for cell in cells])
            for part in parts
            for number, cells in enumerate(
                islice(self._cells(part, strict=False), _HEADER_SEARCH_ROWS)
            )
            if any(map(str.strip, cells))
        ]

        def likeness(row: _Header) -> tuple[int, ...]:
            filled, roles = sum(map(bool, row.names)), list(self._roles)[:2]
            usual = [bool(self._matches(role, row.names, rarer=False)) for role in roles]
            found = [bool(self._matches(role, row.names)) for role in roles]
            order = -parts.index(row.part) if self._book else 0
            return (*found, *usual, min(filled, 2), order, -row.row, filled)

        best = max(rows, key=likeness, default=None)
        if best and "path" in self._roles and any(map(_is_image, best.names)):
            return _in_place_of_a_header(best, rows)
        return _with_row_names(best, rows) if best and not self._book else best

    def _add_sheets(self, book: Workbook, first: _Header) -> None:
        """Those that list more images under the same headings are read too."""

        def headings(header: _Header) -> list[list[str]]:
            roles = list(self._roles)[:2]
            return [[header.names[i] for i in self._matches(r, header.names)] for r in roles]

        def images(header: _Header) -> set[str]:
            """Each with its folder, if a column gives one."""
            paths = self.candidates("path")
            columns = paths and paths + self.named(*FOLDER_NAMES)
            return {"/".join(row.get(c, "") for c in columns) for row in self._under(header)}

        others = [h for s in book.is_visible if s != first.part and (h := self._find_header([s]))]
        alike = [h for h in others if book.is_visible[h.part] and headings(h) == headings(first)]
        seen = images(first) if alike and "path" in self._roles else None
        for header in alike:
            if seen is not None and 2 * len(seen & (own := images(header))) < len(own):
                seen |= own
                self._parts.append(header)
        read = [header.part for header in self._parts]
        if self._parts[1:]:
            columns = [column for header in self._parts for column in _distinct(header.names)]
            self.columns = self._header = list(dict.fromkeys([*columns, _SHEET]))
        if others:
            self.remarks.append(f"the sheet{'s' * bool(read[1:])} {some_of(read)}")
        if unread := [header.part for header in others if header.part not in read]:
            self.warnings.append(
                f"Nothing is read from {some_of(unread)} in {self.path.name}. To use such a sheet, "
                f"add its rows to '{first.part}', or save it as a file of its own."
            )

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

    def _cells(self, part: str, strict: bool = True) -> Iterator[list[str]]:
        if self._book:
            yield from self._book.rows(part)
            return
        record: list[str] = []  # the lines of the row in hand

        def lines() -> Iterator[str]:
            for line in text_lines(self.path, self._encoding):
                record.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=part, skipinitialspace=True)
        start, quotes_text = 1, False
        try:
            for cells in reader:
                # A quote that is never closed swallows the rows after it without a word.
                if strict and reader.line_num > start and any(map(_holds_rows, cells)):
                    raise csv.Error("a quote is not closed")
                start = reader.line_num + 1
                if not quotes_text and start <= _HEADER_SEARCH_ROWS:
                    quotes_text = _is_all_quoted("".join(record), cells, part)
                    self.quotes_text |= quotes_text and strict
                if quotes_text and not _MISSING.isdisjoint(cells):
                    cells = _without_missing("".join(record), part)
                record.clear()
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


def too_large(path: object) -> TailwiseError:
    return TailwiseError(
        f"{path} is beyond the limit for a table: {MAX_ROWS:,} rows, {MAX_BYTES // 10**9} GB "
        f"({_MAX_WORKBOOK_BYTES // 10**6} MB unpacked for xlsx), and {MAX_CELL:,} characters a "
        "line or a cell. Drop spare columns or rows, or use folders."
    )


def _is_image(cell: str) -> bool:
    return cell.lower().strip('"').endswith(SUFFIXES)


def _in_place_of_a_header(first: _Header, rows: list[_Header]) -> _Header:
    """For a table that starts with its first image. One other column can only be the labels."""
    cells = [row.names for row in rows if row.part == first.part]
    used = sorted({number for row in cells for number, cell in enumerate(row) if cell})
    names = [""] * max(map(len, cells))
    if len(used) == 2:
        names[used[0]] = names[used[1]] = "label"
    names[[*map(_is_image, first.names)].index(True)] = "path"
    return _Header(first.part, first.row - 1, names, written=False)


def _is_all_quoted(record: str, cells: list[str], separator: str) -> bool:
    """Whether a row shows that its writer quotes all text, and not only where it must."""
    quoted = separator.join('"{}"'.format(cell.replace('"', '""')) for cell in cells)
    needless = any(cell and {*cell}.isdisjoint(',;\t|"\n') for cell in cells)
    return (
        len(cells) > 1
        and needless
        and record.strip().removeprefix(separator)
        in (quoted, quoted.removeprefix(f'""{separator}'))
    )


def _without_missing(record: str, separator: str) -> list[str]:
    """The cells of a row, with each bare NA or its like as an empty one."""
    cell = re.compile(rf' *"(?:[^"]|"")*"|[^{re.escape(separator)}\r\n]+')
    text = cell.sub(lambda found: "" if found[0].strip() in _MISSING else found[0], record)
    return next(
        csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), []
    )


def _with_row_names(header: _Header, rows: list[_Header]) -> _Header:
    """R's write.table numbers its rows, and gives that column no heading."""
    below = [row.names for row in rows if row.part == header.part and row.row > header.row]
    numbered = all(len(row) == len(header.names) + 1 and row[0].isdecimal() for row in below)
    is_shifted = below and numbered and any(row[-1] for row in below)
    return header._replace(names=["", *header.names]) if is_shifted else header


def _names_types(cells: list[str]) -> bool:
    if _COLUMN_TYPES.isdisjoint(cells):
        return False
    filled = [cell for cell in map(str.strip, cells) if cell]
    return 2 * sum(cell in _COLUMN_TYPES for cell in filled) > len(filled)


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
