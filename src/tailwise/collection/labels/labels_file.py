"""A person's decisions about images, and those of them that stand."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from operator import attrgetter
from pathlib import Path

from tailwise.collection.labels.decisions import TICK, UNDATED, Decision, RememberedRow, recalled
from tailwise.collection.labels.renames import Renaming, apply_renames, names_after, renamings_in
from tailwise.collection.labels.sheet import (
    COLUMNS,
    OLD_NAME,
    Sheet,
    date_rows,
    is_our_table,
    row_of,
)
from tailwise.data.clips import sampled_times
from tailwise.data.paths.locations import at_time
from tailwise.data.paths.tracking import Tracker
from tailwise.data.tables.spreadsheet import copy_csv, dump_csv
from tailwise.data.tables.text_tables import TABLE_SUFFIXES
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, natural_order, replacing
from tailwise.locking import holding

IN_FOLDER = "review.csv"
_SECONDS_FOR_A_TURN = 30


class _Standing:
    """The decisions that stand, oldest first, each with the path that its picture has now."""

    def __init__(self, rows: Sequence[Decision], tracker: Tracker) -> None:
        self._tracker, self.latest = tracker, max((row.time for row in rows), default=UNDATED)
        self.decisions: dict[tuple[str, str], Decision] = {}
        self._digests = defaultdict[str, set[str]](set)
        self.renamings = renamings_in(rows)
        rows = [row for row in apply_renames(rows)[0] if not row.renames]
        # A row that withdraws a label by its path alone cannot follow the picture elsewhere.
        withdrawn = {r.path: n for n, r in enumerate(rows) if r.by_path and not r.label}
        self.extend(
            [r for n, r in enumerate(rows) if not (r.by_path and n < withdrawn.get(r.path, 0))]
        )

    def extend(self, rows: Sequence[Decision]) -> None:
        places = self._tracker.places([(row.path, row.digest) for row in rows])
        for row, place in zip(rows, places, strict=True):
            # One name may have held several pictures. A row with no digest is about them all.
            for digest in self._digests[place] if row.by_path else ("", row.digest):
                self.decisions.pop((place, digest), None)
            if row.label is not None:
                moved = (
                    row if place == row.path else replace(row, path=place, earlier_path=row.path)
                )
                self.decisions[place, row.digest] = moved
                self._digests[place].add(row.digest)


class LabelsFile:
    """One table, or a folder of them that are read in the order of their names.

    It is read again only when another program has changed it. Threads may share it.
    """

    def __init__(
        self,
        path: PathLike,
        encoding: str = "",
        memory: Sequence[RememberedRow] = (),
        root: str = "",
    ) -> None:
        """`memory` is what a run made of its rows. Lost paths are sought below `root`."""
        self.path, self._encoding = Path(os.path.abspath(path)), encoding
        self._memory, self._root, self._lock = memory, root, threading.RLock()
        self._tracker = Tracker(self.path.parent)
        self._standing = _Standing([], self._tracker)
        self._stamp: Hashable = None  # of the files, when they were last read
        self._columns: list[str] = []  # of the table to save in, if rows can simply be added to it

    def read(self) -> list[Decision]:
        """Return the decisions that stand, oldest first."""
        with self._lock:
            return [*self._current().decisions.values()]

    def renamings(self) -> list[Renaming]:
        """Return them oldest first, with the ones that were withdrawn."""
        return self._current().renamings

    def renamed(self) -> dict[str, str]:
        """Return the present name of each class that has been given another."""
        return names_after(self.renamings())

    def revision(self) -> Hashable:
        """Return a value that changes whenever the decisions may have."""
        with self._lock:
            return self._current(), self._stamp

    def rows(self) -> list[Decision]:
        """Oldest first, however a spreadsheet has sorted them. An undated row keeps its place."""
        return self._read_rows()[0]

    def standing(self, rows: Sequence[Decision]) -> list[Decision]:
        return [*_Standing(rows, self._tracker).decisions.values()]

    def append(self, decisions: Sequence[Decision]) -> None:
        """When this returns, all of them are on disk. If it fails, none is.

        The file is replaced by a longer copy, so neither a kill nor a reader can meet half a row.
        """
        file = self._target
        real = file.resolve()  # replacing a link would leave its target behind
        real.parent.mkdir(parents=True, exist_ok=True)
        taken = f"Another program is still writing {file}. Try again."
        lock = real.with_name(f".{real.name}.lock")
        with self._lock, holding(lock, _SECONDS_FOR_A_TURN, taken):
            new, standing = [row_of(one, file.parent) for one in decisions], self._standing
            is_known = bool(self._columns) and self._stamp == self.stamp()
            is_known &= all(decision.digest for decision in decisions)
            with replacing(real) as scratch:
                if is_known:
                    for row in new:
                        standing.latest = max(standing.latest + TICK, datetime.now(UTC))
                        row["time"] = standing.latest.isoformat(timespec="microseconds")
                    copy_csv(real, scratch, self._columns, new)
                else:
                    self._rewrite(file, scratch, new)
                with suppress(OSError):
                    shutil.copymode(real, scratch)
            _sync_folder(real.parent)
            if is_known:
                standing.extend(decisions)
                self._stamp = self.stamp()

    def check_writable(self) -> None:
        file = self._target
        if file.suffix.lower() != ".csv":
            raise TailwiseError(
                f"Labels cannot be saved in {file}. Give --labels a .csv file of your own, or a "
                "folder that holds your tables of labels."
            )
        if file.exists() and not os.access(file, os.W_OK):
            raise TailwiseError(f"{file} is read-only. Allow changes to it, or give a copy.")
        self.read()

    def is_ours(self) -> bool:
        """Tell whether it holds nothing but tables that the page or `suggest` wrote."""
        if self.path.is_dir() and any(inner.is_dir() for inner in self.path.iterdir()):
            return False
        files = [file for file in self._files() if file.suffix.lower() in TABLE_SUFFIXES]
        return bool(files) and all(is_our_table(file, self._encoding) for file in files)

    def stamp(self) -> Hashable:
        statuses = map(os.stat, self._files())
        return tuple((status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses)

    @property
    def _target(self) -> Path:
        return self.path / IN_FOLDER if self.path.is_dir() else self.path

    def _current(self) -> _Standing:
        with self._lock:
            if (stamp := self.stamp()) != self._stamp:
                rows, self._columns = self._read_rows()
                self._standing, self._stamp = _Standing(rows, self._tracker), stamp
            return self._standing

    def _read_rows(self) -> tuple[list[Decision], list[str]]:
        rows, latest, columns = list[Decision](), UNDATED, list[str]()
        for file in self._files():
            for row in (sheet := Sheet(file, self._encoding)).decisions(self._root):
                latest = max(latest, row.time)
                rows += _for_each_frame(row if row.is_dated else replace(row, time=latest))
            if file == self._target and sheet.as_written and sheet.is_dated:
                columns = [*sheet.names.values()]
        by_time = attrgetter("time")
        return sorted(recalled(sorted(rows, key=by_time), self._memory), key=by_time), columns

    def _files(self) -> list[Path]:
        files = [self.path]
        if self.path.is_dir():
            tables = (f for f in self.path.iterdir() if f.suffix.lower() in TABLE_SUFFIXES)
            # Spreadsheets keep their locks beside an open file.
            files = sorted((f for f in tables if f.name[0] not in ".~"), key=_reading_order)
        return [file for file in files if file.exists() and file.stat().st_size]

    def _rewrite(self, file: Path, scratch: Path, new: list[dict[str, str]]) -> None:
        """A table of another shape is given ours, and a copy of it is kept."""
        columns, rows = [*COLUMNS], list[dict[str, str]]()
        if file.exists() and file.stat().st_size:
            sheet = Sheet(file, self._encoding)
            if not sheet.as_written:
                self.check_writable()
                copies = (file.with_name(f"{file.name}.original{n or ''}") for n in count())
                with replacing(next(copy for copy in copies if not copy.exists())) as original:
                    shutil.copyfile(file, original)
            columns, rows = [*columns, *sheet.names.values()], sheet.rows()
        columns += [OLD_NAME for row in new if OLD_NAME in row]
        date_rows(rows := rows + new, len(new))
        dump_csv(scratch, [*dict.fromkeys(columns)], rows)


def _for_each_frame(row: Decision) -> list[Decision]:
    """A row that names a whole clip is about all of its frames."""
    times = [] if row.digest or row.renames else sampled_times(row.path)
    return [replace(row, path=at_time(row.path, time)) for time in times] or [row]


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
