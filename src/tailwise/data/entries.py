"""A reader's records as the entries of a manifest."""

import os
from collections import Counter
from collections.abc import Iterator

from tailwise.console import counted
from tailwise.data.audit.account import ReadManifest, announce, boxes_fact
from tailwise.data.audit.listed_classes import skip_listed_classes
from tailwise.data.clips import clips_fact, with_frames
from tailwise.data.formats.base import Reader, Reading
from tailwise.data.groups.found_groups import find_groups, group_cells
from tailwise.data.groups.given_groups import Grouping, tie_crops
from tailwise.data.manifest import SPLIT_NAMES, Entry
from tailwise.data.paths.locations import parse
from tailwise.data.tables.typed_tables import ORIGINAL_NAME


def manifest_of(name: str, reader: Reader, reading: Reading) -> ReadManifest:
    """Also says how it was read."""
    grouping, entries = Grouping(reading.options, reader.root), []
    seen: set[tuple[str, str, str]] = set()
    source = "--group-pattern" if reading.options.group_pattern else "DICOM's patients"
    cells, roles = [], {column for columns in reader.roles.values() for column in columns}
    for record in with_frames(reader):
        group = grouping.of(record.location, record.group, record.fields.get(ORIGINAL_NAME, ""))
        split = record.split or ("" if "train, val" in record.reason else "train")
        entry = Entry(record.location, record.label, group, split, record.reason)
        if reader.lists_files:
            if (key := (entry.path, entry.label, split)) in seen:
                entry.reason = entry.reason or "row given twice"
            seen.add(key)
        entries.append(entry)
        cells.append({c: v for c, v in group_cells(record.fields).items() if c not in roles})
    manifest = ReadManifest(entries, len(reader.ignored), reader.all_warnings())
    manifest.root, manifest.unread = reader.root, reader.ignored
    manifest.lineages = reader.lineages
    if reader.lists_files:
        column = "".join(reader.roles.get("label", ()))
        manifest.warnings += skip_listed_classes(entries, column)
    used = manifest.used()
    options = reading.options
    if not (options.group_column or options.group_pattern or any(e.group for e in used)):
        cells = [own for own, entry in zip(cells, entries, strict=True) if not entry.reason]
        manifest.group_rule, warnings = find_groups(used, cells, reader.root)
        manifest.warnings += warnings
        source = f"{manifest.group_rule} (--group-column none for no groups)"
    alone = [entry.path for entry in used if not entry.group]
    manifest.warnings += grouping.warnings(len(used) - len(alone), len(used), "".join(alone[:1]))
    groups = {entry.group for entry in used} - {""}
    if len(groups) == 1 and not alone and _are_assumed(reader, reading):
        manifest.warnings.append(
            f"Every image is of '{groups.pop()}', so there are no groups to hold out, and the "
            "scores hold only for that one site or patient."
        )
        for entry in entries:
            entry.group = ""
    tie_crops(used, reader.root)
    if reader.lists_files and reading.wants_splits:
        manifest.warnings += _held_out_folders(used, reader.root)

    splits = Counter(entry.split for entry in used)
    sizes = ", ".join(f"{splits[s]:,} {s}" for s in ("train", "val", "test") if splits[s])
    facts = [sizes if splits.keys() - {"train"} else "no splits"]
    facts += [counted(len(groups), "group") if groups else "no groups"]
    if groups and (options.group_pattern or manifest.group_rule or not reader.roles.get("group")):
        facts[-1] += f" from {source}"
        reader.roles.pop("group", None)
    facts += clips_fact(len({at.file for e in used if (at := parse(e.path)).time is not None}))
    facts += boxes_fact(sum(bool(parse(entry.path).box) for entry in used))
    announce(name, reader, facts)
    manifest.groups_read = facts.pop(1)  # training may yet find groups in the names
    manifest.read_as = f"{reader.format}: {'; '.join(facts)}"
    return manifest


def _are_assumed(reader: Reader, reading: Reading) -> bool:
    """Whether the groups are the format's own, and not the user's choice."""
    options, columns = reading.options, [c.lower() for c in reader.roles.get("group", ())]
    return not (options.named_group_column or options.group_pattern or "group" in columns)


def _held_out_folders(entries: list[Entry], root: str) -> Iterator[str]:
    if any(entry.split != "train" for entry in entries):
        return
    places = Counter((os.path.dirname(entry.path), entry.label) for entry in entries)
    found = Counter[str]()
    for (folder, label), count in places.items():
        names = folder.removeprefix(root).split(os.sep) if folder.startswith(root) else []
        for split in {SPLIT_NAMES.get(name.lower(), "") for name in names if name != label}:
            found[split] += count
    if found["train"] and (held := found["val"] + found["test"]):
        yield (
            f"The table has no split column, so it trains on {counted(held, 'image')} from val or "
            "test folders. Add a column called split, or give --split-column none."
        )
