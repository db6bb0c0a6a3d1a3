"""Unlabelled input for prediction: files, folders or one table, never held in memory at once."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import DataOptions
from tailwise.data.folders import Walk
from tailwise.data.image_table import ImageTable
from tailwise.data.manifest import clean_text
from tailwise.data.tables import TABLE_SUFFIXES
from tailwise.errors import TailwiseError


class Inputs:
    def __init__(self, paths: list[Path], options: DataOptions) -> None:
        self._paths, self._table, self._label = paths, None, ""
        # Among several inputs, a missing one gets its row like any other unreadable file.
        if not any(path.exists() for path in paths):
            what = f"{paths[0]} does not exist" if paths else "There is no input"
            raise TailwiseError(f"{what}. Give image files, folders or a table.")
        if len(paths) == 1 and paths[0].is_file() and paths[0].suffix.lower() in TABLE_SUFFIXES:
            self._table = table = ImageTable(paths[0], options)
            if options.label_column or len(table.candidates("label")) == 1:
                self._label = table.column("label")
        self._pattern = options.group_pattern
        self._group = self._table.column("group", required=False) if self._table else ""
        self.has_groups = bool(self._pattern or self._group)
        self._ignored = 0
        # Counting reads a table to its end, so a broken one is refused before any work.
        self._length = sum(1 for _ in self._table or self._files())
        if not self._length:
            raise TailwiseError(f"{paths[0]} has no images. Check the path.")
        if self._ignored:
            console.note(f"Ignored {console.counted(self._ignored, 'file')}: hidden, or no image.")

    def __len__(self) -> int:
        return self._length

    def extra_columns(self, taken: Collection[str]) -> list[str]:
        return ["label"] * bool(self._label) + list(self._carried(taken))

    def jobs(self, taken: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each file, with its `path` and its extra columns. `taken` are the output's own."""
        if not self._table:
            yield from ((path, {"path": path}) for path in self._files())
            return
        carried = self._carried(taken)
        for row in self._table:
            fields = {"path": row[self._table.path_column]}
            if self._label:
                fields["label"] = clean_text(row[self._label])
            yield self._table.image_path(row), fields | {n: row[old] for n, old in carried.items()}

    def group_of(self, location: str, fields: dict[str, Any]) -> str:
        """The group of one of `jobs`; empty if it has none."""
        if self._pattern:
            match = re.search(self._pattern, location)
            return "/".join(match.groups("") or [match[0]]) if match else ""
        return clean_text(fields.get(self._group, ""))

    def _carried(self, taken: Collection[str]) -> dict[str, str]:
        """A table's columns, from their names in the output to their own."""
        carried: dict[str, str] = {}
        if not self._table:
            return carried
        same = {("path", self._table.path_column), ("label", self._label)}
        for column in self._table.columns:
            name = column
            while name in (*taken, "label", *carried) or (
                name != column and name in self._table.columns
            ):
                name = f"input_{name}"
            if (column, column) not in same:
                carried[name] = column
        return carried

    def _files(self) -> Iterator[str]:
        for path in self._paths:
            if not path.is_dir():
                yield str(path)
                continue
            walk = Walk(path)
            yield from (os.path.join(path, *parts) for parts in walk)
            yield from walk.unlistable
            self._ignored += walk.ignored
