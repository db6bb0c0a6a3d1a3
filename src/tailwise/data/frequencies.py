"""A table of how common each class is expected to be."""

import re
from pathlib import Path

from tailwise.data.manifest import clean_text
from tailwise.data.tables import LABEL_NAMES, Role, Table
from tailwise.errors import TailwiseError

_FREQUENCY_NAMES = ("frequency", "count", "prior", "probability", "share", "weight", "percent")
_NUMBER = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?) ?(%?)")


def read_frequencies(path: Path, encoding: str) -> dict[str, float]:
    roles = {
        "class": Role(LABEL_NAMES, "Call one column 'class'"),
        "frequency": Role(_FREQUENCY_NAMES, "Call one column 'frequency'"),
    }
    table = Table(path, encoding, roles)
    label = table.column("class")
    others = [column for column in table.columns if column != label]
    number = others[0] if len(others) == 1 else table.column("frequency")
    frequencies: dict[str, float] = {}
    for row in table:
        name, cell = clean_text(row[label]), row[number].strip()
        if name in frequencies:
            raise TailwiseError(f"{path} lists '{name}' twice. Keep one row per class.")
        # A comma is refused: 1,500 is one and a half in much of the world.
        if not (match := _NUMBER.fullmatch(cell)):
            raise TailwiseError(
                f"{path} gives '{name}' the frequency '{cell}'. Write a number of 0 or more, with "
                "a point for decimals and no thousands separator, such as 0.25 or 1500."
            )
        frequencies[name] = float(match[1]) / (100 if match[2] else 1)
    return frequencies
