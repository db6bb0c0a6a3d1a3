"""A list of results that prints as a table and turns into a data frame."""

import html
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from tailwise.console import printable

if TYPE_CHECKING:
    import pandas
    import polars

_Row = TypeVar("_Row", bound=Mapping[str, object])

_ROWS_SHOWN, _WIDEST_CELL = 10, 40


class Rows(list[_Row]):
    """A list with a dict for each row."""

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._by_column())

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self._by_column(), strict=False)

    def __repr__(self) -> str:
        if not self:
            return "[]"
        cells, more = self._shown()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join([*lines, more]).rstrip()

    def _repr_html_(self) -> str:
        (header, *body), more = self._shown()
        rows = [_in_tags("th", header), *(_in_tags("td", row) for row in body)]
        return f"<table>{''.join(rows)}</table>" + (f"<p>{more}</p>" if more else "")

    def _by_column(self, most: int | None = None) -> dict[str, list[object]]:
        rows = self[:most]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}

    def _shown(self) -> tuple[list[list[str]], str]:
        """Return the header and first rows as text, less empty columns, and a line on the rest."""
        columns = [
            [_cell(name), *map(_cell, values)]
            for name, values in self._by_column(_ROWS_SHOWN).items()
            if any(value is not None for value in values)
        ]
        more = f"and {len(self) - _ROWS_SHOWN:,} more" if len(self) > _ROWS_SHOWN else ""
        return [list(row) for row in zip(*columns, strict=True)] or [[]], more


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return printable(text if len(text) <= _WIDEST_CELL else "..." + text[3 - _WIDEST_CELL :])


def _in_tags(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"
