"""Writing rows as CSV, JSON Lines, Excel or Parquet, a few at a time."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from tailwise.data.tables.spreadsheet import dump_csv
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, to_json
from tailwise.runs.outputs import Output

Row = dict[str, Any]

_EXCEL_ROWS, _EXCEL_CELL = 1_048_575, 32_767
_TIME_WIDTH = 20
_PARQUET_ROWS_AT_ONCE = 8192


def table_output(path: PathLike, overwrite: bool, inputs: list[Path], flag: str) -> Output:
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS or Path(path).is_dir():
        raise TailwiseError(f"{flag} must name a .csv, .jsonl, .xlsx or .parquet file, not {path}.")
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise TailwiseError(f"{flag} {path} needs the 'parquet' extra: pip install pyarrow")
    return Output(path, overwrite, inputs, flag)


def check_rows(out: Path, rows: int) -> None:
    if out.suffix.lower() == ".xlsx" and rows > _EXCEL_ROWS:
        raise TailwiseError(
            f"An Excel sheet holds {_EXCEL_ROWS:,} rows, and {out} would have {rows:,}. "
            "Write a .csv or .parquet file."
        )


def write_table(
    out: Output, columns: list[str], rows: Iterable[Row], types: dict[str, type]
) -> None:
    """`types` names the columns that are not text: float, int, bool, datetime or list (of text).

    A datetime is given as text, and stays so in every format but Excel's.
    """
    with out.writing() as scratch:
        _WRITERS[out.suffix](scratch, columns, iter(rows), types)


def _csv(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    marks = [column for column, kind in types.items() if kind is bool]
    worded = (row | {c: to_json(row[c]) for c in marks if c in row} for row in rows)
    dump_csv(out, columns, _lists_as_json(worded, types))


def _json_lines(out: Path, columns: list[str], rows: Iterator[Row], _: dict[str, type]) -> None:
    with out.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(to_json({c: row.get(c) for c in columns}, None) + "\n" for row in rows)


def _excel(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)
    book.properties.creator = "tailwise"
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for number, column in enumerate(columns, 1):
        if types.get(column) is datetime:  # which would show as #### in a narrower column
            sheet.column_dimensions[get_column_letter(number)].width = _TIME_WIDTH

    def cell(value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = ILLEGAL_CHARACTERS_RE.sub(lambda found: ascii(found[0])[1:-1], _encodable(value))
        if len(text) > _EXCEL_CELL:
            raise TailwiseError(
                f"An Excel cell holds {_EXCEL_CELL:,} characters, and one would have "
                f"{len(text):,}. Write a .csv or .parquet file."
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"  # or text that starts with = would become a formula
        return made

    with _lxml_errors_as_the_systems(), closing(sheet):
        sheet.append([cell(column) for column in columns])
        times = [column for column, kind in types.items() if kind is datetime]
        for row in _lists_as_json(rows, types):
            # Excel has no time zones, so it gets the camera's own clock.
            cells = row | {c: datetime.fromisoformat(row[c][:19]) for c in times if row.get(c)}
            sheet.append([cell(cells.get(column)) for column in columns])
    with ZipFile(out, "w", ZIP_DEFLATED) as archive:  # `book.save` leaves it open if the disk fills
        ExcelWriter(book, archive).save()


@contextmanager
def _lxml_errors_as_the_systems() -> Iterator[None]:
    """openpyxl writes with lxml if that is installed, which reports a full disk as IO_ENOSPC."""
    try:
        yield
    except Exception as error:
        if not str(error).startswith("IO_E") or not (code := getattr(errno, str(error)[3:], 0)):
            raise
        raise OSError(code, os.strerror(code)) from error


def _parquet(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    kinds = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}
    kinds |= {list: pa.list_(pa.string()), datetime: pa.string()}
    fields = [(_encodable(column), kinds[types.get(column, str)]) for column in columns]
    schema = pa.schema(fields)
    with (
        out.open("wb") as file,
        ParquetWriter(file, schema) as writer,
    ):
        while some := list(islice(rows, _PARQUET_ROWS_AT_ONCE)):
            arrays = [[_encodable(row.get(column)) for row in some] for column in columns]
            writer.write_table(pa.table(arrays, schema=schema))


_WRITERS: dict[str, Callable[[Path, list[str], Iterator[Row], dict[str, type]], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".xlsx": _excel,
    ".parquet": _parquet,
}


def _lists_as_json(rows: Iterator[Row], types: dict[str, type]) -> Iterator[Row]:
    lists = [column for column, kind in types.items() if kind is list]
    return (row | {c: to_json(row[c], None) for c in lists if row.get(c)} for row in rows)


def _encodable(value: Any) -> Any:
    """A file's name need not be valid Unicode."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
