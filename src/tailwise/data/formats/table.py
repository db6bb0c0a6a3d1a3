"""A table of images, as people keep one or as a labelling tool exports it."""

import os
from collections.abc import Iterator
from pathlib import Path

from tailwise.console import counted
from tailwise.data.formats.base import Request
from tailwise.data.formats.box_columns import BoxColumns
from tailwise.data.formats.listing import EMPTY_LABEL, RARER_PATH_NAMES, Listing, Row
from tailwise.data.formats.marks import Mark, marks_in
from tailwise.data.manifest import clean_text
from tailwise.data.split_names import TRUTH
from tailwise.data.tables import LABEL_NAMES, Table, plain

_FOLDER_NAMES = ("relativepath", "folder", "directory", "dir", "subfolder", "subdir", "foldername")
# A tool is known by columns that only it writes.
_TOOLS = {
    "an EcoTaxa export": ("imgfilename", "objectid"),
    "a Timelapse export": ("relativepath", "file"),
    "a Label Studio export": ("annotationid", "annotator"),
}


class ImageTable(Listing):
    unmarked = EMPTY_LABEL

    def __init__(self, table: Table, folder: Path, request: Request, format: str) -> None:
        tools = (name for name, own in _TOOLS.items() if len(table.named(*own)) == len(own))
        super().__init__(next(tools, format), table, request.root(folder), request)
        self.roles["path"] = self._path_columns()
        self._classes = self._one_hot_columns()
        if self._classes:
            self.remarks.append(f"a column for each of {counted(len(self._classes), 'class')}")
        elif request.labelled or request.options.label_column or self._has_one_label_column():
            self.roles["label"] = [table.column("label")]
        self.settle(search=False, taken=self._classes)
        self._boxes = BoxColumns(self)
        if request.labelled:
            self._check_validation()

    def marked_rows(self) -> Iterator[tuple[Row, list[Mark]]]:
        label = "".join(self.roles.get("label", ()))
        for row in self.table:
            if self._classes:
                chosen = (column for column in self._classes if TRUTH[row[column].strip().lower()])
                marks = [Mark(clean_text(column)) for column in chosen]
            else:
                marks = marks_in(row.get(label, ""))
            if box := self._boxes.of(row):
                marks = [mark._replace(box=box) for mark in marks or [Mark("")]]
            yield row, marks

    def _has_one_label_column(self) -> bool:
        return len(self.table.candidates("label")) == 1

    def _path_columns(self) -> list[str]:
        """The file's column, after the folder's if there is one."""
        table, found = self.table, self.table.candidates("path")
        if len(found) > 1 and not self.request.options.path_column:
            if "path" in found and "confidence" in table.columns:  # one of ours, with its input's
                return ["path"]
            if rarer := [column for column in table.named(*RARER_PATH_NAMES) if column in found]:
                found = [max(rarer, key=lambda column: self._files_found([column]))]
            for columns in (found, found[::-1]) if len(found) == 2 else ():
                if self._files_found(columns) and not self._files_found(columns[:1]):
                    return columns
        file = found[0] if len(found) == 1 else table.column("path")
        choices = [[file], *([f, file] for f in table.named(*_FOLDER_NAMES) if f != file)]
        best = max(choices, key=self._files_found) if choices[1:] else choices[0]
        if table.named("relativepath") and not self._files_found(best):
            return choices[min(1, len(choices) - 1)]
        return best

    def _files_found(self, columns: list[str]) -> int:
        names = (os.path.join(*(row[column].strip() for column in columns)) for row in self.sample)
        return self.finder.count(list(names))

    def _one_hot_columns(self) -> list[str]:
        """Where no column holds labels: the columns of 0 and 1, if most rows have just one 1."""
        table = self.table
        given = self.request.options
        if not self.request.labelled or given.label_column or table.named(*LABEL_NAMES):
            return []
        named = {plain(given.group_column), plain(given.split_column), "istest", "isval"}
        named |= {"isvalid", "isvalidation", "istrain", "istraining"}
        columns = [
            c for c in table.columns if c not in self.roles["path"] and plain(c) not in named
        ]
        filled: set[str] = set()
        for row in table:
            columns = [column for column in columns if row[column].strip().lower() in TRUTH]
            filled.update(column for column in columns if row[column].strip())
            if len(columns) < 2:
                return []
        columns = [column for column in columns if column in filled]
        if len(columns) < 2 or table.candidates("label"):
            return []
        ones = [sum(TRUTH[row[c].strip().lower()] for c in columns) for row in self.sample]
        return columns if 2 * ones.count(1) > len(ones) - ones.count(0) else []

    def _check_validation(self) -> None:
        """EcoTaxa exports its own guesses beside the labels that a person has confirmed."""
        for column in self.table.named("objectannotationstatus"):
            guessed = sum(row[column].strip() in ("predicted", "dubious") for row in self.table)
            if guessed:
                self.warnings.append(
                    f"EcoTaxa marks {counted(guessed, 'label')} as predicted or dubious, and those "
                    "are used like the others. To avoid that, export only validated objects."
                )
