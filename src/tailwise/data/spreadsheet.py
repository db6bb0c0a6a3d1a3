"""CSV files that a spreadsheet will not run, and that read back unchanged."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tailwise.files import replacing

MAX_CELL = 1_000_000
# The limit is process-wide, and by default refuses the outline of one detailed object.
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))

# Apostrophes already there count too, or reading could not tell them from ours.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape, columns))
        writer.writerows([escape(row.get(column)) for column in columns] for row in rows)


def read_csv(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a file that `write_csv` wrote. Users' tables go through `tables`."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            yield {column: unescape(cell) for column, cell in row.items()}
