"""The rule for an output file: a command replaces only what the same command wrote earlier."""

import csv
import json
from collections.abc import Callable, Iterable
from pathlib import Path

from tailwise.data.run_folder import belongs_to_run
from tailwise.errors import TailwiseError

_LONGEST_LINE = 2**20


def check_output(
    out: Path,
    is_ours: Callable[[Path], bool],
    overwrite: bool,
    *,
    inputs: Iterable[Path] = (),
    flag: str = "--out",
) -> None:
    """Refuse, before any work, to write over an input, a run's file, or a file of the user's.

    `is_ours` looks inside an existing file. If it fails, the file counts as the user's.
    """
    if not out.exists():
        return
    if any(path.exists() and out.samefile(path) for path in inputs):
        raise TailwiseError(f"{flag} {out} would replace an input. Choose another name.")
    if belongs_to_run(out):
        raise TailwiseError(f"{flag} {out} is part of a run. Choose another name.")
    if not out.is_file():
        raise TailwiseError(f"{flag} must name a file, and {out} is not one.")
    if not overwrite and out.stat().st_size and not _recognised(out, is_ours):
        raise TailwiseError(
            f"{flag} {out} exists, and is not an earlier result of this command. "
            "Choose another name, or add --overwrite."
        )


def has_columns(*names: str) -> Callable[[Path], bool]:
    """Recognises a CSV or JSON Lines file by the columns that it starts with."""

    def is_ours(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            line = file.readline(_LONGEST_LINE)
        columns = json.loads(line) if path.suffix.lower() == ".jsonl" else next(csv.reader([line]))
        return tuple(columns)[: len(names)] == names

    return is_ours


def _recognised(path: Path, is_ours: Callable[[Path], bool]) -> bool:
    try:
        return is_ours(path)
    except Exception:  # each format's reader fails in its own way on a file of another kind
        return False
