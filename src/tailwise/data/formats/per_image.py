"""A folder whose images each have their own labels, in a file beside them or as keywords."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tailwise.console import some_of
from tailwise.data.audit.left_out import kind_of_file
from tailwise.data.formats import photo_keywords
from tailwise.data.formats.annotated import malformed
from tailwise.data.formats.base import UNLABELLED, Listed, Reader, Reading
from tailwise.data.formats.class_folders import ClassFolders
from tailwise.data.formats.labelme import LabelMe
from tailwise.data.formats.listing import answers_of
from tailwise.data.formats.masks import MASK
from tailwise.data.formats.sidecar import Labels, SidecarFormat
from tailwise.data.formats.split_names import split_named
from tailwise.data.formats.voc import Voc
from tailwise.data.formats.yolo import Yolo
from tailwise.data.paths.file_index import parts_of
from tailwise.data.paths.locations import with_box
from tailwise.data.paths.namesakes import Pairs, names_contents
from tailwise.data.paths.walking import Parts, Walk
from tailwise.errors import TailwiseError, first_line

FORMATS: tuple[type[SidecarFormat], ...] = (Voc, LabelMe, Yolo)
FROM_FILES = "label"  # as --label-column, to take label files where the folders would win
_OUTSIDE = "in none of the train, val and test splits"
_UNREADABLE = "its label file cannot be read"
_SAMPLE = 40

_Item = TypeVar("_Item")


class PerImage(Reader):
    """`listed` has the splits that the format gives. Otherwise the folders' names give them."""

    def __init__(
        self,
        format: str,
        folders: ClassFolders,
        labels: dict[Parts, Labels],
        listed: dict[Parts, str] | None = None,
    ) -> None:
        super().__init__(format, folders.root)
        self.labels, self._folders, self._listed = labels, folders, listed or {}
        self.ignored, self.lists_files = folders.ignored.joined(), False
        self.is_declared = False  # by a data.yaml, or by folders such as JPEGImages
        self.names_classes = True  # False for bare numbers, and for keywords of no known meaning
        self.option = FROM_FILES  # the --label-column that asks for this reading
        self.files_read: set[Path] = set()
        for parts in () if folders.reading.labelled else folders.masks:
            self.ignored.add(MASK, os.path.join(self.root, *parts[:-1]))

    @property
    def labels_most(self) -> bool:
        return 2 * len(self.labels) > len(self._folders.files)

    def __iter__(self) -> Iterator[Listed]:
        reading, splits = self._folders.reading, self._splits()
        for parts in self._folders.files:
            path, own = os.path.join(self.root, *parts), self.labels.get(parts, Labels([]))
            split = splits.get(parts, "")
            for mark, reason in answers_of(own.marks, reading.wants_boxes, UNLABELLED):
                place = with_box(path, mark.box) if mark.box else path
                reason = own.fault or reason or (_OUTSIDE if splits and not split else "")
                yield Listed(place, place, mark.label, split=split, reason=reason)
        yield from (r for r in self._folders.unusable() if reading.labelled or r.reason != MASK)

    def remedy(self) -> str:
        if not self.files_read:
            return f"Give each image one keyword, or give --label-column {self.option}"
        return f"Check the {self.format}, or take the classes from the folders with --class-level 1"

    def _splits(self) -> dict[Parts, str]:
        """An image that a split's list passes over is not put in that split by its folder."""
        if not self._folders.reading.wants_splits:
            return {}
        files, by_list = self._folders.files, {*self._listed.values()}
        named = {folder: self._split_of(folder) for folder in {parts[:-1] for parts in files}}
        if not (by_list or {*named.values()} - {"", "train"}):
            return {}
        rest = "" if "train" in {*by_list, *named.values()} else "train"
        by_folder = {folder: "" if s in by_list else s or rest for folder, s in named.items()}
        return {parts: self._listed.get(parts) or by_folder[parts[:-1]] for parts in files}

    def _split_of(self, folder: Parts) -> str:
        top = self._folders.splits.get("".join(folder[:1]))
        return top or next(filter(None, map(split_named, folder)), "")


def read_label_files(
    folders: ClassFolders, pairs: dict[str, Pairs], reading: Reading
) -> PerImage | None:
    """None if no known format is there. Each image takes the first format that it has a file in."""
    root, labels, used = Path(folders.root), dict[Parts, Labels](), list[SidecarFormat]()
    present = [kind(folders.walk, reading) for kind in FORMATS if pairs.keys() & {*kind.suffixes}]
    for format in sorted(present, key=lambda format: not format.is_declared):
        own = {i: f for suffix in format.suffixes for i, f in pairs.get(suffix, {}).items()}
        if (own := {i: f for i, f in own.items() if i not in labels}) and _fits(format, own):
            format.tallies.clear()
            labels |= _read(format, own)
            used.append(format)
    if not used:
        return None
    listed: dict[Parts, str] = {}
    for format in reversed(used) if reading.wants_splits else ():
        with malformed(root, format.name):
            listed |= format.splits(folders.files)
    name = " and ".join(format.name for format in used)
    reader = PerImage(f"{name} labels", folders, labels, listed)
    in_layout = all(map(names_contents, {folders.label_of(parts) for parts in labels}))
    reader.is_declared = in_layout or any(format.is_declared for format in used)
    reader.tallies = sum((format.tallies for format in used), Counter())
    reader.names_classes = not all(
        m.label.isdecimal() for own in labels.values() for m in own.marks
    )
    reader.files_read = {file for format in used for file in format.files_read}
    reader.ignored.take_back(map(str, reader.files_read), folders.root)
    for format in used:
        _count_strays(reader, {*pairs.get(format.suffixes[0], {}).values()}, folders.walk)
    return reader


def _count_strays(reader: PerImage, paired: set[Parts], walk: Walk) -> None:
    """The files that lie among the label files, and are of their kind, but have no image."""
    kinds = {(parts[:-1], kind_of_file(parts[-1])) for parts in paired}
    for parts in walk.passed_over:
        if parts not in paired and (parts[:-1], kind := kind_of_file(parts[-1])) in kinds:
            file = walk.root.joinpath(*parts)
            if file not in reader.files_read:
                reader.ignored.add(kind, str(file.parent), -1)
                reader.ignored.add("a label file of no image", str(file.parent))


def read_keywords(folders: ClassFolders, sidecars: Pairs, reading: Reading) -> PerImage | None:
    """None unless a sample shows keywords that could be labels, or they were asked for."""
    root, given = Path(folders.root), reading.options.label_column

    def tagged_among(images: Iterable[Parts]) -> photo_keywords.Tagged:
        found = (
            (parts, root.joinpath(*sidecars[parts]) if parts in sidecars else None)
            for parts in images
        )
        return {
            p: own
            for p, xmp in found
            if (own := photo_keywords.keywords_of(root.joinpath(*p), xmp))
        }

    some = tagged_among(sample := _spread(folders.files))
    if not (given or 3 * len(some) > len(sample) or photo_keywords.branch_of_classes(some)):
        return None
    if not (tagged := tagged_among(folders.files)):
        return None
    branch, branches = (
        photo_keywords.branch_of_classes(tagged, given),
        photo_keywords.branches_of(tagged),
    )
    if given and not branch and given != photo_keywords.ALL:
        raise TailwiseError(
            f"No keyword in {root} is below '{given}'. Give --label-column one of "
            f"{some_of([*branches, photo_keywords.ALL], 30)}."
        )
    labels = {p: Labels(marks) for p, marks in photo_keywords.keyword_marks(tagged, branch).items()}
    reader = PerImage(f"keywords below '{branch}'" if branch else "keywords", folders, labels)
    reader.names_classes, reader.option = bool(branch), branch or photo_keywords.ALL
    if branches and not branch:
        reader.option += f", or one of their branches ({some_of(branches)})"
    reader.ignored.take_back({os.path.join(root, *f) for f in sidecars.values()}, folders.root)
    return reader


def _fits(format: SidecarFormat, pairs: Pairs) -> bool:
    """Whether the files are in this format. An empty one is in any."""
    if format.is_declared:
        return True
    paths = [format.walk.root.joinpath(*parts) for parts in pairs.values()]
    filled = _spread([path for path in paths if os.path.isfile(path) and os.path.getsize(path)])
    read = [_labels_in(format, path) for path in filled]
    sound = sum(not own.fault.startswith(_UNREADABLE) for own in read)
    return bool(sound) and 2 * sound >= len(read)


def _read(format: SidecarFormat, pairs: Pairs) -> dict[Parts, Labels]:
    labels, sharing = dict[Parts, Labels](), dict[Parts, list[Parts]]()
    for image, file in pairs.items():
        sharing.setdefault(file, []).append(image)
    for file, images in sharing.items():
        format.files_read.add(path := format.walk.root.joinpath(*file))
        own = _labels_in(format, path)
        # Of 7.jpg and 7.png, the file may say which it is about.
        named = [image for image in images if image[-1:] == parts_of(own.image.strip())[-1:]]
        labels |= dict.fromkeys(named or images, own)
    return labels


def _labels_in(format: SidecarFormat, file: Path) -> Labels:
    try:
        return format.labels_in(file)
    except (
        *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
        OSError,
    ) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        return Labels([], fault=f"{_UNREADABLE} as {format.name} ({detail})")


def _spread(items: list[_Item]) -> list[_Item]:
    return [items[n * len(items) // _SAMPLE] for n in range(_SAMPLE)] if items[_SAMPLE:] else items
