"""A folder for each answer, filled with copies of the images or with links to them."""

import filecmp
import io
import os
import re
import shutil
import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.data import run_writing
from tailwise.data.images import UnreadableImage, load_image
from tailwise.data.locations import parse
from tailwise.errors import TailwiseError
from tailwise.files import replacing

_NO_ANSWER = {"abstained": "_abstained", "error": "_unreadable"}
# What Windows forbids, so that the folders can be taken anywhere. A leading dot would hide one.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", re.IGNORECASE)
_LONGEST_NAME = 200  # bytes, which leaves room for a number and a suffix


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """One plain name for each class, distinct even where the disk ignores case."""
    names, taken = {}, set(_NO_ANSWER.values())
    plain = {name: _FORBIDDEN.sub("_", _shortened(name)) or "_" for name in classes}
    for name in sorted(classes, key=lambda name: plain[name] != name):
        wanted = folder = "_" * bool(_DEVICE.match(plain[name])) + plain[name]
        number = 1
        while _folded(folder) in taken:
            folder = f"{wanted}-{(number := number + 1)}"
        taken.add(_folded(folder))
        names[name] = folder
    return names


class Sorter(ExitStack):
    """Never replaces a file. One that an earlier run has put there is not added again."""

    def __init__(self, top: Path, classes: Sequence[str], link: bool, inputs: Iterable[Path]):
        super().__init__()
        self._top, self._link, self._folders = top, link, folder_names(classes)
        self.placed = self.missing = 0
        _check(top, [*self._folders.values(), *_NO_ANSWER.values()], inputs)

    def __enter__(self) -> "Sorter":
        if self._top.is_dir() and any((self._top / n).exists() for n in self._folders.values()):
            console.note(
                f"{self._top} already has sorted folders. Their files stay, even those whose "
                "answer is now different."
            )
        self.enter_context(run_writing.locked(self._top))
        # On disk, so that memory does not grow with the input.
        self._names = self.enter_context(closing(sqlite3.connect("")))
        self._names.execute("CREATE TABLE used (name BLOB PRIMARY KEY, times) WITHOUT ROWID")
        return self

    def place(self, location: str, record: dict[str, Any]) -> None:
        folder = self._top / (
            _NO_ANSWER.get(record["status"]) or self._folders[record["predicted"]]
        )
        place = parse(location)
        source = Path(place.file)
        try:
            part = _as_png(location) if place.file != location else None
        except UnreadableImage:
            readable = False
        else:
            readable = os.path.isfile(source) and os.access(source, os.R_OK)
        if not readable:
            self.missing += 1
            return
        stem = source.stem + ("" if place.row is None else f"-row-{place.row}")
        name = folder / (_shortened(stem) + (".png" if part else source.suffix[:20]))
        while os.path.lexists(target := self._unused(name)):
            if target.is_file() and (
                target.read_bytes() == part if part else filecmp.cmp(source, target, shallow=False)
            ):
                break
        else:
            self._create(target, source, part)
        self.placed += 1

    def _unused(self, name: Path) -> Path:
        """`name`, or that with a number: a path that this run has not yet given to an image."""
        target = name
        while (times := self._use(target)) > 1:
            target = name.with_stem(f"{name.stem}-{times if target == name else self._use(name)}")
        return target

    def _use(self, path: Path) -> int:
        count = "INSERT INTO used VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        key = os.fsencode(_folded(f"{path.parent.name}/{path.name}"))
        return int(self._names.execute(f"{count} RETURNING times", (key,)).fetchall()[0][0])

    def _create(self, target: Path, source: Path, part: bytes | None) -> None:
        if self._link and not part:
            target.parent.mkdir(exist_ok=True)
            try:
                target.symlink_to(source.absolute())
            except OSError as error:
                raise TailwiseError(
                    f"Cannot make a link in {target.parent} ({error.strerror}). Leave out --link "
                    "to make copies. On Windows, links need Developer Mode."
                ) from error
            return
        with replacing(target) as scratch:
            if part:
                scratch.write_bytes(part)
            else:
                shutil.copyfile(source, scratch)
            times = source.stat()
            os.utime(scratch, ns=(times.st_atime_ns, times.st_mtime_ns))


def _check(top: Path, folders: list[str], inputs: Iterable[Path]) -> None:
    if not (above := next(p for p in (top, *top.absolute().parents) if p.exists())).is_dir():
        raise TailwiseError(f"--sort-into needs a folder, and {above} is not one.")
    real, given = top.resolve(), [path.resolve() for path in inputs]
    inside = {p.relative_to(real).parts[:1] for p in given if p.is_relative_to(real)}
    if any(real.is_relative_to(path) for path in given) or inside & {(n,) for n in folders}:
        raise TailwiseError(
            f"--sort-into {top} would add files to the input. Choose a folder outside it."
        )
    for path in (top / name for name in folders):
        if os.path.lexists(path) and (path.resolve().parent != real or not path.is_dir()):
            raise TailwiseError(
                f"{path} is a file or a link, where --sort-into needs a folder of its own. "
                "Move it, or choose another folder."
            )


def _as_png(location: str) -> bytes:
    """A box or a table's row is no file that could be copied."""
    load_image(location).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def _shortened(name: str) -> str:
    encoded = os.fsencode(name)
    return (
        name if len(encoded) <= _LONGEST_NAME else encoded[:_LONGEST_NAME].decode(errors="ignore")
    )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
