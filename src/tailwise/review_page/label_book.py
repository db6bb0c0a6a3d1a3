"""The page's view of a collection: ids for its images, saving, and the advice of the moment."""

import re
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from starlette.exceptions import HTTPException

from tailwise.collection.collection import Labels
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.renames import names_since
from tailwise.console import counted
from tailwise.errors import TailwiseError
from tailwise.labelling.advisor import Advisor
from tailwise.labelling.pool_reader import PoolReader, not_in_place
from tailwise.labelling.project import as_in_data
from tailwise.review_page.messages import Change, Json
from tailwise.review_page.run_results import Results

_ID = re.compile(r"([0-9]{1,12})-([0-9a-f]{32})")


class LabelBook:
    """Safe to call from many threads. Saving never waits for the queues to be refreshed."""

    def __init__(self, reader: PoolReader, run: Results, on_saved: Callable[[], None]) -> None:
        self._reader, self.collection, self.run = reader, reader.collection, run
        self.has_pool = self.reading = bool(reader.total)
        self._on_saved, self._pool_failure, self._pool_start = on_saved, "", len(self.collection)
        self._labels_lock, self._advisor_lock = threading.RLock(), threading.Lock()
        self._advisor: Advisor | None = None
        self._tallied: tuple[Labels | None, Json] = (None, {})
        self._revision: tuple[object, str] = (None, "")

    @property
    def file(self) -> LabelsFile:
        assert self.collection.history
        return self.collection.history

    def read_pool(self, stop: Callable[[], bool]) -> None:
        try:
            self._reader.read(stop=stop)
        except (TailwiseError, OSError, MemoryError) as error:
            self._pool_failure = f" The rest could not be read: {error}"
        finally:
            with suppress(TailwiseError, OSError):  # retraining tries again, and says why not
                self.record_moves()
            self.reading, self._tallied = False, (None, {})

    def follow(self, run: Results) -> None:
        """Take DATA's classes, and the meaning of the labels, from a run that is new."""
        with self._labels_lock:
            if run.id == self.run.id or not (opened := run.opened):
                return
            self.run, self._tallied = run, (None, {})
            entries = [e for e in as_in_data(opened) if not e.reason and e.origin != "added"]
            if not not_in_place(entries):  # or it is an older run, from before DATA changed
                self.collection.history = opened.labels_file(self.file.path)
                self.collection.follow([entry for entry in entries if entry.split != "test"])

    def record_moves(self) -> None:
        """Tell the file of labelled pictures that only the pool has found again, for training."""
        with self._labels_lock:
            moved = {
                earlier: number
                for number, earlier in reversed(self.standing().items())
                if number >= self._pool_start and earlier.path != self.collection[number].path
            }
            lost, new = not_in_place([*moved]), []
            for earlier, number in reversed(moved.items()):
                if earlier.path in lost:
                    now = self.collection.decision(number, earlier.label, earlier.why)
                    new += [replace(earlier, label=None, why=""), now]
            if new:
                self.file.append(new)

    def id_of(self, number: int) -> str:
        """Numbers may differ after a restart. The digest keeps an open tab on its own image."""
        return f"{number}-{self.collection[number].digest}"

    def find(self, id: str) -> int | None:
        if not (parts := _ID.fullmatch(id)):
            return None
        if (number := int(parts[1])) >= len(self.collection) or self.id_of(number) != id:
            (number,) = self.collection.find([Decision("", None, parts[2])])
        return number if number >= 0 else None

    def number_of(self, id: str) -> int:
        reading = self.reading
        if (number := self.find(id)) is not None:
            return number
        if reading and _ID.fullmatch(id):
            raise HTTPException(503, "The pool is still being read.")
        raise HTTPException(404, "That image is neither in the run nor in the pool.")

    def standing(self) -> dict[int, Decision]:
        """The decisions about the collection's images, oldest first."""
        return self.collection.labels().decided

    def advisor(self, fresh: bool = True) -> Advisor:
        """Unless `fresh`, the last one will do."""
        if self._advisor and not fresh:
            return self._advisor
        with self._advisor_lock:
            now, last = self.collection.labels(), self._advisor
            if not last or last.now is not now:
                last = self._advisor = Advisor(
                    self.collection, now, last.first.made if last else None
                )
            return last

    def save(self, changes: Sequence[Change]) -> Json:
        """Returns once they are on disk. A change to what another tab has decided is refused."""
        numbers = [self.number_of(change.id) for change in changes]
        with self._labels_lock:
            standing, new, refused, applied = self.standing(), [], 0, []
            labels = {number: standing[number].label for number in numbers if number in standing}
            for number, change in zip(numbers, map(self._up_to_date, changes), strict=True):
                now = labels.get(number)
                applied.append(now == change.was != change.label)
                if not applied[-1]:
                    refused += now != change.label
                    continue
                decision = self.collection.decision(number, change.label, change.why)
                # The file may know this image by the name of a copy, whose row must not stand.
                if (earlier := standing.get(number)) and earlier.path != decision.path:
                    new.append(replace(earlier, label=None, why=""))
                new.append(decision)
                labels[number] = change.label
            if new:
                self.file.append(new)
                self._on_saved()
        return {"applied": applied, "refused": refused}

    def answer_names(self) -> dict[str, str]:
        """Return the present name of each class that was renamed since the model was trained."""
        return self._names_since(len(self.run.opened.renamings) if self.run.opened else 0)

    def _names_since(self, known: int | None) -> dict[str, str]:
        with self._labels_lock:
            if known in (None, len(renamings := self.file.renamings())):
                return {}
            return names_since(renamings, known or 0, self._classes())

    def _up_to_date(self, change: Change) -> Change:
        """A tab that has missed a renaming must not bring the old name back."""
        names = self._names_since(change.renamings)
        label, was = (name and names.get(name, name) for name in (change.label, change.was))
        return change._replace(label=label, was=was)

    def _classes(self) -> set[str]:
        return {one["name"] for one in self._tally()["classes"]}

    def rename(self, old: str, new: str | None) -> None:
        """Give a class another name, which merges it with any class of that name. None undoes."""
        with self._labels_lock:
            if new is not None and old not in self._classes():
                raise HTTPException(400, f"There is no class '{old}' any more.")
            if old != new:
                self.file.append([Decision("", new, renames=old)])
                self._on_saved()

    def state(self, revision_seen: object, watched: Sequence[str]) -> Json:
        """With the labels of the `watched` images, and the classes unless the page has them."""
        numbers, pool = {id: self.find(id) for id in watched}, self._pool()
        with self._labels_lock:
            tally, now = self._tally(), self.collection.labels()
            if self._revision[0] != now.revision:
                self._revision = now.revision, secrets.token_hex(4)
            state = tally | {"revision": f"{self._revision[1]}-{self.run.id}", "pool": pool}
        saved = {
            id: now.decided[number].label if number in now.decided else None
            for id, number in numbers.items()
            if number is not None
        }
        is_seen = revision_seen == state["revision"]
        return state | {"saved": saved} | ({"classes": None} if is_seen else {})

    def _tally(self) -> Json:
        if (now := self.collection.labels()) is not self._tallied[0]:
            # While the pool is read, most of these are only yet to come.
            missing = set() if self.reading else not_in_place(now.unplaced)
            unlisted = [decision for decision in now.unplaced if decision.path not in missing]
            counts = {
                "labelled": len(now.decided) + len(now.unplaced),
                "unlisted": len(unlisted),
                "renamed": [*now.renamed.items()],
                "renamings": len(self.file.renamings()),
                "lost": len(now.unplaced) - len(unlisted),
            }
            tally = self.run.tally.under([*unlisted, *now.decided.values()], now.renamed)
            self._tallied = now, tally | counts
        return self._tallied[1]

    def _pool(self) -> Json | None:
        if not self.has_pool:
            return None
        reader, reading = self._reader, self.reading
        if reading:
            text = f"Reading the pool: {reader.seen:,} of {reader.total:,}."
        else:
            text = f"The pool has {counted(reader.new, 'new image')}."
        if reader.unreadable:
            text += f" {counted(reader.unreadable, 'file')} could not be read."
        progress = {"reading": reading, "done": reader.seen, "total": reader.total}
        return progress | {"text": text + self._pool_failure}
