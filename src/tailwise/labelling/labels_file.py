"""A person's decisions about images. The format is in docs/labelling.md, and never changes."""

import csv
import io
import os
import re
import shutil
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tailwise import console
from tailwise.data.finding import Finder
from tailwise.data.manifest import clean_text
from tailwise.data.run_folder import belongs_to_run
from tailwise.data.spreadsheet import escape
from tailwise.data.tables import LABEL_NAMES, TABLE_SUFFIXES, Role, Table
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, replacing

COLUMNS = ("path", "label", "action", "group", "why", "digest", "time")
IN_FOLDER = "review.csv"
_LEAVE_OUT, _UNDO = "leave out", "undo"
_ROLES = {
    "path": Role(
        ("path", "file", "filename", "image", "filepath", "imagepath"),
        "Give one column the name path",
    ),
    "label": Role(LABEL_NAMES, "Give one column the name label"),
    **{
        name: Role((name,), "Rename all but one")
        for name in ("action", "group", "why", "digest", "suggested")
    },
}
_DIGEST = re.compile(r"[0-9a-f]{32}")
_SECONDS_FOR_A_TURN = 30


@dataclass(frozen=True)
class Decision:
    path: str
    label: str | None  # empty leaves the image out; None withdraws what was decided
    digest: str = ""
    group: str = ""
    why: str = ""


class LabelsFile:
    """One table, or a folder of them that are read in the order of their names."""

    def __init__(self, path: PathLike, encoding: str = "utf-8") -> None:
        self.path, self._encoding = Path(os.path.abspath(path)), encoding

    def read(self) -> list[Decision]:
        """The decisions that stand, oldest first."""
        last: dict[str, Decision] = {}
        for file in self._files():
            for decision in _Sheet(file, self._encoding).decisions():
                last.pop(decision.path, None)
                last[decision.path] = decision
        return [decision for decision in last.values() if decision.label is not None]

    def append(self, decisions: Sequence[Decision]) -> None:
        """When this returns, all of them are on disk. If it fails, none is.

        The file is replaced by a longer copy, so neither a kill nor a reader can meet half a row.
        """
        file, now = self._target, datetime.now(UTC).isoformat(timespec="seconds")
        rows = [_row(decision, file.parent) | {"time": now} for decision in decisions]
        real = file.resolve()  # replacing a link would leave its target behind
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(real.with_name(f".{real.name}.lock"), timeout=_SECONDS_FOR_A_TURN):
                columns, start = self._ready_for_rows(file)
                with replacing(real) as scratch:
                    scratch.write_bytes(start + _lines(columns, rows))
                    with suppress(OSError):
                        shutil.copymode(real, scratch)
                _sync_folder(real.parent)
        except Timeout:
            raise TailwiseError(f"Another program is still writing {file}. Try again.") from None

    def check_writable(self) -> None:
        file = self._target
        if file.suffix.lower() != ".csv" or belongs_to_run(file):
            raise TailwiseError(
                f"Labels cannot be saved in {file}. Give --labels a .csv file of your own, or a "
                "folder that holds your tables of labels."
            )
        if file.exists() and not os.access(file, os.W_OK):
            raise TailwiseError(f"{file} is read-only. Allow changes to it, or give a copy.")
        self.read()

    def stamp(self) -> Hashable:
        statuses = map(os.stat, self._files())
        return tuple((status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses)

    @property
    def _target(self) -> Path:
        return self.path / IN_FOLDER if self.path.is_dir() else self.path

    def _files(self) -> list[Path]:
        files = [self.path]
        if self.path.is_dir():
            tables = (f for f in self.path.iterdir() if f.suffix.lower() in TABLE_SUFFIXES)
            # Spreadsheets keep their locks beside an open file.
            files = sorted((f for f in tables if f.name[0] not in ".~"), key=_reading_order)
        return [file for file in files if file.exists() and file.stat().st_size]

    def _ready_for_rows(self, file: Path) -> tuple[list[str], bytes]:
        """The file's columns and content. A table of another shape is given ours first."""
        content = file.read_bytes() if file.exists() else b""
        header = ",".join(COLUMNS).encode()
        if not content:
            return [*COLUMNS], header + b"\r\n"
        first = content.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0]
        if first.startswith(header) and content.endswith(b"\n") and _is_utf8(content):
            return next(csv.reader([first.decode()])), content
        self.check_writable()
        sheet = _Sheet(file, self._encoding)
        columns = [*COLUMNS, *(name for name in sheet.names.values() if name not in COLUMNS)]
        converted = _lines(columns, [dict(zip(columns, columns, strict=True)), *sheet.rows()])
        copies = (file.with_name(f"{file.name}.original{n or ''}") for n in count())
        with replacing(next(copy for copy in copies if not copy.exists())) as scratch:
            scratch.write_bytes(content)
        return columns, converted


def path_cell(location: str, folder: Path) -> str:
    """Relative, so that a project can move, unless the two share no folder but the root."""
    with suppress(ValueError):  # on different drives
        common = os.path.commonpath([location, home := os.path.abspath(folder)])
        if os.path.dirname(common) != common:
            return os.path.relpath(location, home).replace(os.sep, "/")
    return location


class _Sheet:
    """One table, with its columns under our names."""

    def __init__(self, file: Path, encoding: str) -> None:
        self._file, content = file, file.read_bytes() if file.is_file() else b""
        ours = content.startswith(",".join(COLUMNS).encode())
        # --encoding is about the user's own tables. Ours are always UTF-8.
        ours |= content.startswith(b"path,suggested,")
        self._table = Table(file, "utf-8" if ours and _is_utf8(content) else encoding, _ROLES)
        found = {self._table.column(role, role in COLUMNS[:2]): role for role in _ROLES}
        self.names = {column: found.get(column, column) for column in self._table.columns}
        *earlier, last = content.split(b"\n")
        self._torn = ours and "time" in self.names and bool(earlier) and _is_cut_short(last)

    def rows(self) -> list[dict[str, str]]:
        rows = [{self.names[column]: cell for column, cell in row.items()} for row in self._table]
        if self._torn:
            console.warn(
                f"The last line of {self._file} is cut short, so it was passed over. "
                "If it is whole, end it with a line break."
            )
        return rows[: len(rows) - self._torn]

    def decisions(self) -> Iterator[Decision]:
        find = Finder(str(self._file.parent))
        for row in self.rows():
            label, action = clean_text(row["label"]), clean_text(row.get("action", "")).lower()
            if action == _UNDO and not label:
                yield Decision(find(row["path"]), None)
            elif label or (
                row["path"].strip() and ("suggested" not in row or action == _LEAVE_OUT)
            ):
                digest = row.get("digest", "").strip().lower()
                known = digest if _DIGEST.fullmatch(digest) else ""  # a spreadsheet may retype it
                group = clean_text(row.get("group", ""))
                yield Decision(find(row["path"]), label, known, group, row.get("why", ""))


def _is_cut_short(last_line: bytes) -> bool:
    return bool(last_line.strip(b" \t\r,")) and last_line.count(b",") < len(COLUMNS) - 1


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _row(decision: Decision, folder: Path) -> dict[str, str]:
    label = clean_text(decision.label or "")
    return {
        "path": path_cell(decision.path, folder),
        "label": label,
        "action": _UNDO if decision.label is None else "" if label else _LEAVE_OUT,
        "group": decision.group,
        "why": decision.why,
        "digest": decision.digest,
    }


def _lines(columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([escape(row.get(name, "")) for name in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _reading_order(file: Path) -> tuple[bool, str]:
    """Round 10 comes after round 9, and what the review page saved comes last."""
    return file.name == IN_FOLDER, re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name)


def _sync_folder(folder: Path) -> None:
    """Make a renaming survive a power cut. Windows cannot open a folder, and does not need to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
