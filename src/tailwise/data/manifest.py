"""The list of inputs that every later stage works from."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailwise.data.tables.spreadsheet import write_csv

if TYPE_CHECKING:
    from tailwise.data.groups.group_rule import GroupRule

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_NO_BREAK_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ")
_COLUMNS = (
    *("path", "label", "group", "split", "status", "reason", "fold", "digest"),
    *("burst", "origin", "data_label", "unit", "drawn"),
)


@dataclass(slots=True)
class Entry:
    path: str
    label: str
    group: str = ""
    split: str = "train"
    reason: str = ""  # why it is skipped; empty if it is used
    held_out: bool = False  # tailwise, not the user, put it in the val split
    fold: int | None = None  # the cross-validation fold that scores it
    digest: str = ""  # of the file's bytes
    pixel_digest: str = ""
    taken: float | None = None  # its capture time, in seconds
    burst: str = ""  # shared with the frames and near-copies that were found to belong with it
    origin: str = ""  # what a labels file did to it: "relabelled" or "added"
    unit: str = (
        ""  # shared with all that stays on its side of a split: see collection/grouping/units.py
    )
    data_label: str = ""  # the label that DATA gives it, if a labels file changed that
    drawn: bool = False  # a labels file added it, and it was drawn at random and not chosen

    @property
    def is_chosen(self) -> bool:
        """Whether it was picked for labelling, and so is no fair sample of anything."""
        return self.origin == "added" and not self.drawn

    @property
    def status(self) -> str:
        return "skipped" if self.reason else "ok"

    @classmethod
    def of_row(cls, row: Mapping[str, str]) -> "Entry":
        """From a row of manifest.csv, in any format."""
        texts: dict[str, Any] = {c: row.get(c, "") for c in _COLUMNS if c not in ("status", "fold")}
        texts["drawn"] = bool(texts["drawn"])
        return cls(**texts, fold=int(row["fold"]) if row.get("fold") else None)

    def row(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in _COLUMNS} | {"drawn": self.drawn or ""}


@dataclass
class Manifest:
    entries: list[Entry]
    ignored: int = 0  # files that are no images at all
    warnings: list[str] = field(default_factory=list)
    amendments: dict[str, Any] = field(default_factory=dict)  # what a labels file did
    group_rule: "GroupRule | None" = None  # if groups were found unasked

    def used(self, *splits: str) -> list[Entry]:
        return [e for e in self.entries if not e.reason and (not splits or e.split in splits)]

    def class_counts(self) -> dict[str, int]:
        """Training images per class, in the order that numbers the classes."""
        return dict(sorted(Counter(entry.label for entry in self.used("train")).items()))

    def write(self, path: Path) -> None:
        write_csv(path, _COLUMNS, map(Entry.row, self.entries))


def clean_text(text: str) -> str:
    """One spelling for a name, however it was typed or stored."""
    text = text.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text).translate(_NO_BREAK_SPACES).strip()
