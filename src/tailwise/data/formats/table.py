"""A table of images, as people keep one or as a labelling tool exports it."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tailwise.console import counted
from tailwise.data.formats.base import Reading
from tailwise.data.formats.box_columns import BoxColumns
from tailwise.data.formats.listing import EMPTY_LABEL, RARER_PATH_NAMES, Listing, Row
from tailwise.data.formats.marks import Mark, marks_in
from tailwise.data.formats.split_names import truth
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import count_found
from tailwise.data.tables.text_tables import FOLDER_NAMES, Table, plain

_SPLIT_FLAGS = ("istest", "isval", "isvalid", "isvalidation", "istrain", "istraining")
# A tool is known by columns that only it writes.
_TOOLS = {
    "an EcoTaxa export": ("imgfilename", "objectid"),
    "a Timelapse export": ("relativepath", "file"),
    "an AddaxAI export": ("absolutepath", "relativepath", "datatype"),
    "AddaxAI's table of files": ("absolutepath", "relativepath", "observationtype"),
    "a BIIGLE report": ("annotationlabelid", "labelhierarchy"),
    "a BIIGLE report on clips": ("videofilename", "labelhierarchy"),
    "a Label Studio export": ("annotationid", "annotator"),
}
# These tools export their own guesses beside the labels that a person has confirmed.
_STATUSES = ("objectannotationstatus", "humanverified", "isverified")
_UNCONFIRMED = (
    "Left out {{labels}} that no person has confirmed. To train on those too, remove the column "
    "'{}'."
)
# A row with no species may still say what it shows, in its column observation_type.
_WITHOUT_SPECIES = ("blank", "person", "human", "vehicle")
_BARE_NA = (
    "'NA' is read as a class. If it stands for a missing label, as it does in R, empty those cells."
)


class ImageTable(Listing):
    unmarked = EMPTY_LABEL

    def __init__(self, table: Table, folder: Path, reading: Reading, format: str) -> None:
        tools = (name for name, own in _TOOLS.items() if len(table.named(*own)) == len(own))
        super().__init__(next(tools, format), table, reading.root(folder), reading)
        self.roles["path"] = self._path_columns()
        self._classes = self._one_hot_columns()
        if self._classes:
            self.remarks.append(f"a column for each of {counted(len(self._classes), 'class')}")
        elif reading.labelled or reading.options.label_column or self._has_one_label_column():
            self.roles["label"] = [table.column("label")]
        self.settle(search=False, taken=self._classes)
        self._boxes = BoxColumns(self)
        self._doubts_na = reading.labelled and not table.quotes_text
        self._statuses = table.named(*_STATUSES) if reading.labelled else []
        guessed = filter(None, map(self._guessed_by, table if self._statuses else ()))
        self.tallies.update(map(_UNCONFIRMED.format, guessed))

    def marked_rows(self) -> Iterator[tuple[Row, list[Mark]]]:
        label = "".join(self.roles.get("label", ()))
        kinds = self.table.named("observationtype") if label else []
        for row in self.table:
            if self._classes:
                chosen = (column for column in self._classes if truth(row[column]))
                marks = [Mark(clean_text(column)) for column in chosen]
            else:
                marks = marks_in(row.get(label, "").strip() or _kind_in(row, kinds))
            if row.get(label) == "NA" and self._doubts_na and _BARE_NA not in self.warnings:
                self.warnings.append(_BARE_NA)
            if boxes := self._boxes.all_of(row):
                marks = [mark._replace(box=box) for box in boxes for mark in marks or [Mark("")]]
            if self._guessed_by(row):
                marks = [mark._replace(is_guess=True) for mark in marks]
            yield row, marks

    def _has_one_label_column(self) -> bool:
        return len(self.table.candidates("label")) == 1

    def _path_columns(self) -> list[str]:
        """The file's column, after the folder's if there is one."""
        table, found = self.table, self.table.candidates("path")
        if len(found) > 1 and not self.reading.options.path_column:
            if "path" in found and "confidence" in table.columns:  # one of ours, with its input's
                return ["path"]
            if rarer := [column for column in table.named(*RARER_PATH_NAMES) if column in found]:
                found = [max(rarer, key=lambda column: self._files_found([column]))]
            for columns in (found, found[::-1]) if len(found) == 2 else ():
                if self._files_found(columns) and not self._files_found(columns[:1]):
                    return columns
        file = found[0] if len(found) == 1 else table.column("path")
        choices = [[folder, file] for folder in table.named(*FOLDER_NAMES) if folder != file]
        if not choices:
            return [file]
        best = max(choices, key=self._files_found)
        with_folder, alone = self._files_found(best), self._files_found([file])
        if with_folder >= max(alone, 1) or (not alone and table.named("relativepath")):
            return best
        # Without its folder, one camera's IMG_0001.JPG would stand for every other's.
        return next((columns for columns in choices if self._shares_names(*columns)), [file])

    def _shares_names(self, folder: str, file: str) -> bool:
        """Whether a bare name comes in more than one folder."""
        seen: dict[str, str] = {}
        rows = (row for row in self.table if row[file] and not {"/", "\\"} & {*row[file]})
        return any(seen.setdefault(row[file], row[folder]) != row[folder] for row in rows)

    def _files_found(self, columns: list[str]) -> int:
        names = (os.path.join(*(row[column].strip() for column in columns)) for row in self.sample)
        return count_found(self.root, list(names))

    def _one_hot_columns(self) -> list[str]:
        """Where no column holds labels: the columns of 0 and 1, if most rows have just one 1."""
        table = self.table
        given = self.reading.options
        if not self.reading.labelled or given.label_column or table.candidates("label"):
            return []
        named = {plain(given.group_column), plain(given.split_column), *_SPLIT_FLAGS}
        columns = [c for c in table.columns if plain(c) not in named]
        numbers, others = Counter[str](), Counter[str]()
        for count, row in enumerate(table):
            for column in (column for column in columns if row[column].strip()):
                (others if truth(row[column]) is None else numbers)[column] += 1
            # A stray cell or a row of totals does not cost a class.
            if len(columns := [c for c in columns if others[c] <= 2 + count // 100]) < 2:
                return []
        columns = [column for column in columns if numbers[column] > others[column]]
        ones = [sum(bool(truth(row[column])) for column in columns) for row in self.sample]
        return columns if columns[1:] and 2 * ones.count(1) > len(ones) - ones.count(0) else []

    def _guessed_by(self, row: Row) -> str:
        """Return the column that marks the row's label as unconfirmed, if one does."""
        return next((column for column in self._statuses if not _confirms(row[column])), "")


def _confirms(status: str) -> bool:
    """A word that is not known, such as a spreadsheet's FALSCH, is no confirmation."""
    return status.strip().lower() in ("", "validated") or bool(truth(status))


def _kind_in(row: Row, columns: list[str]) -> str:
    kinds = (row[column].strip().lower() for column in columns)
    return next((kind for kind in kinds if kind in _WITHOUT_SPECIES), "")
