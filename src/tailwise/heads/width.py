"""How many of a backbone's features a head should read."""

from collections.abc import Sequence

from tailwise.heads.examples import Examples


def choose_width(examples: Examples, folds: Sequence[int | None], widths: Sequence[int]) -> int:
    return widths[0]
