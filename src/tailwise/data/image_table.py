"""Images and labels from a table."""

import os
import unicodedata
from pathlib import Path

from tailwise.config import DataOptions
from tailwise.data.manifest import SPLIT_NAMES, Entry, Manifest, clean_text
from tailwise.data.tables import LABEL_NAMES, Role, Table
from tailwise.errors import TailwiseError

_PATH_NAMES = ("path", "file", "filename", "image", "filepath", "imagepath")


class ImageTable(Table):
    def __init__(self, path: Path, options: DataOptions) -> None:
        roles = {
            "path": Role(_PATH_NAMES, "Name it with --path-column", options.path_column),
            "label": Role(LABEL_NAMES, "Name it with --label-column", options.label_column),
            "group": Role(("group",), "Name it with --group-column", options.group_column),
            "split": Role(("split",), "Rename all but one"),
        }
        super().__init__(path, options.encoding, roles)
        self.path_column = self.column("path")
        self._root = image_root(path, options)

    def image_path(self, row: dict[str, str]) -> str:
        return locate(self._root, row[self.path_column])


def read_table(path: Path, options: DataOptions) -> Manifest:
    table = ImageTable(path, options)
    label, group = table.column("label"), table.column("group", required=False)
    split_column = table.column("split", required=False)
    manifest = Manifest([])
    seen: set[tuple[str, str, str]] = set()
    for row in table:
        entry = Entry(table.image_path(row), clean_text(row[label]), clean_text(row.get(group, "")))
        split = clean_text(row.get(split_column, ""))
        entry.split = SPLIT_NAMES.get(split.lower() or "train", "")
        key = (entry.path, entry.label, entry.split)
        if not entry.path:
            entry.reason = "empty path"
        elif not entry.label:
            entry.reason = "empty label"
        elif not entry.split:
            entry.reason = f"split '{split}' is not train, val or test"
        elif key in seen:
            entry.reason = "row given twice"
        seen.add(key)
        manifest.entries.append(entry)
    return manifest


def image_root(table: Path, options: DataOptions) -> str:
    if options.root and not os.path.isdir(options.root):
        raise TailwiseError(f"--root {options.root} is not a folder. Check the path.")
    return os.path.abspath(options.root or table.parent)


def locate(root: str, cell: str) -> str:
    """The file that a cell means, whichever system the table was written on."""
    if not (name := cell.strip().replace("\\", "/")):
        return ""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    paths = [os.path.normpath(os.path.join(root, s)) for s in dict.fromkeys(spellings)]
    return next((path for path in paths[1:] if os.path.exists(path)), paths[0])
