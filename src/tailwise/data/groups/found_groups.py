"""Groups that DATA shows though nobody named them: by a column, or by a folder for each subject."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from tailwise.config import DataOptions
from tailwise.data.groups.group_rule import GroupRule
from tailwise.data.manifest import SPLIT_NAMES, Entry, clean_text
from tailwise.data.paths.locations import file_of
from tailwise.data.tables.text_tables import plain

_SUBJECTS = (
    "patient|subject|participant|donor|lesion|specimen|individual|slide|plate|site|station|camera"
    "|deployment|location|hospital|transect|track|burst|video|event|episode|session|visit"
)
# By themselves these more often name a kind, or a place within a burst.
_ONLY_WITH_ID = "seq|sequence|animal|plant|tree|mouse|case|study|scene"
_COLUMN = re.compile(f"({_SUBJECTS})(id|uid|name|code|number|num|nr|no)?|({_ONLY_WITH_ID})(id|uid)")
_ECOTAXA = {"imgfilename", "objectid"}  # elsewhere, an object_id counts the boxes of one image
_LEAST_AGREEMENT = 0.75  # of images with their group's commonest label, if groups are subjects

Candidates = dict[GroupRule, list[str]]  # the group that each rule gives to each image


@lru_cache(maxsize=64)
def group_columns(columns: tuple[str, ...]) -> list[str]:
    """Those whose names say that they hold a subject or a place."""
    ecotaxa = _ECOTAXA.issubset(map(plain, columns))
    return [
        c for c in columns if _COLUMN.fullmatch(plain(c)) or (ecotaxa and plain(c) == "objectid")
    ]


def group_cells(row: Mapping[str, str]) -> dict[str, str]:
    return {column: row[column] for column in group_columns(tuple(row))}


def has_groups(rows: Iterable[Mapping[str, str]]) -> bool:
    return any(map(repeats, _by_columns([*map(group_cells, rows)]).values()))


def find_groups(
    entries: Sequence[Entry], cells: Sequence[Mapping[str, str]], root: str
) -> tuple[GroupRule | None, list[str]]:
    """Give the entries their groups. Returns the rule, and warnings. `cells` are `group_cells`."""
    columns = _by_columns(cells)
    rule = adopt_widest(entries, columns) or adopt_widest(entries, _by_folders(entries, root))
    warnings = [
        f"Most classes are of a single '{column.value}', so none can be held out, and the scores "
        "hold only for those that you have. Add images of others to each class."
        for column, names in columns.items()
        if repeats(names) and not can_be_held_out(entries, names)
    ]
    return rule, warnings[:1]


def rule_to_keep(
    found: GroupRule | None, options: DataOptions, entries: Sequence[Entry]
) -> GroupRule | None:
    """The rule that was given or found, with all that it needs to be used on new images."""
    if options.group_pattern:
        found = GroupRule("path", options.group_pattern)
    elif options.named_group_column:
        found = GroupRule("column", options.named_group_column)
    if not found:
        return None
    cells = Counter((entry.group, entry.label) for entry in entries if entry.group)
    commonest = {group: count for (group, _), count in reversed(cells.most_common())}
    classes = sorted({entry.label for entry in entries}) if found.by == "folder" else ()
    mixed = sum(commonest.values()) < _LEAST_AGREEMENT * cells.total()
    return replace(found, classes=classes, mixed=mixed)


def _by_columns(rows: Sequence[Mapping[str, str]]) -> Candidates:
    rules = [GroupRule("column", c) for c in dict.fromkeys(c for row in rows for c in row)]
    return {rule: [rule.of("", "", row) for row in rows] for rule in rules}


def _by_folders(entries: Sequence[Entry], root: str) -> Candidates:
    """For each depth at which most images have a folder inside that of their class."""
    root = os.path.join(root, "")
    depths = [_depth_in_class(entry, root) for entry in entries]
    found: Candidates = {}
    for up in range(1, 1 + sorted(depths)[len(depths) // 2] if depths else 0):
        rule = GroupRule("folder", str(up))
        found[rule] = [
            rule.of(entry.path, root, {}) if depth >= up else ""
            for entry, depth in zip(entries, depths, strict=True)
        ]
    return found


def repeats(names: Iterable[str]) -> bool:
    """Whether there are several groups, and one of them has two images."""
    sizes = Counter(filter(None, names))
    return 1 < len(sizes) < sizes.total()


def can_be_held_out(entries: Collection[Entry], names: Sequence[str]) -> bool:
    """Not if most classes are one group each: such a column is the label by another name."""
    groups = defaultdict[str, set[str | int]](set)
    for row, (entry, name) in enumerate(zip(entries, names, strict=True)):
        groups[entry.label].add(name or row)
    sizes = Counter(entry.label for entry in entries)
    parted = [len(groups[label]) > 1 for label, size in sizes.items() if size > 1]
    return repeats(names) and 2 * sum(parted) >= len(parted)


def adopt_widest(entries: Collection[Entry], candidates: Candidates) -> GroupRule | None:
    """Give the entries the largest groups that can be held out: patients, before their lesions."""
    usable = {rule: names for rule, names in candidates.items() if can_be_held_out(entries, names)}
    if not usable:
        return None
    rule = max(usable, key=lambda rule: _pairs(usable[rule]))
    for entry, name in zip(entries, usable[rule], strict=True):
        entry.group = entry.group or name
    return rule


def announcement(rule: GroupRule, entries: Iterable[Entry]) -> str:
    example = next(entry.group for entry in entries if entry.group)
    return (
        f"Groups, such as '{example}', are taken from {rule}, and each stays on one side of every "
        "split. If they are no subjects or places, add --group-column none."
    )


def _pairs(names: Iterable[str]) -> int:
    return sum(size * (size - 1) for size in Counter(filter(None, names)).values())


def _depth_in_class(entry: Entry, root: str) -> int:
    """How many folders lie between an image and that of its class, or that of its split there."""
    folders = clean_text(file_of(entry.path).removeprefix(root)).split(os.sep)[:-1]
    if entry.label not in folders:
        return 0
    inside = folders[folders.index(entry.label) + 1 :]
    return len(inside) - (bool(inside) and inside[0].lower() in SPLIT_NAMES)
