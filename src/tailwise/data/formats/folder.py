"""A folder as DATA: labelled by its tables, by its images' own labels, or by its folders' names."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from tailwise.console import counted, some_of
from tailwise.data.audit.left_out import UNLISTED
from tailwise.data.formats import by_suffix as files
from tailwise.data.formats.base import Listed, Reader, Reading
from tailwise.data.formats.class_folders import ClassFolders
from tailwise.data.formats.label_source import own_labels
from tailwise.data.formats.listing import Listing
from tailwise.data.formats.per_image import read_label_files
from tailwise.data.formats.split_names import split_in, split_named
from tailwise.data.formats.yolo import folder_of
from tailwise.data.groups.found_groups import has_groups
from tailwise.data.paths.locations import file_of, parse, stamp
from tailwise.data.paths.namesakes import namesakes
from tailwise.data.paths.walking import Parts, Walk
from tailwise.data.tables.text_tables import NoColumn
from tailwise.errors import TailwiseError

PACKAGE = "datapackage.json"
# The names by which Hugging Face, Roboflow, CVAT, EcoTaxa and Timelapse declare the labels.
DECLARED = re.compile(
    r"metadata\.(csv|jsonl|parquet)|_classes\.csv|_annotations\.(csv|coco\.json)|datapackage\.json"
    r"|annotations\.(xml|json)|ecotaxa.*\.tsv|timelapsedata\.csv",
    re.IGNORECASE,
)
_NO_LABELS = re.compile(r".*submission.*|manifest\.csv", re.IGNORECASE)
_MOST_TABLES = 30  # of one kind. More are notes on single images.

Tables = dict[str, tuple[Reader, list[Listed]]]


def read_folder(root: Path, reading: Reading) -> Reader:
    walk, options = Walk(root, files.SUFFIXES), reading.options
    images = list(walk)
    folders = ClassFolders(walk, images, reading)
    by_column = _needs_columns(reading)
    tables: Tables = {}
    failures: list[TailwiseError] = []
    if not options.class_level:
        pairs = namesakes(folders.files, walk.passed_over)
        label_files = read_label_files(folders, pairs, reading)
        if reading.yolo_config:
            return label_files or _no_yolo_labels(root, reading)
        read = label_files.files_read if label_files else set()
        others = [parts for parts in walk.others if root.joinpath(*parts) not in read]
        tables, failures = _open_tables(root, others, reading)
        if tables and (by_column or _prefers_tables(tables, folders)):
            return TablesInFolder(tables, failures, folders, reading)
        only_labels = replace(reading, options=replace(options, label_column=""))
        if not _needs_columns(only_labels) and not (failures and options.label_column):
            own = own_labels(folders, label_files, pairs, reading)
            # A table that cannot be used says more of the user's intent than keywords do.
            if own and (own is label_files or not failures):
                return own
    if failures and (by_column or len({record.label for record in folders} - {""}) < 2):
        raise failures[0]
    if by_column:
        raise TailwiseError(
            f"{root} is read as class folders, so it has no columns. Give a table instead, or take "
            "groups from the paths with --group-pattern."
        )
    folders.warnings += [
        f"The folders give the classes, since a table among them cannot be used. {failure} "
        "To pass over it, add --class-level 1."
        for failure in failures[:1]
    ]
    return folders


def _needs_columns(reading: Reading) -> bool:
    return reading.names_columns or bool(reading.wants_splits and reading.options.split_column)


def read_yolo_config(path: Path, reading: Reading) -> Reader:
    """A data.yaml stands for the folder that it describes."""
    options = replace(reading.options, class_level=0)
    return read_folder(
        folder_of(path, reading), replace(reading, options=options, yolo_config=str(path))
    )


def _no_yolo_labels(root: Path, reading: Reading) -> NoReturn:
    raise TailwiseError(
        f"No image in {root} has a YOLO label file. Give --root the folder that holds the images "
        f"and labels of {reading.yolo_config}."
    )


def _open_tables(
    root: Path, found: list[Parts], reading: Reading
) -> tuple[Tables, list[TailwiseError]]:
    """Those files that list images which exist, and what is wrong with the likely others."""
    tables: Tables = {}
    failures: list[TailwiseError] = []
    others = (reading.options.boxes, getattr(reading.options, "labels", ""))
    for parts in likely_tables(found):
        path, declared = root.joinpath(*parts), DECLARED.fullmatch(parts[-1])
        if any(other and os.path.realpath(other) == os.path.realpath(path) for other in others):
            continue
        split = next((s for name in reversed(parts[:-1]) if (s := split_in(name)[0])), "")
        own = replace(reading, folder=str(root), split=split_in(path.stem)[0] or split)
        may_be_notes = path.suffix.lower() == ".txt"  # or Excel's "Unicode Text"
        try:
            reader, records = _opened(path, own)
        except NoColumn as error:
            # A competition's test table has no labels, and most tables are not about images.
            if own.split != "test" and not may_be_notes and (declared or _lists_images(path, own)):
                failures.append(error)
        except TailwiseError as error:
            failures += [] if may_be_notes else [error]
        else:
            if isinstance(reader, Listing) and _is_about_images(reader, records):
                tables["/".join(parts)] = reader, records
    return tables, failures


def _lists_images(path: Path, reading: Reading) -> bool:
    options = replace(reading.options, label_column="", group_column="")
    try:
        return _is_about_images(*_opened(path, replace(reading, options=options, labelled=False)))
    except TailwiseError:
        return False


def _is_about_images(reader: Reader, records: list[Listed]) -> bool:
    """Predictions, suggestions and labels files may be saved among the images, and label few."""
    ours = reader.columns[:1] == ["path"] and {"confidence", "action"} & {*reader.columns}
    return not ours and any(stamp(record.location) for record in records)


def likely_tables(found: list[Parts]) -> list[Parts]:
    if (PACKAGE,) in found and any(parts[-1].startswith("observations") for parts in found):
        return [(PACKAGE,)]
    kinds = Counter(os.path.splitext(parts[-1])[1] for parts in found)
    kinds[".parquet"] = 0
    return [
        parts
        for parts in found
        if DECLARED.fullmatch(name := parts[-1])
        or (kinds[os.path.splitext(name)[1]] <= _MOST_TABLES and not _NO_LABELS.fullmatch(name))
    ]


def _opened(path: Path, reading: Reading) -> tuple[Reader, list[Listed]]:
    """A table's paths start from its own folder, or else from DATA."""
    records = list(reader := files.read_file(path, reading))
    if not (reading.options.root or any(stamp(record.location) for record in records)):
        reading = replace(reading, options=replace(reading.options, root=reading.folder))
        records = list(reader := files.read_file(path, reading))
    return reader, records


def _prefers_tables(tables: Tables, folders: ClassFolders) -> bool:
    """Where both could give the classes, this also warns of the reading that is passed over."""
    listed = {file_of(r.location): r.label for _, records in tables.values() for r in records}
    named = {record.location: record.label for record in folders if record.label}
    pairs = [(named[file], label) for file, label in listed.items() if label and file in named]
    names, same = some_of(list(tables)), sum(folder == label for folder, label in pairs)
    if len({*named.values()}) < 2 or (folders.splits and not pairs):
        return True
    readers = [reader for reader, _ in tables.values()]
    says_more = any(r.roles.get(role) for r in readers for role in ("split", "group")) or any(
        parse(record.location).box for _, records in tables.values() for record in records
    )
    says_more |= any(
        has_groups([record.fields for record in records]) for _, records in tables.values()
    )
    says_more |= not folders.splits and len({split_in(name)[0] for name in tables} - {""}) > 1
    renames = len({*pairs}) == len(dict(pairs)) == len({label for _, label in pairs})
    covers = 2 * len(pairs) > len(named)
    declared = any(DECLARED.fullmatch(os.path.basename(name)) for name in tables)
    if declared or (covers and says_more) or (not renames and 2 * same < len(pairs)):
        if same < len(pairs):
            readers[0].warnings.append(
                f"The classes come from {names}, and differ from the folders' names. To take them "
                "from the folders, add --class-level 1."
            )
        return True
    if same < len(pairs) or says_more:
        folders.warnings.append(
            f"The folders give the classes, and {names} is not used, though it says something "
            "else. To use it, give it as DATA; to pass over it, add --class-level 1."
        )
    return False


class TablesInFolder(Reader):
    def __init__(
        self, tables: Tables, failures: list[TailwiseError], folders: ClassFolders, reading: Reading
    ) -> None:
        tables = _without_overlap(tables, folders.root)
        readers = [reader for reader, _ in tables.values()]
        super().__init__(f"{readers[0].format} ({some_of(list(tables), 3)})", folders.root)
        self._first, self.roles = readers[0], readers[0].roles
        self.remarks = list(dict.fromkeys(remark for r in readers for remark in r.remarks))
        self.warnings = list(dict.fromkeys(warning for r in readers for warning in r.warnings))
        self.warnings += [f"A table in the folder is not used. {f}" for f in failures[:1]]
        self.lineages = {n: own for reader in readers for n, own in reader.lineages.items()}
        self.tallies = sum((reader.tallies for reader in readers), Counter())
        self._records = [record for _, records in tables.values() for record in records]
        if reading.wants_splits:
            self._assign_splits(tables, folders)
        listed = {file_of(record.location) for record in self._records}
        touched = {self._folders_of(file)[:1] for file in listed}
        left = [record for record in folders if record.location not in listed]
        # A split that no table lists may still have class folders.
        untouched = (r for r in left if self._folders_of(r.location)[:1] not in touched)
        kept = [record for record in untouched if record.label and folders.splits]
        self._records += kept
        self.ignored = folders.ignored.joined(*(reader.ignored for reader in readers))
        read = {os.path.normpath(os.path.join(self.root, name)) for name in tables} | listed
        self.ignored.take_back(read - {file_of(record.location) for record in folders}, self.root)
        for location in sorted({r.location for r in left} - {r.location for r in kept}):
            self.ignored.add(UNLISTED, os.path.dirname(location))
        if count := len(left) - len(kept):
            self.warnings.append(
                f"Left out {counted(count, 'image')} that {some_of(list(tables), 3)} does not list."
            )

    def __iter__(self) -> Iterator[Listed]:
        return iter(self._records)

    def remedy(self) -> str:
        return self._first.remedy()

    def _assign_splits(self, tables: Tables, folders: ClassFolders) -> None:
        """From a row's own cell, else from its table's name, else from its image's folder."""
        alone = len(tables) == 1 and not folders.splits
        for reader, records in tables.values():
            of_table = reader.reading.split if isinstance(reader, Listing) and not alone else ""
            for record in (record for record in records if not record.split):
                above = self._folders_of(record.location)
                named = (split_named(folder) for folder in above if folder != record.label)
                of_folder = folders.splits.get("".join(above[:1])) or next(filter(None, named), "")
                record.split = of_table or of_folder

    def _folders_of(self, location: str) -> Parts:
        inside = location.startswith(self.root + os.sep)
        return tuple(location[len(self.root) + 1 :].split(os.sep)[:-1]) if inside else ()


def _without_overlap(tables: Tables, root: str) -> Tables:
    """Tables of different images add up. Of two for the same images, only a declared one wins."""
    kept: Tables = {}
    owner: dict[str, str] = {}
    for name in sorted(tables, key=lambda name: not DECLARED.fullmatch(os.path.basename(name))):
        images = {str(parse(r.location)._replace(box=None)) for r in tables[name][1]}
        shared = [owner[image] for image in images if image in owner]
        if 2 * len(shared) <= len(images):
            kept[name] = tables[name]
            owner |= dict.fromkeys(images, name)
        elif not DECLARED.fullmatch(os.path.basename(shared[0])):
            raise TailwiseError(
                f"{root} has more than one table of the same images: "
                f"{some_of([shared[0], name])}. Give the one that you mean as DATA."
            )
    return kept
