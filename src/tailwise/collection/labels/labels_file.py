"""A person's decisions about images. The format is in docs/formats.md, and never changes."""

import codecs
import csv
import io
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from operator import attrgetter
from pathlib import Path

from tailwise import console
from tailwise.collection.labels.decisions import TICK, UNDATED, Decision, recalled, time_of
from tailwise.data.audit.account import announce_once
from tailwise.data.clips import sampled_times
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import Finder, Mention, finder_of, places_of_work
from tailwise.data.paths.locations import at_time, stamp
from tailwise.data.paths.tracking import Tracker
from tailwise.data.tables.spreadsheet import AN_ERROR, dump_csv, is_error
from tailwise.data.tables.text_tables import LABEL_NAMES, TABLE_SUFFIXES, Role, Table
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, natural_order, path_cell, replacing
from tailwise.locking import holding
from tailwise.runs.run import Run
from tailwise.runs.run_folder import LABELS_READ, belongs_to_run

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
        for name in ("action", "group", "why", "digest", "time", "suggested")
    },
}
_DIGEST = re.compile(r"[0-9a-f]{32}")
_SECONDS_FOR_A_TURN = 30


class LabelsFile:
    """One table, or a folder of them that are read in the order of their names."""

    def __init__(
        self, path: PathLike, encoding: str = "", read_by: Run | None = None, root: str = ""
    ) -> None:
        """Paths that lead nowhere are sought below `root`, or else below that of `read_by`."""
        self._root = root or (read_by.options.root if read_by else "")
        self.path, self._encoding = Path(os.path.abspath(path)), encoding
        self._memory = [*read_by.rows(LABELS_READ)] if read_by else []
        self._tracker = Tracker(self.path.parent)

    @classmethod
    def of(cls, run: Run, path: PathLike) -> "LabelsFile":
        """Read as that run reads labels."""
        return cls(path, run.options.encoding, run)

    def read(self) -> list[Decision]:
        return self.standing(self.rows())

    def rows(self) -> list[Decision]:
        """Oldest first, however a spreadsheet has sorted them. An undated row keeps its place."""
        rows, latest = list[Decision](), UNDATED
        for file in self._files():
            for row in _Sheet(file, self._encoding).decisions(self._root):
                latest = max(latest, row.time)
                rows += _for_each_frame(row if row.is_dated else replace(row, time=latest))
        by_time = attrgetter("time")
        return sorted(recalled(sorted(rows, key=by_time), self._memory), key=by_time)

    def standing(self, rows: Sequence[Decision]) -> list[Decision]:
        """The decisions that stand, oldest first, each with the path that its picture has now."""
        # A row that withdraws a label by its path alone cannot follow the picture elsewhere.
        withdrawn = {r.path: n for n, r in enumerate(rows) if r.by_path and not r.label}
        rows = [r for n, r in enumerate(rows) if not (r.by_path and n < withdrawn.get(r.path, 0))]
        places = self._tracker.places([(row.path, row.digest) for row in rows])
        standing: dict[str, dict[str, tuple[int, Decision]]] = defaultdict(dict)
        for number, (row, place) in enumerate(zip(rows, places, strict=True)):
            # One name may have held several pictures. A row with no digest is about them all.
            pictures = standing[place]
            for digest in list(pictures) if row.by_path else ("", row.digest):
                pictures.pop(digest, None)
            if row.label is not None:
                moved = replace(row, path=place, earlier_path=row.path * (place != row.path))
                pictures[row.digest] = number, moved
        return [row for _, row in sorted(r for some in standing.values() for r in some.values())]

    def append(self, decisions: Sequence[Decision]) -> None:
        """When this returns, all of them are on disk. If it fails, none is.

        The file is replaced by a longer copy, so neither a kill nor a reader can meet half a row.
        """
        file = self._target
        real = file.resolve()  # replacing a link would leave its target behind
        real.parent.mkdir(parents=True, exist_ok=True)
        taken = f"Another program is still writing {file}. Try again."
        with holding(real.with_name(f".{real.name}.lock"), _SECONDS_FOR_A_TURN, taken):
            columns, rows = self._ready_for_rows(file)
            rows += [_row(decision, file.parent) for decision in decisions]
            _date(rows, new=len(decisions))
            with replacing(real) as scratch:
                dump_csv(scratch, columns, rows)
                with suppress(OSError):
                    shutil.copymode(real, scratch)
            _sync_folder(real.parent)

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

    def _ready_for_rows(self, file: Path) -> tuple[list[str], list[dict[str, str]]]:
        """The file's columns and rows. A table of another shape is given ours, and a copy kept."""
        if not file.exists() or not file.stat().st_size:
            return [*COLUMNS], []
        sheet = _Sheet(file, self._encoding)
        if not sheet.as_written:
            self.check_writable()
            copies = (file.with_name(f"{file.name}.original{n or ''}") for n in count())
            with replacing(next(copy for copy in copies if not copy.exists())) as scratch:
                shutil.copyfile(file, scratch)
        return [*COLUMNS, *(n for n in sheet.names.values() if n not in COLUMNS)], sheet.rows()


def _for_each_frame(row: Decision) -> list[Decision]:
    """A row that names a whole clip is about all of its frames."""
    times = [] if row.digest else sampled_times(row.path)
    return [replace(row, path=at_time(row.path, time)) for time in times] or [row]


class _Sheet:
    """One table, with its columns under our names."""

    def __init__(self, file: Path, encoding: str) -> None:
        self._file, content = file, file.read_bytes() if file.is_file() else b""
        content = content.removeprefix(codecs.BOM_UTF8)
        ours = content.startswith(",".join(COLUMNS).encode())
        self.as_written = ours and content.endswith(b"\n") and _is_plain(content)
        # --encoding is about the user's own tables. Ours are always UTF-8.
        ours |= content.startswith(b"path,suggested,")
        self._table = Table(file, "utf-8" if ours and _is_utf8(content) else encoding, _ROLES)
        found = {self._table.column(role, role in COLUMNS[:2]): role for role in _ROLES}
        self.names = {column: found.get(column, column) for column in self._table.columns}
        *earlier, last = content.split(b"\n")
        self._torn = ours and "action" in self.names and bool(earlier) and _is_cut_short(last)

    def rows(self) -> list[dict[str, str]]:
        rows = [{self.names[column]: cell for column, cell in row.items()} for row in self._table]
        if self._torn:
            console.warn(
                f"The last line of {self._file} is cut short, so it was passed over. "
                "If it is whole, end it with a line break."
            )
        return rows[: len(rows) - self._torn]

    def decisions(self, root: str) -> Iterator[Decision]:
        rows, folder = self.rows(), self._file.parent
        find = finder_of(str(folder), [row["path"] for row in rows], places_of_work(folder))
        places = {row["path"]: find(row["path"]) for row in rows}
        lost = [cell for cell, place in places.items() if root and not stamp(place)]
        seek = Finder(os.path.abspath(root), lambda: map(Mention, lost), search=True)
        places |= {cell: place for cell in lost if stamp(place := seek(cell))}
        errors = 0
        for row in rows:
            label, action = clean_text(row["label"]), clean_text(row.get("action", "")).lower()
            if is_error(label):
                errors += 1
                continue
            undone = action == _UNDO and not label
            left_out = row["path"].strip() and ("suggested" not in row or action == _LEAVE_OUT)
            if label or undone or left_out:
                digest = row.get("digest", "").strip().lower()
                by_path = not _DIGEST.fullmatch(digest)  # a spreadsheet may retype it
                time = time_of(row.get("time", ""))
                yield Decision(
                    places[row["path"]],
                    None if undone else label,
                    "" if by_path else digest,
                    clean_text(row.get("group", "")),
                    row.get("why", ""),
                    time,
                    # Another table may use the same path and label for another picture.
                    written=f"{self._file.name * by_path}/{_UNDO * undone}/{label}",
                    by_path=by_path,
                    is_dated=time != UNDATED,
                )
        table = self._table
        passed = f"Passed over {console.counted(errors, 'label')} in {self._file}: {AN_ERROR}."
        warnings = table.warnings + find.warnings + seek.warnings + [passed] * bool(errors)
        announce_once(self._file, table.remarks + find.remarks + seek.remarks, warnings)


def _date(rows: list[dict[str, str]], new: int) -> None:
    """Give the last rows, which are `new`, and undated ones a time that keeps their order."""
    times = [time_of(row.get("time", "")) for row in rows]
    now = datetime.now(UTC)
    latest = min((time for time in times if time != UNDATED), default=now) - len(rows) * TICK
    for number, (row, time) in enumerate(zip(rows, times, strict=True)):
        if time == UNDATED:
            time = max(latest + TICK, now) if number >= len(rows) - new else latest + TICK
            if not row.get("time", "").strip():
                row["time"] = time.isoformat(timespec="microseconds")
        latest = max(latest, time)


def _is_cut_short(last_line: bytes) -> bool:
    return bool(last_line.strip(b" \t\r,")) and last_line.count(b",") < len(COLUMNS) - 1


def _is_plain(content: bytes) -> bool:
    """Whether every cell is in a column with a name of its own, so that rewriting loses none."""
    header, *rows = csv.reader(io.StringIO(content.decode(errors="replace"), newline=""))
    named = len(set(header) - {""}) == len(header)
    return named and _is_utf8(content) and all(len(row) <= len(header) for row in rows)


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


def _reading_order(file: Path) -> tuple[bool, tuple[str, str]]:
    """What the review page saved comes last."""
    return file.name == IN_FOLDER, natural_order(file.name)


def _sync_folder(folder: Path) -> None:
    """Make a renaming survive a power cut. Windows cannot open a folder, and does not need to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
