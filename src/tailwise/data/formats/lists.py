"""The `path label` list files of ImageNet-LT, Places-LT and iNaturalist."""

import re
from collections.abc import Iterator
from pathlib import Path

from tailwise.data.formats.base import Listed, Reader, Reading
from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import Finder, Mention
from tailwise.data.tables.text import encoding_of, encoding_remarks
from tailwise.data.tables.text_tables import check_size, text_lines

_NUMBERED = re.compile(r"(.*\S)\s+(\d+)")
_NAMED = re.compile(
    rf"([^\t]*?(?:{'|'.join(map(re.escape, SUFFIXES))})) +([^\t,;|]+)", re.IGNORECASE
)


def is_list_file(path: Path, encoding: str) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    first = _cells(next(_lines(path, encoding), ""))
    return first is not None and first[1].lower().endswith(SUFFIXES)


class Lists(Reader):
    """One list. Beside `X_train.txt`, `X_val.txt` and `X_test.txt` are its splits."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__("a list of paths and labels", reading.root(path.parent))
        self._encoding, self._lists = reading.options.encoding, {"train": path}
        self._text = encoding_remarks(encoding_of(path, self._encoding))
        if path.stem.endswith("train") and reading.wants_splits:
            stem = path.stem.removesuffix("train")
            siblings = {split: path.with_stem(stem + split) for split in ("val", "test")}
            self._lists |= {split: file for split, file in siblings.items() if file.exists()}
        for file in self._lists.values():
            check_size(file)
        self._find = Finder(self.root, lambda: (Mention(m[1]) for *_, m in self._rows() if m))

    def __iter__(self) -> Iterator[Listed]:
        for split, line, match in self._rows():
            if match:
                yield Listed(self._find(match[1]), match[1], clean_text(match[2]), split=split)
            else:
                yield Listed(line, line, split=split, reason="not a 'path label' line")
        self.remarks, self.warnings = self._text + self._find.remarks, self._find.warnings

    def _rows(self) -> Iterator[tuple[str, str, re.Match[str] | None]]:
        for split, file in self._lists.items():
            for line in _lines(file, self._encoding):
                yield split, line, _cells(line)

    def remedy(self) -> str:
        return "Give the folder that its paths start from as --root"


def _cells(line: str) -> re.Match[str] | None:
    return _NAMED.fullmatch(line) or _NUMBERED.fullmatch(line)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    return filter(None, map(str.strip, text_lines(path, encoding)))
