"""The list of inputs that every later stage works from."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tailwise.data.spreadsheet import read_csv, write_csv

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
    *("burst", "origin"),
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
    row: int = -1  # of its features, once they are computed
    taken: float | None = None  # its capture time, in seconds
    burst: str = ""  # shared with the frames and near-copies that were found to belong with it
    origin: str = ""  # what a labels file did to it: "relabelled" or "added"

    @property
    def status(self) -> str:
        return "skipped" if self.reason else "ok"


@dataclass
class Manifest:
    entries: list[Entry]
    ignored: int = 0  # files that are no images at all
    warnings: list[str] = field(default_factory=list)
    amendments: dict[str, Any] = field(default_factory=dict)  # what a labels file did

    def used(self, *splits: str) -> list[Entry]:
        return [e for e in self.entries if not e.reason and (not splits or e.split in splits)]

    def class_counts(self) -> dict[str, int]:
        """Training images per class, in the order that numbers the classes."""
        return dict(sorted(Counter(entry.label for entry in self.used("train")).items()))

    def added_counts(self) -> Counter[str]:
        return Counter(entry.label for entry in self.used("train") if entry.origin == "added")

    def write(self, path: Path) -> None:
        rows = ({column: getattr(entry, column) for column in _COLUMNS} for entry in self.entries)
        write_csv(path, _COLUMNS, rows)

    def first_difference(self, earlier: Path) -> str | None:
        """How these images differ from those in a written manifest. Moving them is no change."""
        before = [row for row in read_csv(earlier) if row["status"] == "ok"]
        now = self.used()
        old = [(row["digest"], row["label"], row["split"], row["group"]) for row in before]
        new = [(entry.digest, entry.label, entry.split, entry.group) for entry in now]
        if old == new:
            return None
        old_keys, new_keys = Counter(key[:2] for key in old), Counter(key[:2] for key in new)
        for entry, key in zip(now, new, strict=True):
            if new_keys[key[:2]] > old_keys[key[:2]]:
                return f"{entry.path} is new, changed or relabelled"
        for row, key in zip(before, old, strict=True):
            if old_keys[key[:2]] > new_keys[key[:2]]:
                return f"{row['path']} is gone"
        return "the images' order, groups or splits are different"


def clean_text(text: str) -> str:
    """One spelling for a name, however it was typed or stored."""
    text = text.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text).translate(_NO_BREAK_SPACES).strip()
