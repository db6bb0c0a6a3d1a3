"""One table of a labels file. Its format is in docs/formats.md."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from tailwise import console
from tailwise.collection.labels.decisions import TICK, UNDATED, Decision, time_of
from tailwise.data.audit.account import announce_once
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import Finder, Mention, finder_of, places_of_work
from tailwise.data.paths.locations import stamp
from tailwise.data.tables.spreadsheet import AN_ERROR, is_error
from tailwise.data.tables.text_tables import LABEL_NAMES, Role, Table, plain
from tailwise.errors import TailwiseError
from tailwise.files import path_cell

COLUMNS = ("path", "label", "action", "group", "why", "digest", "time")
OLD_NAME = "old_name"  # a column that only a file with a renaming has
_LEAVE_OUT, _UNDO, _RENAME = "leave out", "undo", "rename"
_ROLES = {
    "path": Role(
        ("path", "file", "filename", "image", "filepath", "imagepath"),
        "Give one column the name path",
    ),
    OLD_NAME: Role(("oldname",), "Rename all but one"),
    "label": Role(LABEL_NAMES, "Give one column the name label"),
    **{
        name: Role((name,), "Rename all but one")
        for name in ("action", "group", "why", "digest", "time", "suggested")
    },
}
_DIGEST = re.compile(r"[0-9a-f]{32}")


class Sheet:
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
        self.is_dated = False  # once its decisions have been read: whether each row has a time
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
        find = finder_of(
            str(folder), [r["path"] for r in rows if r["path"]], places_of_work(folder)
        )
        places = {row["path"]: find(row["path"]) for row in rows}
        lost = [cell for cell, place in places.items() if root and not stamp(place)]
        seek = Finder(os.path.abspath(root), lambda: map(Mention, lost), search=True)
        places |= {cell: place for cell in lost if stamp(place := seek(cell))}
        errors, self.is_dated = 0, all(row.get("time", "").strip() for row in rows)
        for row in rows:
            label, action = clean_text(row["label"]), clean_text(row.get("action", "")).lower()
            if is_error(label):
                errors += 1
                continue
            undone, time = action == _UNDO and not label, time_of(row.get("time", ""))
            if (old := clean_text(row.get(OLD_NAME, ""))) and not row["path"].strip():
                if undone or (label and action == _RENAME):
                    renaming = Decision("", label or None, renames=old, written=f"{old}/{label}")
                    yield replace(renaming, time=time, is_dated=time != UNDATED)
                continue
            left_out = row["path"].strip() and ("suggested" not in row or action == _LEAVE_OUT)
            if label or undone or left_out:
                digest = row.get("digest", "").strip().lower()
                by_path = not _DIGEST.fullmatch(digest)  # a spreadsheet may retype it
                yield Decision(
                    places[row["path"]],
                    None if undone else label,
                    "" if by_path else digest,
                    clean_text(row.get("group", "")),
                    row.get("why", ""),
                    time=time,
                    # Another table may use the same path and label for another picture.
                    written=f"{self._file.name * by_path}/{_UNDO * undone}/{label}",
                    by_path=by_path,
                    is_dated=time != UNDATED,
                )
        table = self._table
        passed = f"Passed over {console.counted(errors, 'label')} in {self._file}: {AN_ERROR}."
        warnings = table.warnings + find.warnings + seek.warnings + [passed] * bool(errors)
        announce_once(self._file, table.remarks + find.remarks + seek.remarks, warnings)


def date_rows(rows: list[dict[str, str]], new: int) -> None:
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


def row_of(decision: Decision, folder: Path) -> dict[str, str]:
    label = clean_text(decision.label or "")
    if decision.renames:
        return {"label": label, "action": _RENAME if label else _UNDO, OLD_NAME: decision.renames}
    return {
        "path": path_cell(decision.path, folder),
        "label": label,
        "action": _UNDO if decision.label is None else "" if label else _LEAVE_OUT,
        "group": decision.group,
        "why": decision.why,
        "digest": decision.digest,
    }


def is_our_table(file: Path, encoding: str) -> bool:
    """Tell a table that the page or `suggest` wrote, however it was saved since, from any other.

    One that has been given splits is another, since a labels file would train on its test images.
    """
    with suppress(TailwiseError, OSError):
        columns = set(map(plain, Table(file, encoding, _ROLES).columns))
        if {"path", "label", "digest"} <= columns and "split" not in columns:
            return bool({"action", "suggested"} & columns)
    return False
