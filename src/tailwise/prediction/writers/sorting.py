"""A folder for each answer, filled with copies of the images or with links to them."""

import hashlib
import io
import json
import os
import re
import shutil
import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from tailwise.data.formats.base import ABSTAINED, DISCARD, SORTED_ASIDE, UNREADABLE, UNSURE
from tailwise.data.images import UnreadableImage, load_image
from tailwise.data.manifest import Entry
from tailwise.data.paths.locations import file_of, parse
from tailwise.errors import TailwiseError
from tailwise.files import digest_of, replacing
from tailwise.runs import outputs, run_writing

_NO_ANSWER = {"abstained": ABSTAINED, "error": UNREADABLE}
# What Windows forbids, so that the folders can be taken anywhere. A leading dot would hide one.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", re.IGNORECASE)
_LONGEST_NAME = 200  # bytes, which leaves room for a number and a suffix
_RECORD = ".tailwise-sorted"  # the files that tailwise put there, as opposed to a person
_JOURNAL = ".tailwise-sorting"  # changes to the record, until a sort ends and folds them in
_TRAINED = ".tailwise-trained"  # a model has learnt from this folder, so its guesses are labels
_SCHEMA = """
CREATE TABLE files (name BLOB PRIMARY KEY, folded BLOB, digest TEXT, ours, claimed);
CREATE INDEX by_content ON files (digest, claimed);
CREATE INDEX by_folded_name ON files (folded);
CREATE TABLE tries (name BLOB PRIMARY KEY, times) WITHOUT ROWID;
"""


class _Copy(NamedTuple):
    name: str  # below the top folder
    ours: bool


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """One plain name for each class, distinct even where the disk ignores case."""
    names, taken = {}, set(SORTED_ASIDE)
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
    """Never replaces or deletes a file. Sorting again moves the copies whose answer has changed.

    A copy that a person has moved to another folder stays there. Each copy is recorded before it is
    made, so that none passes for a person's after a kill.
    """

    def __init__(
        self,
        top: Path,
        classes: Sequence[str],
        link: bool,
        inputs: Iterable[Path],
        taxa: Sequence[str] = (),
    ):
        """With `taxa`, an image goes by its taxon and not by its class."""
        super().__init__()
        self._top, self._link, self._by = top, link, "taxon" if taxa else "predicted"
        self._folders = folder_names([*dict.fromkeys([*classes, *taxa])])
        self.placed = self.missing = 0
        _check(top, [*self._folders.values(), *SORTED_ASIDE], inputs)

    def __enter__(self) -> "Sorter":
        self.enter_context(run_writing.locked(self._top))
        # On disk, so that memory does not grow with the input.
        self._index = self.enter_context(closing(sqlite3.connect("")))
        self._index.executescript(_SCHEMA)
        self._take_stock()
        self._save_record()
        # After a failure the journal stays, since it may know of one copy more than the index.
        self.push(lambda failure, *_: None if failure else self._save_record())
        self._journal = self.enter_context((self._top / _JOURNAL).open("w"))
        return self

    def place(self, location: str, record: dict[str, Any]) -> None:
        answer = record.get(self._by, "")
        folder = self._folders.get(answer) or _NO_ANSWER.get(record["status"], UNSURE)
        folder = DISCARD if record.get("discard") else folder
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
        self.placed += 1
        digest = hashlib.sha256(part).hexdigest()[:32] if part else digest_of(source)
        earlier = self._claim_copy(digest, folder)
        if earlier and (earlier.name.startswith(f"{folder}/") or not earlier.ours):
            return
        stem = source.stem + ("" if place.row is None else f"-row-{place.row}")
        target = self._unused(folder, _shortened(stem), ".png" if part else source.suffix[:20])
        self._record_copy(f"{folder}/{target.name}", digest)
        if earlier:
            target.parent.mkdir(exist_ok=True)
            (self._top / earlier.name).rename(target)
            self._record_copy(earlier.name, "")
            self._index.execute("DELETE FROM files WHERE name = ?", [os.fsencode(earlier.name)])
        else:
            self._create(target, source, part)
        self._note(f"{folder}/{target.name}", digest, ours=True, claimed=True)

    def _take_stock(self) -> None:
        for file in filter(Path.is_file, self._top.glob("[!.]*/**/[!.]*")):
            self._note(file.relative_to(self._top).as_posix(), digest_of(file))
        for record in filter(Path.exists, (self._top / _RECORD, self._top / _JOURNAL)):
            update = "UPDATE files SET ours = (digest = ?) WHERE name = ?"  # a later line wins
            with record.open(encoding="ascii") as lines:
                whole = (json.loads(line) for line in lines if line.endswith("\n"))
                self._index.executemany(update, ((d, os.fsencode(name)) for name, d in whole))

    def _save_record(self) -> None:
        rows = self._index.execute("SELECT name, digest FROM files WHERE ours ORDER BY name")
        with replacing(self._top / _RECORD) as scratch, scratch.open("w") as file:
            file.writelines(json.dumps([os.fsdecode(name), digest]) + "\n" for name, digest in rows)
        (self._top / _JOURNAL).unlink(missing_ok=True)

    def _record_copy(self, name: str, digest: str) -> None:
        """An empty digest says that our copy has left that place."""
        print(json.dumps([name, digest]), file=self._journal, flush=True)

    def _note(self, name: str, digest: str, ours: bool = False, claimed: bool = False) -> None:
        row = os.fsencode(name), os.fsencode(_folded(name)), digest, ours, claimed
        self._index.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)

    def _claim_copy(self, digest: str, folder: str) -> _Copy | None:
        """A file of this content that stands for no other image yet; in `folder`, if one is."""
        prefix = os.fsencode(f"{folder}/")
        query = "SELECT name, ours FROM files WHERE digest = ? AND claimed = 0 "
        query += "ORDER BY substr(name, 1, ?) != ? LIMIT 1"
        if not (row := self._index.execute(query, (digest, len(prefix), prefix)).fetchone()):
            return None
        self._index.execute("UPDATE files SET claimed = 1 WHERE name = ?", row[:1])
        return _Copy(os.fsdecode(row[0]), bool(row[1]))

    def _unused(self, folder: str, stem: str, suffix: str) -> Path:
        """With a number if need be, so that it is free even on a disk that ignores case."""
        count = "INSERT INTO tries VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        wanted = [os.fsencode(_folded(f"{folder}/{stem}{suffix}"))]
        while True:
            ((times,),) = self._index.execute(f"{count} RETURNING times", wanted).fetchall()
            name = f"{folder}/{stem}{f'-{times}' * (times > 1)}{suffix}"
            key = [os.fsencode(_folded(name))]
            taken = self._index.execute("SELECT 1 FROM files WHERE folded = ?", key).fetchone()
            if not (taken or os.path.lexists(self._top / name)):
                return self._top / name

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


def note_as_training_data(entries: Iterable[Entry]) -> None:
    """Mark each sorted folder that gave these images their class, so that no run adds guesses."""
    folders = {os.path.dirname(file_of(e.path)) for e in entries if e.origin != "added"}
    for top in {Path(folder).resolve().parent for folder in folders}:
        if os.path.exists(top / _RECORD):
            try:
                (top / _TRAINED).touch()
            except OSError:  # it may be read-only just for now
                outputs.add_to_ledger(_mark_of(top))


def _was_trained_on(top: Path) -> bool:
    marked = (top / _TRAINED).exists()
    return marked or ((top / _RECORD).exists() and outputs.is_in_ledger(_mark_of(top)))


def _mark_of(top: Path) -> str:
    return f"{digest_of(top / _RECORD)} {top.resolve().as_uri()}"


def _check(top: Path, folders: list[str], inputs: Iterable[Path]) -> None:
    if not (above := next(p for p in (top, *top.absolute().parents) if p.exists())).is_dir():
        raise TailwiseError(f"--sort-into needs a folder, and {above} is not one.")
    real, given = top.resolve(), [path.resolve() for path in inputs]
    inside = {p.relative_to(real).parts[:1] for p in given if p.is_relative_to(real)}
    is_given = any(real.is_relative_to(p) for p in given) or inside & {(n,) for n in folders}
    if is_given or _was_trained_on(top):
        raise TailwiseError(
            f"--sort-into {top} would add files to the input or to the training images. "
            "Choose a folder outside those."
        )
    for path in (top / name for name in folders):
        if os.path.lexists(path) and (path.resolve().parent != real or not path.is_dir()):
            raise TailwiseError(
                f"{path} is a file or a link, where --sort-into needs a folder of its own. "
                "Move it, or choose another folder."
            )
        if path.is_dir() and any(path.glob("[!.]*")) and not (top / _RECORD).exists():
            raise TailwiseError(
                f"{path} holds files that tailwise did not sort, and guesses among them would "
                "pass for labels. Give --sort-into a new folder."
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
