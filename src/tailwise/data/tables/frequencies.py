"""A table of a number for each class: how common it is expected to be, or what missing it costs."""

import math
import re
from pathlib import Path

from tailwise.data.audit.account import announce_once
from tailwise.data.manifest import clean_text
from tailwise.data.tables.text_tables import LABEL_NAMES, Role, Table
from tailwise.errors import TailwiseError

_FREQUENCY_NAMES = ("frequency", "count", "prior", "probability", "share", "weight", "percent")
_COST_NAMES = ("cost", "costs", "penalty", "price")
_CURRENCIES = " $€£¥"
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|somme|suma)\W*", re.I)
# By decimal mark: thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBERS = {
    mark: re.compile(
        rf"\+?((?:(?:[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d{1,2})?) ?(%?)"
    )
    for mark, other in (".,", ",.")
}
_ROUNDING = 0.02


def read_frequencies(path: Path, encoding: str) -> dict[str, float]:
    return _read(path, encoding, _FREQUENCY_NAMES)


def read_costs(path: Path, encoding: str) -> dict[str, float]:
    if not (costs := _read(path, encoding, _COST_NAMES)):
        raise TailwiseError(f"{path} has no rows. Give each costly class a row.")
    return costs


def _read(path: Path, encoding: str, names: tuple[str, ...]) -> dict[str, float]:
    what = names[0]
    roles = {
        "class": Role(LABEL_NAMES, "Call one column 'class'"),
        what: Role(names, f"Call one column '{what}'"),
    }
    table = Table(path, encoding, roles)
    announce_once(path, table.remarks, table.warnings)
    label = table.column("class")
    others = [column for column in table.columns if column != label]
    number = others[0] if len(others) == 1 else table.column(what)
    cells: dict[str, str] = {}
    for row in table:
        name, cell = clean_text(row[label]), clean_text(row[number]).strip(_CURRENCIES)
        if name in cells:
            raise TailwiseError(f"{path} lists '{name}' twice. Keep one row per class.")
        # A total that is a formula has no value until a spreadsheet has worked it out.
        if not (_is_total(name) and cell[:1] in ("", "=")):
            cells[name] = cell
    mark = _decimal_mark(path, cells, what)
    frequencies = {name: _value(cell, mark) for name, cell in cells.items()}
    for name in [name for name in frequencies if _is_total(name)]:
        if math.isclose(2 * frequencies[name], sum(frequencies.values()), rel_tol=_ROUNDING):
            del frequencies[name]
    return frequencies


def _is_total(name: str) -> bool:
    return not name or bool(_TOTAL.fullmatch(name))


def _decimal_mark(path: Path, cells: dict[str, str], what: str) -> str:
    """The one that suits every cell. Alone, 1,500 is one and a half in much of the world."""
    marks, unclear = list(_NUMBERS), None
    for name, cell in cells.items():
        marks = [mark for mark in marks if _NUMBERS[mark].fullmatch(cell)]
        if not marks or "," in cell:
            unclear = name
        if not marks:
            break
    if unclear is not None and len(marks) != 1:
        raise TailwiseError(
            f"{path} gives '{unclear}' the {what} '{cells[unclear]}'. Write a number of 0 or "
            "more, with a point for decimals and no thousands separator, such as 0.25 or 1500."
        )
    return marks[0]


def _value(cell: str, mark: str) -> float:
    digits = re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(mark, ".")
    return float(digits) / (100 if cell.endswith("%") else 1)
