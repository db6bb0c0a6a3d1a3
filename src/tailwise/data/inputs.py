"""Unlabelled input for prediction, in any format, never held in memory at once."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from tailwise import console
from tailwise.config import DataOptions
from tailwise.data.audit.account import announce, announce_left_out, boxes_fact
from tailwise.data.clips import clips_fact, with_frames
from tailwise.data.formats import open_data, with_detections
from tailwise.data.formats.base import Reader, Reading
from tailwise.data.formats.pool import Pool
from tailwise.data.groups.found_groups import repeats
from tailwise.data.groups.given_groups import Grouping
from tailwise.data.groups.group_rule import GroupRule
from tailwise.data.manifest import clean_text
from tailwise.data.origin import Frame, Several, describe, is_first_process, is_frame, paths_among
from tailwise.data.paths.locations import parse
from tailwise.data.tables.typed_tables import ORIGINAL_NAME
from tailwise.errors import TailwiseError

_BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")


class Inputs:
    def __init__(self, given: Several, options: DataOptions) -> None:
        paths = cast(Frame, given) if is_frame(given) else paths_among(given)
        self._paths, self._reading = paths, Reading(options, labelled=False)
        reader = self._reader
        self._grouping = Grouping(options, reader.root)
        self.group_column = "".join(reader.roles.get("group", ()))
        self._rule: GroupRule | None = None
        self._length, boxes, grouped, alone = 0, 0, 0, ""
        self._has_labels = bool(reader.roles.get("label"))
        # Counting reads a table to its end, so a broken one is refused before any work.
        clips = set()
        for record in with_frames(reader):
            if (place := parse(record.location)).time is not None:
                clips.add(place.file)
            self._length += 1
            self._has_labels |= bool(record.label)
            boxes += bool(place.box)
            if self.group_of(record.location, record.fields):
                grouped += 1
            else:
                alone = alone or record.location
        name = _name(paths)
        if not self._length:
            remedy = " ".join(reader.all_warnings()) or "Check the path."
            raise TailwiseError(f"{name} has no images. {remedy}")
        self.has_boxes, self.has_groups = bool(boxes), bool(grouped)
        warnings = [*reader.all_warnings(), *self._grouping.warnings(grouped, self._length, alone)]
        facts = [console.counted(self._length, "image"), "in groups" if grouped else "no groups"]
        self.has_clips = bool(clips)
        announce(name, reader, facts + clips_fact(len(clips)) + boxes_fact(boxes))
        announce_left_out(reader.ignored, reader.root)
        if is_first_process():
            for warning in warnings:
                console.warn(warning)

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        """A reader may hold open files, so another process makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    @property
    def options(self) -> DataOptions:
        return self._reading.options

    @property
    def root(self) -> str:
        return self._reader.root

    def extra_columns(self, taken: Collection[str]) -> list[str]:
        return [*self._own_columns(), *self._carried(taken)]

    def jobs(self, taken: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each location, with its `path` and its extra columns. `taken` are the output's own."""
        carried, label_column = self._carried(taken), "".join(self._reader.roles.get("label", ()))
        for record in with_frames(self._reader):
            fields: dict[str, Any] = {"path": record.name}
            if self._has_labels:
                fields["label"] = record.label or clean_text(record.fields.get(label_column, ""))
            if self.has_boxes:
                box = parse(record.location).box
                numbers = (
                    [round(number, 6) for number in box[:4]] if box and box.width else [None] * 4
                )
                fields |= zip(_BOX_COLUMNS, numbers, strict=True)
            yield (
                record.location,
                fields | {n: record.fields.get(c, "") for n, c in carried.items()},
            )

    def group_as(self, rule: GroupRule | None) -> None:
        """Take a run's rule, if it fits these images and nothing else was said of their groups."""
        if not rule or self.has_groups or self.options.group_column:
            return
        names = (rule.of(record.location, self.root, record.fields) for record in self._reader)
        if any(names) if rule.by == "column" else repeats(names):
            self._rule, self.has_groups = rule, True
            if is_first_process():
                console.note(
                    f"Groups are from {rule}, as in training (--group-column none for none)."
                )

    def group_of(self, location: str, fields: dict[str, Any]) -> str:
        """The group of one of `jobs`; empty if it has none."""
        if self._rule:
            return self._rule.of(location, self.root, fields)
        renamed = f"input_{self.group_column}"
        column = (
            renamed
            if renamed in fields and renamed not in self._reader.columns
            else self.group_column
        )
        return self._grouping.of(location, fields.get(column, ""), fields.get(ORIGINAL_NAME, ""))

    @cached_property
    def _reader(self) -> Reader:
        if isinstance(self._paths, Sequence):
            reader: Reader = Pool(self._paths, self._reading)
        else:
            reader = open_data(self._paths, self._reading)
        return with_detections(reader, self._reading)

    def _own_columns(self) -> list[str]:
        return ["label"] * self._has_labels + [*_BOX_COLUMNS] * self.has_boxes

    def _carried(self, taken: Collection[str]) -> dict[str, str]:
        """A table's columns, from their names in the output to their own."""
        carried: dict[str, str] = {}
        columns, roles = self._reader.columns, self._reader.roles
        own = {*taken, "label", *self._own_columns()}
        for column in columns:
            name = column
            while name in own or name in carried or (name != column and name in columns):
                name = f"input_{name}"
            if not (column in ("path", "label") and roles.get(column) == [column]):
                carried[name] = column
        return carried


def _name(paths: Sequence[Path] | Frame) -> str:
    if not isinstance(paths, Sequence):
        return describe(paths)
    return f"{paths[0]} and {len(paths) - 1:,} more" if paths[1:] else str(paths[0])
