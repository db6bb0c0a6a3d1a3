"""A row of a labels file, and what a run remembers of the rows that it read.

A row may lack a time or a digest, and DATA may since have renamed its class or overruled it. The
labels file is the user's, so it is the run that keeps what each row came to mean.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tailwise.data.paths.identities import identities
from tailwise.data.tables.spreadsheet import write_csv

UNDATED, TICK = datetime.min.replace(tzinfo=UTC), timedelta(microseconds=1)
_COLUMNS = ("path", "written", "label", "digest", "time")

RememberedRow = Mapping[str, str]


@dataclass(frozen=True)
class Decision:
    path: str
    label: str | None  # empty leaves the image out; None withdraws what was decided
    digest: str = ""
    group: str = ""
    why: str = ""
    renames: str = ""  # a class that gets `label` as its name; such a row has no path
    time: datetime = field(default=UNDATED, compare=False)
    earlier_path: str = field(default="", compare=False)  # the row's, if the picture has moved
    written: str = field(default="", compare=False)  # tells its row from others on that picture
    by_path: bool = field(default=False, compare=False)  # its row has no digest
    is_dated: bool = field(default=True, compare=False)
    is_new: bool = field(default=True, compare=False)  # the run has not read it


def time_of(cell: str) -> datetime:
    with suppress(ValueError):
        time = datetime.fromisoformat(cell.strip())
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return UNDATED


def recalled(rows: Sequence[Decision], memory: Sequence[RememberedRow]) -> Iterator[Decision]:
    """Each row as the run understood it. An undated one that it did not read is later than all."""
    waiting = defaultdict[tuple[str, str], deque[RememberedRow]](deque)
    for old in memory:
        waiting[old["written"], old["digest"]].append(old)
    # A row with no digest is known by its path, or else by the picture that is there now.
    digests = {(old["written"], old["path"]): old["digest"] for old in memory}
    strays = [r.path for r in rows if memory and r.by_path and (r.written, r.path) not in digests]
    now = {path: identity.digest for path, identity in identities(strays).items()}
    later = max((time_of(old["time"]) + TICK for old in memory), default=UNDATED)
    for row in rows:
        digest = row.digest or digests.get((row.written, row.path)) or now.get(row.path, "")
        if (digest or row.renames) and (same := waiting.get((row.written, digest))):
            old = same.popleft()
            time = row.time if row.is_dated else time_of(old["time"])
            if row.label and not row.renames:
                row = replace(row, label=old["label"], digest=digest)
            yield replace(row, time=time, is_new=False)
        else:
            yield row if row.is_dated else replace(row, time=max(row.time, later))


def remember(file: Path, rows: Sequence[Decision]) -> None:
    """`rows` are oldest first, under the names that they had before later renamings."""
    found = identities([row.path for row in rows if not (row.digest or row.renames)])
    cells, time = [], UNDATED
    for row in rows:
        time = max(row.time, time + TICK)
        digest = row.digest or (found[row.path].digest if row.path in found else "")
        cells.append([row.path, row.written, row.label, digest, time.isoformat()])
    write_csv(file, _COLUMNS, (dict(zip(_COLUMNS, row, strict=True)) for row in cells))
