"""The bytes of an image that is a cell of a Parquet file."""

import os
import tempfile
import threading
from array import array
from collections import OrderedDict
from typing import Any

from tailwise.data.decoders.limits import Refused

_ROWS_PER_BATCH = 16
_BUFFER_BYTES = 1 << 20
_MOST_SPOOLED_BYTES, _MOST_SPOOLED_GROUPS = 2_000_000_000, 100


class _RowGroup:
    """Parquet gives no row without its whole group, so the group waits in a temporary file."""

    def __init__(self, path: str, column: str, row: int) -> None:
        with opened(path) as table:
            column = column or "".join(image_columns(table.schema_arrow)[:1])
            if column not in image_columns(table.schema_arrow):
                raise Refused("the Parquet file has no such column of images")
            start = 0
            for group in range(table.num_row_groups):
                if row < start + (count := table.metadata.row_group(group).num_rows):
                    break
                start += count
            else:
                raise Refused("the Parquet file has no such row")
            self.rows, self.ends = range(start, start + count), array("q", [0])
            self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed when it is dropped)
            for batch in table.iter_batches(_ROWS_PER_BATCH, [group], [column], use_threads=False):
                for cell in batch.column(0).to_pylist():
                    self.file.write((cell["bytes"] if isinstance(cell, dict) else cell) or b"")
                    self.ends.append(self.file.tell())
            self.file.flush()

    def read(self, row: int) -> bytes:
        self.file.seek(start := self.ends[row - self.rows.start])
        return self.file.read(self.ends[row - self.rows.start + 1] - start)

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


_spooled: OrderedDict[tuple[object, int], _RowGroup] = OrderedDict()
_lock = threading.Lock()


def cell_bytes(path: str, column: str, row: int) -> bytes:
    """With no `column`, the first column of images."""
    status = os.stat(path)
    # A forked process would share the position in each temporary file.
    source = (os.getpid(), path, column, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with _lock:
        key = next((k for k, g in _spooled.items() if k[0] == source and row in g.rows), None)
        if key is None:
            while len(_spooled) >= _MOST_SPOOLED_GROUPS or (
                len(_spooled) > 1
                and sum(group.ends[-1] for group in _spooled.values()) > _MOST_SPOOLED_BYTES
            ):
                _spooled.popitem(last=False)
            group = _RowGroup(path, column, row)
            _spooled[key := (source, group.rows.start)] = group
        _spooled.move_to_end(key)
        return _spooled[key].read(row)


def opened(path: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise Refused("Parquet needs the 'parquet' extra: pip install pyarrow") from error
    return pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def image_columns(schema: Any) -> list[str]:
    """The columns of bytes, bare or in Hugging Face's pair of `bytes` and `path`."""
    import pyarrow

    def holds_bytes(kind: Any) -> bool:
        if pyarrow.types.is_struct(kind):
            return bool(kind.get_field_index("bytes") >= 0)
        return str(kind) in ("binary", "large_binary", "binary_view")

    return [field.name for field in schema if holds_bytes(field.type)]
