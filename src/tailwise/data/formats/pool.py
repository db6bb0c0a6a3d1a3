"""What `predict` takes: image files, folders and tables, in any mix."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tailwise.data.audit.left_out import UNLISTED, LeftOut
from tailwise.data.formats import by_suffix as files
from tailwise.data.formats.base import Listed, Reader, Reading, common_folder
from tailwise.data.formats.cifar import Cifar, is_cifar
from tailwise.data.formats.class_folders import ClassFolders
from tailwise.data.formats.folder import DECLARED, PACKAGE, likely_tables, read_yolo_config
from tailwise.data.formats.label_source import pool_labels
from tailwise.data.formats.listing import Listing
from tailwise.data.formats.per_image import FORMATS
from tailwise.data.formats.yolo import YAML_SUFFIXES
from tailwise.data.paths.finding import Finder
from tailwise.data.paths.locations import file_of
from tailwise.data.paths.namesakes import namesakes
from tailwise.data.paths.walking import Walk
from tailwise.data.tables.text_tables import NoColumn
from tailwise.errors import TailwiseError


class Pool(Reader):
    def __init__(self, paths: list[Path], reading: Reading) -> None:
        # Among several inputs, a missing one gets its row like any other unreadable file.
        if not any(os.path.exists(file_of(str(path))) for path in paths):
            what = f"{paths[0]} does not exist" if paths else "There is no input"
            raise TailwiseError(f"{what}. Give image files, folders or a table.")
        self._parts: list[Reader] = []
        found = [(path, _readers(path, reading)) for path in paths]
        for listed, run in groupby(found, key=lambda item: bool(item[1])):
            if listed:
                self._parts += [reader for _, readers in run for reader in readers]
            else:
                self._parts.append(_ImageFiles([path for path, _ in run]))
        parts = self._parts
        format = " and ".join(dict.fromkeys(part.format for part in parts))
        super().__init__(format, common_folder([part.root for part in parts]))
        self.columns = list(dict.fromkeys(column for part in parts for column in part.columns))
        self.roles = {role: c for part in parts[::-1] for role, c in part.roles.items() if c}
        Finder.share([part.finder for part in parts if isinstance(part, Listing)])
        self._as_written = len(parts) == 1 and not paths[0].is_dir()
        if reading.options.named_group_column and not self.roles.get("group"):
            raise TailwiseError(
                f"{paths[0]} has no table, so it has no columns. Give a table instead, or take "
                "groups from the paths with --group-pattern."
            )

    def __iter__(self) -> Iterator[Listed]:
        for part in self._parts:
            # A name that starts from one table's folder would mean nothing among the others.
            kept = self._as_written or isinstance(part, _ImageFiles)
            yield from part if kept else (replace(r, name=r.location) for r in part)
        self.ignored = LeftOut().joined(*(part.ignored for part in self._parts))
        self.remarks = list(dict.fromkeys(r for part in self._parts for r in part.remarks))
        self.warnings = list(dict.fromkeys(w for p in self._parts for w in p.warnings))
        self.tallies = sum((part.tallies for part in self._parts), Counter())


class _ImageFiles(Reader):
    def __init__(self, paths: list[Path]) -> None:
        places = {os.path.abspath(path if path.is_dir() else path.parent) for path in paths}
        super().__init__("image files", common_folder(list(places)))
        self._paths = paths

    def __iter__(self) -> Iterator[Listed]:
        self.ignored = LeftOut()
        for path in self._paths:
            if not path.is_dir():
                yield Listed(os.path.abspath(path), str(path))
                continue
            walk, place = Walk(path, files.SUFFIXES), os.path.abspath(path)
            for parts in walk:
                yield Listed(os.path.join(place, *parts), os.path.join(path, *parts))
            yield from (Listed(folder, folder) for folder in walk.unlistable)
            self.ignored = self.ignored.joined(walk.ignored)
            for parts in [p for p in walk.others if DECLARED.fullmatch(p[-1])][:1]:
                table = path.joinpath(*parts)
                self.remarks = [f"not the columns or boxes of {table} (give that file for those)"]


def _readers(path: Path, reading: Reading) -> list[Reader]:
    """None for an image, or for a folder of them."""
    if path.suffix.lower() in files.SUFFIXES and path.is_file():
        return [files.read_file(path, reading)]
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        return [read_yolo_config(Path(os.path.abspath(path)), reading)]
    if path.exists() and is_cifar(path):
        return [Cifar(path, reading)]
    if not path.is_dir():
        return []
    if reading.wants_boxes and not reading.names_columns and (own := _label_files(path, reading)):
        return [own]
    walk = Walk(path, files.SUFFIXES)
    packaged = (path / PACKAGE).is_file() and (path / "observations.csv").is_file()
    if not (reading.names_columns or packaged) and any(True for _ in Walk(path)):
        return []
    images = {os.path.abspath(path.joinpath(*parts)) for parts in walk}
    readers, used, failure = [], [], None
    for parts in likely_tables(walk.others):
        try:
            table = path.joinpath(*parts)
            if table.suffix.lower() != ".txt" or reading.names_columns:
                readers.append(
                    files.read_file(table, replace(reading, folder=os.path.abspath(path)))
                )
                used.append(os.path.abspath(table))
        except NoColumn as error:
            failure = failure or (error if error.role != "path" else None)
    if failure and not readers:
        raise failure
    for reader in readers[:1]:
        reader.remarks.append("only the images that are listed")
        reader.ignored = reader.ignored.joined(walk.ignored)
        listed = {file_of(record.location) for one in readers for record in one}
        reader.ignored.take_back({*used, *listed} - images, os.path.abspath(path))
        for image in sorted(images - listed):
            reader.ignored.add(UNLISTED, os.path.dirname(image))
    return readers


def _label_files(folder: Path, reading: Reading) -> Reader | None:
    """The images are listed in memory only if there could be a label file for many of them."""
    walk = Walk(root := Path(os.path.abspath(folder)), files.SUFFIXES)
    count, suffixes = sum(1 for _ in walk), {s for format in FORMATS for s in format.suffixes}
    likely = sum(os.path.splitext(parts[-1])[1].lower() in suffixes for parts in walk.passed_over)
    if 10 * likely <= count:
        return None
    walk = Walk(root, files.SUFFIXES)
    folders = ClassFolders(walk, list(walk), reading)
    return pool_labels(folders, namesakes(folders.files, walk.passed_over))
