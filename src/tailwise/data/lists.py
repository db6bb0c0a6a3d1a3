"""The `path label` list files of ImageNet-LT, Places-LT and iNaturalist."""

import re
from collections.abc import Iterator
from pathlib import Path

from tailwise.config import DataOptions
from tailwise.data.image_table import image_root, locate
from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.tables import check_size, text_lines

_LINE = re.compile(r"(.*\S)\s+(\d+)")


def is_list_file(path: Path, options: DataOptions) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    first = _LINE.fullmatch(next(_lines(path, options), ""))
    return first is not None and first[1].lower().endswith(SUFFIXES)


def read_lists(path: Path, options: DataOptions) -> Manifest:
    """Read one list. Beside `X_train.txt`, `X_val.txt` and `X_test.txt` are its splits."""
    lists = {"train": path}
    if path.stem.endswith("train"):
        stem = path.stem.removesuffix("train")
        lists |= {s: other for s in ("val", "test") if (other := path.with_stem(stem + s)).exists()}
    root, entries = image_root(path, options), []
    for split, file in lists.items():
        check_size(file)
        for line in _lines(file, options):
            if match := _LINE.fullmatch(line):
                entries.append(Entry(locate(root, match[1]), match[2], split=split))
            else:
                entries.append(Entry(line, "", split=split, reason="not a 'path label' line"))
    return Manifest(entries)


def _lines(path: Path, options: DataOptions) -> Iterator[str]:
    return filter(None, map(str.strip, text_lines(path, options.encoding)))
