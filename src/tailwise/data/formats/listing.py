"""What all formats that list their images share: finding files, groups, splits and boxes."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath

from tailwise.config import NONE, DataOptions
from tailwise.data.formats.base import (
    SEVERAL_CLASSES,
    UNCONFIRMED,
    UNLABELLED,
    Listed,
    Reader,
    Reading,
    is_class,
)
from tailwise.data.formats.marks import BAD_BOX, Mark
from tailwise.data.formats.split_names import SplitColumns
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import ADDRESS, Finder, Mention, better_root, places_of_work
from tailwise.data.paths.locations import Box, parse, stamp, with_box
from tailwise.data.tables.spreadsheet import AN_ERROR, is_error
from tailwise.data.tables.text_tables import LABEL_NAMES, Role, Table

Row = dict[str, str]

EMPTY_LABEL = "empty label"
SAMPLE_ROWS = 200
_PATH_NAMES = ("path", "file", "filename", "image", "filepath", "imagepath")
# In the order in which they are believed.
RARER_PATH_NAMES = (
    *("imgfilename", "imagefile", "imagefilename", "imgpath", "imagename", "imgname", "fname"),
    *("img", "imageid", "imgid", "isicid", "idcode", "imageurl", "relativepath"),
    *("videofilename", "id"),
)
_RARER_LABEL_NAMES = (
    *("objectannotationcategory", "choice", "labels", "classname", "categoryname", "labelname"),
    *("scientificname", "target", "dx", "diagnosis"),
)


def roles(options: DataOptions, with_label: bool = True) -> dict[str, Role]:
    """Without `with_label`, --label-column names something other than a column."""
    label = options.label_column if with_label else ""
    return {
        "path": Role(
            _PATH_NAMES, "Name it with --path-column", options.path_column, RARER_PATH_NAMES
        ),
        "label": Role(LABEL_NAMES, "Name it with --label-column", label, _RARER_LABEL_NAMES),
        "group": Role(("group",), "Name it with --group-column", options.named_group_column),
        "split": Role(("split",), "Name it with --split-column", options.split_column),
    }


class Listing(Reader):
    """A table with a row for each image, and the marks that belong to a row."""

    unmarked = UNLABELLED  # the reason given to a row that has no class

    def __init__(self, format: str, table: Table, root: str, reading: Reading) -> None:
        super().__init__(format, root)
        self.table, self.reading = table, reading
        self.columns = table.columns
        self.remarks += table.remarks
        self.warnings += table.warnings
        self.sample = list(islice(table, SAMPLE_ROWS))
        self._splits: SplitColumns | None = None

    @abstractmethod
    def marked_rows(self) -> Iterator[tuple[Row, list[Mark]]]: ...

    def settle(self, search: bool, taken: Collection[str] = ()) -> None:
        """Once `roles` has the columns of the paths and labels, work out the rest."""
        options = self.reading.options
        if options.group_column == NONE:
            self.roles["group"] = []
        elif (
            self.reading.labelled
            or options.named_group_column
            or self.table.candidates("group")[1:] == []
        ):
            self.roles["group"] = [c for c in [self.table.column("group", required=False)] if c]
        if self.reading.labelled:
            used = {*taken, *(column for columns in self.roles.values() for column in columns)}
            self._splits = SplitColumns(self.table, options.split_column, used)
            self.roles["split"] = self._splits.columns
            self.warnings += self._splits.warnings
        # A model's results have their paths as they were typed, wherever the file was saved.
        typed = not options.root and self.table.named("predicted", "prediction")
        self.finder = Finder(
            self.root,
            lambda: map(self._mention, self.table),
            search=search or bool(options.root or self.reading.folder),
            likely=(self.reading.split, "train" if self.reading.labelled else ""),
            other_starts=places_of_work(Path(self.root)) if typed else (),
        )

    def aliases_in(self, row: Row) -> tuple[str, ...]:
        """Other names under which the row's file may have been saved."""
        return ()

    def location_of(self, row: Row) -> str:
        return self.finder(self.name_in(row), self._split_of(row)[0])

    def name_in(self, row: Row) -> str:
        *folder, file = (row[column] for column in self.roles["path"])
        above = "".join(folder).strip().rstrip("/\\")
        return f"{above}/{file.strip()}" if above and file.strip() else file

    def __iter__(self) -> Iterator[Listed]:
        group_column = "".join(self.roles.get("group", ()))
        for row, marks in self.marked_rows():
            split, reason = self._split_of(row)
            location = self.finder(name := self.name_in(row), split)
            if not location:
                reason = "empty path"
            elif ADDRESS.match(name) and not stamp(location):
                location, reason = name, "a web address, which is not fetched"
            group = clean_text(row.get(group_column, ""))
            with_boxes = self.reading.wants_boxes and not parse(location).box
            for mark, fault in answers_of(marks, with_boxes, self.unmarked):
                record = Listed(location, name, mark.label, group, split, reason or fault, row)
                if mark.box and location:
                    record.location = with_box(location, mark.box)
                    record.name = with_box(name.strip(), mark.box)
                yield record
        self.remarks += [remark for remark in self.finder.remarks if remark not in self.remarks]
        self.warnings += [w for w in self.finder.warnings if w not in self.warnings]

    def remedy(self) -> str:
        names = [self.name_in(row) for row in self.sample[:20]]
        found = set(filter(stamp, map(self.location_of, self.sample[:20])))
        if 2 * len(found) >= len(set(names)):
            return "Check --label-column and --split-column"
        if any(ADDRESS.match(name) for name in names):
            return "Download the images, and give their folder as --root"
        if better := better_root(self.root, names):
            return f"Add --root {better}"
        if any(PureWindowsPath(name).root for name in names):
            return "Give the images' folder as --root, under the name that it has in the paths"
        return "Give the images' folder as --root, and check --path-column"

    def _split_of(self, row: Row) -> tuple[str, str]:
        return self._splits.of(row) if self._splits and self._splits.columns else ("", "")

    def _mention(self, row: Row) -> Mention:
        return Mention(self.name_in(row), self._split_of(row)[0], self.aliases_in(row))


def answers_of(marks: list[Mark], with_boxes: bool, unmarked: str) -> Iterator[tuple[Mark, str]]:
    """A mark for each box or else one for the image, with the reason if it teaches nothing."""
    erred = any(is_error(mark.label) for mark in marks)
    marks = [m if is_class(m.label) else m._replace(label="") for m in marks]
    boxes: list[Box | None] = [*dict.fromkeys(m.box for m in marks if m.box and with_boxes)]
    for box in boxes or [None]:
        named = [m for m in marks if m.label and box in (None, m.box)]
        labels = {m.label for m in named if not m.is_guess}
        reason = SEVERAL_CLASSES if len(labels) > 1 else "" if labels else unmarked
        if reason == unmarked and (named or erred):
            reason = UNCONFIRMED if named else AN_ERROR
        label = "" if reason else labels.pop()
        yield Mark(label, box), "its box has no size" if box == BAD_BOX else reason
