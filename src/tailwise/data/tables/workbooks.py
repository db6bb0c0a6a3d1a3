"""The cells of an xlsx workbook, as its user sees them."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.parsers import expat

from tailwise.data.tables.spreadsheet import unescape
from tailwise.errors import TailwiseError, first_line


class Workbook:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._merged: dict[str, dict[int, list[tuple[int, int]]]] = {}
        with self._opened() as book:
            self.is_visible = {s.title: s.sheet_state == "visible" for s in book.worksheets}

    def rows(self, name: str) -> Iterator[list[str]]:
        """A cell that is merged downwards belongs to each of its rows."""
        with self._opened() as book:
            sheet = book[name]
            sheet.reset_dimensions()  # some programs declare the wrong ones
            if name not in self._merged:
                self._merged[name] = _merged_down(sheet)
            carried: dict[int, tuple[str, int]] = {}
            for number, row in enumerate(sheet.iter_rows(), 1):
                cells = [_as_shown(cell) for cell in row]
                for column, last in self._merged[name].get(number, ()):
                    carried[column] = "".join(cells[column : column + 1]), last
                for column, (text, last) in carried.items():
                    if number <= last:
                        cells += [""] * (column + 1 - len(cells))
                        cells[column] = text
                yield cells

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import openpyxl

        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                book = openpyxl.load_workbook(self._path, read_only=True, data_only=True)
            with closing(book):
                yield book
        except Exception as error:
            raise TailwiseError(
                f"{self._path} is not a readable xlsx workbook ({first_line(error)}). Save it "
                "again as xlsx or as CSV UTF-8."
            ) from error


def _merged_down(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, the column and the last row. openpyxl knows them only with all in memory."""
    from openpyxl.utils import range_boundaries

    merged = defaultdict(list)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            left, top, _, bottom = range_boundaries(attributes["ref"])
            merged[top].append((left - 1, bottom))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with sheet._get_source() as source:
        parser.ParseFile(source)
    return merged


def _as_shown(cell: Any) -> str:
    """The number 7 in the format 000 is the label 007."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else unescape(str(value))
    whole, point, decimals = cell.number_format.partition(".")
    if set(whole + decimals) == {"0"}:
        return f"{value:0{len(whole + point + decimals)}.{len(decimals)}f}"
    return str(int(value) if value == int(value) else value)
