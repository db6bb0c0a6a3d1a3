"""Writing rows as CSV, JSON Lines, Excel or Parquet, a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from tailwise.data.outputs import check_output, has_columns
from tailwise.data.spreadsheet import write_csv
from tailwise.errors import TailwiseError
from tailwise.files import replacing, to_json

Row = dict[str, Any]

_EXCEL_ROWS, _EXCEL_CELL = 1_048_575, 32_767
_PARQUET_ROWS_AT_ONCE = 8192
_AUTHOR = "tailwise"


def check_table(
    out: Path, first_columns: Sequence[str], overwrite: bool, inputs: list[Path], flag: str
) -> None:
    """Refuse, before any work, a table that cannot be written or would replace the user's."""
    suffix = out.suffix.lower()
    if suffix not in _WRITERS or out.is_dir():
        raise TailwiseError(f"{flag} must name a .csv, .jsonl, .xlsx or .parquet file, not {out}.")
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise TailwiseError(f"{flag} {out} needs the 'parquet' extra: pip install pyarrow")
    if not (above := next(p for p in out.absolute().parents if p.exists())).is_dir():
        raise TailwiseError(f"{flag} {out} cannot be written: {above} is not a folder.")

    def is_ours(path: Path) -> bool:
        header = {".xlsx": _excel_header, ".parquet": _parquet_header}.get(suffix)
        if not header:
            return has_columns(*first_columns)(path)
        return header(path)[: len(first_columns)] == [*first_columns]

    check_output(out, is_ours, overwrite, inputs=inputs, flag=flag)


def check_rows(out: Path, rows: int) -> None:
    if out.suffix.lower() == ".xlsx" and rows > _EXCEL_ROWS:
        raise TailwiseError(
            f"An Excel sheet holds {_EXCEL_ROWS:,} rows, and {out} would have {rows:,}. "
            "Write a .csv or .parquet file."
        )


def write_table(out: Path, columns: list[str], rows: Iterable[Row], types: dict[str, type]) -> None:
    """`types` names the columns that are not text: float, int, or list for a list of text."""
    _WRITERS[out.suffix.lower()](out, columns, iter(rows), types)


def _csv(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    write_csv(out, columns, _lists_as_json(rows, types))


def _json_lines(out: Path, columns: list[str], rows: Iterator[Row], _: dict[str, type]) -> None:
    with (
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(to_json({c: row.get(c) for c in columns}, None) + "\n" for row in rows)


def _excel(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    book.properties.creator = _AUTHOR
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = ILLEGAL_CHARACTERS_RE.sub(lambda found: ascii(found[0])[1:-1], _encodable(value))
        if len(text) > _EXCEL_CELL:
            raise TailwiseError(
                f"An Excel cell holds {_EXCEL_CELL:,} characters, and one of {out} would have "
                f"{len(text):,}. Write a .csv or .parquet file."
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"  # or text that starts with = would become a formula
        return made

    try:
        sheet.append([cell(column) for column in columns])
        for row in _lists_as_json(rows, types):
            sheet.append([cell(row.get(column)) for column in columns])
    finally:
        sheet.close()
    with replacing(out) as scratch:
        book.save(scratch)


def _parquet(out: Path, columns: list[str], rows: Iterator[Row], types: dict[str, type]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    kinds = {float: pa.float64(), int: pa.int64(), list: pa.list_(pa.string()), str: pa.string()}
    fields = [(_encodable(column), kinds[types.get(column, str)]) for column in columns]
    schema = pa.schema(fields, {"written_by": _AUTHOR})
    with (
        replacing(out) as scratch,
        scratch.open("wb") as file,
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


def _excel_header(path: Path) -> list[Any]:
    """Empty once someone has saved it: the workbook may then hold their work."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True)
        about = book.properties
        untouched = about.creator == _AUTHOR and about.lastModifiedBy is None
        return list(next(book.active.values)) if untouched and len(book.sheetnames) == 1 else []


def _parquet_header(path: Path) -> list[Any]:
    from pyarrow.parquet import read_schema

    schema = read_schema(path)
    return list(schema.names) if schema.metadata[b"written_by"] == _AUTHOR.encode() else []


def _lists_as_json(rows: Iterator[Row], types: dict[str, type]) -> Iterator[Row]:
    lists = [column for column, kind in types.items() if kind is list]
    return (row | {c: to_json(row[c], None) for c in lists if row.get(c)} for row in rows)


def _encodable(value: Any) -> Any:
    """A file's name need not be valid Unicode."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
