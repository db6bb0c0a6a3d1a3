"""How a run told its groups apart, in a form that new images can be read by."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tailwise.data.manifest import Entry, Manifest, clean_text
from tailwise.data.paths.locations import file_of, whole_of

_NO_GROUP = {"na", "n/a", "nan", "none", "null", "unknown", "-", "?"}


@dataclass(frozen=True)
class GroupRule:
    by: Literal["column", "folder", "name", "path"]
    value: str  # the column; how many folders up; a regular expression for the name, or the path
    classes: Sequence[str] = ()  # a folder of such a name is no group
    mixed: bool = False  # its groups hold several classes, as sites do

    def __str__(self) -> str:
        return {
            "column": f"the column '{self.value}'",
            "folder": "the folders inside each class",
            "name": "an id in the files' names",
            "path": f"the pattern {self.value}",
        }[self.by]

    def of(self, location: str, root: str, cells: Mapping[str, str]) -> str:
        """An image's group, or nothing."""
        if self.by == "column":
            cell = clean_text(cells.get(self.value) or "")
            return "" if cell.lower() in _NO_GROUP else cell
        path = clean_text(
            file_of(location).removeprefix(os.path.join(root, "")).replace(os.sep, "/")
        )
        *folders, name = path.split("/")
        if self.by == "folder":
            folder = folders[-int(self.value)] if len(folders) >= int(self.value) else ""
            return "" if folder in self.classes else folder
        match = re.search(self.value, path if self.by == "path" else os.path.splitext(name)[0])
        return "/".join(match.groups("") or [match[0]]) if match else ""

    def name_groups(self, manifest: Manifest) -> None:
        """Give the groups that come from file names, which are found after DATA is read."""
        for entry in manifest.used() if self.by == "name" else ():
            if not has_known_group(entry) and (group := self.of(entry.path, "", {})):
                entry.group, manifest.group_rule = group, self


def has_known_group(entry: Entry) -> bool:
    """A group that only ties the boxes or frames of one file says nothing of other files."""
    whole = whole_of(entry.path)
    return bool(entry.group) and not (whole != entry.path and whole.endswith(entry.group))
