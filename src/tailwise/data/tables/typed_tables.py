"""JSON Lines, Parquet and data frames, as the same rows of text that a CSV file gives."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tailwise.data.decoders import parquet
from tailwise.data.decoders.limits import Refused
from tailwise.data.origin import Frame, describe
from tailwise.data.paths.locations import Location
from tailwise.data.tables import text_tables as tables
from tailwise.data.tables.json_stream import DECODER
from tailwise.data.tables.text import encoding_of, encoding_remarks
from tailwise.data.tables.text_tables import (
    NoColumn,
    Role,
    Table,
    check_size,
    text_lines,
    too_large,
)
from tailwise.errors import TailwiseError, first_line

LINES_SUFFIXES = (".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
ORIGINAL_NAME = "original_path"  # of an image whose bytes are in the table
_ROWS_PER_BATCH = 1024

Rows = Callable[[], Iterable[Mapping[str, Any]]]


class RowTable(Table):
    """Rows of named values. `known` gives the columns that a format has for some roles."""

    quotes_text = True  # its gaps are typed, so NA is text

    def __init__(
        self,
        name: object,
        rows: Rows,
        roles: Mapping[str, Role],
        columns: Iterable[str] | None = None,
        known: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.name, self._rows, self._roles, self._known = str(name), rows, roles, known or {}
        self.remarks, self.warnings = [], []
        if columns is None:
            columns = (column for row in rows() for column in row)
        self.columns = self._header = [column for column in dict.fromkeys(columns) if column]

        if not self.columns:
            raise NoColumn(f"{name} lists no images. Check the path.", "path")

    def __iter__(self) -> Iterator[dict[str, str]]:
        return (self.as_text(row) for row in self._rows())

    def as_text(self, row: Mapping[str, Any]) -> dict[str, str]:
        return {column: as_text(row.get(column)) for column in self.columns}

    def candidates(self, role: str) -> list[str]:
        known = [] if self._roles[role].given else self._known.get(role, [])
        return [column for column in known if column in self.columns] or super().candidates(role)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        value = value.tolist()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():  # as whole numbers with gaps are stored
        return str(int(value))
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    return str(value)


def lines_table(path: Path, encoding: str, roles: Mapping[str, Role]) -> RowTable:
    check_size(path)
    encoding = encoding_of(path, encoding)

    def rows() -> Iterator[dict[str, Any]]:
        for number, line in enumerate(text_lines(path, encoding), 1):
            try:
                row = DECODER.decode(line) if line.strip() else {}
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise TailwiseError(
                    f"Line {number} of {path} is not a JSON object. Write one on each line, as in "
                    '{"path": "1.jpg", "label": "fox"}.'
                )
            if row:
                yield row

    table = RowTable(path, rows, roles)
    table.remarks += encoding_remarks(encoding)
    return table


def frame_table(data: Frame, roles: Mapping[str, Role]) -> RowTable:
    import narwhals

    try:
        frame: Any = narwhals.from_native(data)
        frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    except (TypeError, ValueError) as error:
        raise TailwiseError(
            f"Cannot read {describe(data)} ({first_line(error)}). Give a pandas or polars frame "
            "whose columns have different names."
        ) from error
    if len(frame) > tables.MAX_ROWS:
        raise too_large(describe(data))
    names = [str(column) for column in frame.columns]

    def cells(column: Any) -> list[Any]:
        values = column.to_list()
        if any(isinstance(v.get("bytes") if isinstance(v, dict) else v, bytes) for v in values):
            raise TailwiseError(
                f"The frame's column '{column.name}' holds bytes. Drop it, or if those are the "
                "images, save the frame as a Parquet file and give that."
            )
        return [None if gap else v for v, gap in zip(values, column.is_null(), strict=True)]

    def rows() -> Iterator[dict[str, Any]]:
        for start in range(0, len(frame), _ROWS_PER_BATCH):
            columns = map(cells, frame[start : start + _ROWS_PER_BATCH].iter_columns())
            yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))

    return RowTable("The frame", rows, roles, names)


class ParquetTable(RowTable):
    """A cell that holds an image reads as its location. The bytes stay in the file."""

    def __init__(self, path: Path, roles: Mapping[str, Role]) -> None:
        self._path = path
        with self._opened() as file:
            schema, count = file.schema_arrow, file.metadata.num_rows
            self._names = _class_names(schema.metadata or {})
            self._leaves = [column.path for column in file.schema]
        if count > tables.MAX_ROWS:
            raise too_large(path)
        self._images = parquet.image_columns(schema)
        self._others = [name for name in schema.names if name not in self._images]
        named = [ORIGINAL_NAME] * any(f"{name}.path" in self._leaves for name in self._images[:1])
        known = {
            "path": ["image"] if "image" in self._images else self._images,
            "label": ["label"] if "label" in self._names else list(self._names),
        }
        super().__init__(path, self._read, roles, [*schema.names, *named], known)

    def _read(self) -> Iterator[dict[str, Any]]:
        number = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                stored = file.metadata.row_group(group)
                wanted = self._others + [self._needed(name, stored) for name in self._images]
                whole = any(name in wanted for name in self._images)
                size = 16 if whole else _ROWS_PER_BATCH
                for batch in file.iter_batches(size, [group], wanted, use_threads=False):
                    for row in batch.to_pylist():
                        yield self._completed(row, number)
                        number += 1

    def _needed(self, column: str, group: Any) -> str:
        """The bytes are read only where some rows may give a path instead."""
        if f"{column}.path" not in self._leaves:
            return ""
        counts = group.column(self._leaves.index(f"{column}.bytes")).statistics
        return f"{column}.path" if counts and counts.null_count == 0 else column

    def _completed(self, row: dict[str, Any], number: int) -> dict[str, Any]:
        for index, column in enumerate(self._images):
            cell = row.get(column) or {}
            row.setdefault(ORIGINAL_NAME, cell.get("path"))
            place = Location(os.path.abspath(self._path), number, column if index else "")
            row[column] = str(place) if cell.get("bytes", True) else cell.get("path")
        for column, names in self._names.items():
            codes = row[column] if isinstance(row.get(column), list) else [row.get(column)]
            # Hugging Face marks an unlabelled row with -1.
            found = [names[c] for c in codes if isinstance(c, int) and 0 <= c < len(names)]
            if not any(isinstance(code, str) for code in codes):
                row[column] = found if len(found) > 1 else "".join(found)
        return row

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with parquet.opened(os.fspath(self._path)) as file:
                yield file
        except Refused as error:
            raise TailwiseError(f"Cannot read {self._path}: {error}") from error
        except (OSError, ValueError, NotImplementedError) as error:
            raise TailwiseError(
                f"{self._path} is not a readable Parquet file ({first_line(error)}). "
                "Download or save it again."
            ) from error


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores class numbers, and their names in the schema."""
    described = json.loads(metadata.get(b"huggingface", "{}"))
    features = described.get("info", described).get("features") or {}
    kinds = {c: f.get("feature", f) for c, f in features.items() if isinstance(f, dict)}
    return {c: kind["names"] for c, kind in kinds.items() if kind.get("names")}
