"""Whether a folder's classes come from its folders' names, or from each image's own labels."""

import os
import re

from tailwise.console import counted, some_of
from tailwise.data.audit.left_out import CONVERTIBLE
from tailwise.data.formats.base import Reading
from tailwise.data.formats.class_folders import ClassFolders
from tailwise.data.formats.per_image import PerImage, read_keywords, read_label_files
from tailwise.data.paths.namesakes import Pairs

_NUMBER = re.compile(r"\d+|(?<=[a-z _-])[A-Z]$")  # as in line2, 2024-05 and StationB
# Cameras and photo editors save these beside a picture. Keywords in .xmp are read on their own.
_NO_LABELS = {*CONVERTIBLE, ".xmp", ".aae", ".thm", ".lrv", ".pp3", ".dop", ".tfw", ".jgw"}


def own_labels(
    folders: ClassFolders, files: PerImage | None, pairs: dict[str, Pairs], reading: Reading
) -> PerImage | None:
    """The reader that wins over the folders, if any. What is passed over gets a warning."""
    asked = reading.options.label_column
    if files and (asked == files.option if asked else _wins(files, folders)):
        return files
    if not files or asked:
        _warn_of_unknown_files(folders, pairs)
    tagged = read_keywords(folders, pairs.get(".xmp", {}), reading)
    return tagged if tagged and (asked or _wins(tagged, folders)) else None


def pool_labels(folders: ClassFolders, pairs: dict[str, Pairs]) -> PerImage | None:
    """A few label files among many images do not change how a pool is read."""
    files = read_label_files(folders, pairs, folders.reading)
    return files if files and (files.is_declared or files.labels_most) else None


def _wins(reader: PerImage, folders: ClassFolders) -> bool:
    by_folder = {parts: label for parts in folders.files if (label := folders.label_of(parts))}
    names = {*by_folder.values()}
    if reader.is_declared or len(names) < (2 if reader.files_read else 1):
        return True
    own = {parts: {mark.label for mark in one.marks} for parts, one in reader.labels.items()}
    pairs = {(by_folder[p], label) for p in own.keys() & by_folder.keys() for label in own[p]}
    agrees = all(folder.casefold() == label.casefold() for folder, label in pairs)
    has_boxes = any(mark.box for one in reader.labels.values() for mark in one.marks)
    classes = {label for _, label in pairs}
    is_series = len({_NUMBER.sub("", name) for name in names}) == 1
    if len(pairs) == len(classes) == len(dict(pairs)):  # they only rename the folders
        adds = has_boxes if agrees else reader.names_classes and (has_boxes or is_series)
        wins = adds and len(classes) == len(names) > 1 and reader.labels_most
    else:
        is_plain = has_boxes or 2 * sum(len(one) == 1 for one in own.values()) > len(own)
        is_sure = reader.labels_most and (reader.names_classes or has_boxes)
        wins = len(classes) > 1 and is_plain and (is_series or is_sure)
    if wins and not agrees:
        reader.warnings.append(
            f"The classes come from the {reader.format}, and differ from the folders' names. To "
            "take them from the folders, add --class-level 1."
        )
    elif wins and (count := sum(not own.get(parts) for parts in by_folder)):
        reader.warnings.append(
            f"Left out {counted(count, 'image')} with no {reader.format}. To use every image "
            "whole, with its folder as its class, add --class-level 1."
        )
    elif not wins and (has_boxes or not agrees):
        folders.warnings.append(
            f"The folders give the classes, but there are {reader.format} for "
            f"{counted(len(own), 'image')} ({some_of(sorted(classes))}). To use those, give "
            f"--label-column {reader.option}. To pass over them, add --class-level 1."
        )
    return wins


def _warn_of_unknown_files(folders: ClassFolders, pairs: dict[str, Pairs]) -> None:
    for suffix, own in pairs.items():
        if suffix not in _NO_LABELS and 2 * len(own) > len(folders.files):
            folders.unknown_labels = (
                f"Most images have a {suffix or 'plain'} file of their own name, such as "
                f"{os.path.join(*min(own.values()))}, which is not in a format that tailwise "
                "reads. If those files hold the labels, put them in a table of paths and labels"
            )
            folders.warnings.append(
                f"{folders.unknown_labels}. If the folders are the classes, add --class-level 1."
            )
