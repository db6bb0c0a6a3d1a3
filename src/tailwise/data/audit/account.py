"""The first lines of every command: how its input was read, and what was left out."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tailwise import console
from tailwise.data.audit.left_out import LeftOut
from tailwise.data.formats.base import Reader
from tailwise.data.manifest import Manifest
from tailwise.data.origin import is_first_process
from tailwise.data.paths.locations import file_of
from tailwise.data.taxonomy.tree import Lineages

_CLASSES_SHOWN = 12
_said: set[tuple[str, str]] = set()


@dataclass
class ReadManifest(Manifest):
    read_as: str = ""  # the format and the splits
    groups_read: str = ""  # how many groups DATA itself gives, and from what
    root: str = ""
    unread: LeftOut = field(default_factory=LeftOut)  # what gave no entry
    lineages: Lineages = field(default_factory=dict)  # the ranks that the format gives

    def left_out(self) -> LeftOut:
        """With the entries that are used, this is all that DATA holds."""
        left = self.unread.joined()
        for entry in self.entries:
            if entry.reason:
                left.add(entry.reason, os.path.dirname(file_of(entry.path)))
        return left


def left_out_rows(manifest: Manifest) -> list[dict[str, Any]]:
    return manifest.left_out().rows(manifest.root) if isinstance(manifest, ReadManifest) else []


def groups_used(manifest: Manifest) -> str:
    """Say which groups stay on one side of a split, whether they were read or guessed."""
    if not (rule := manifest.group_rule) or rule.by != "name":
        return getattr(manifest, "groups_read", "")
    names = [*dict.fromkeys(entry.group for entry in manifest.used() if entry.group)]
    example = f", such as '{names[0]}'" if names else ""
    return f"{console.counted(len(names), 'group')} from {rule}{example}"


def announce_contents(manifest: ReadManifest) -> None:
    classes = Counter(entry.label for entry in manifest.used()).most_common()
    shown = [f"'{name}' ({count:,})" for name, count in classes]
    if (hidden := len(shown) - _CLASSES_SHOWN) > 1:
        shown[_CLASSES_SHOWN // 2 : -_CLASSES_SHOWN // 2] = [f"{hidden:,} more"]
    if classes and is_first_process():
        console.note(f"Found {console.counted(len(classes), 'class')}: {', '.join(shown)}.")
    announce_left_out(manifest.left_out(), manifest.root)


def announce_left_out(left_out: LeftOut, root: str) -> None:
    for line in left_out.lines(root) if is_first_process() else ():
        console.note(line)


def announce(name: object, reader: Reader, facts: list[str]) -> None:
    columns = [f"{role} from {console.some_of(c)}" for role, c in reader.roles.items() if c]
    if is_first_process():
        parts = "; ".join([*columns, *reader.remarks, *facts])
        console.note(f"Read {name} as {reader.format}: {parts}.")


def announce_once(name: object, remarks: list[str], warnings: list[str]) -> None:
    """What was assumed of a file that a command may read many times."""
    lines = [(console.note, f"Read {name}: {'; '.join(remarks)}.")] * bool(remarks)
    for tell, line in lines + [(console.warn, warning) for warning in warnings]:
        if is_first_process() and (str(name), line) not in _said:
            _said.add((str(name), line))
            tell(line)


def boxes_fact(count: int) -> list[str]:
    return [f"{count:,} cut out by a box (--boxes none takes whole images)"] * bool(count)
