"""The images under review, with the labels file laid over them. The file is the only record."""

import re
import secrets
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from starlette.exceptions import HTTPException

from tailwise.collection.collection import Gallery
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.console import counted
from tailwise.errors import TailwiseError
from tailwise.labelling.advisor import Advisor
from tailwise.labelling.pool_reader import not_in_place
from tailwise.review_page.messages import Change, Json
from tailwise.review_page.results import Results

_ID = re.compile(r"([0-9]{1,12})-([0-9a-f]{32})")


class LabelBook:
    """Safe to call from many threads. Saving never waits for the queues to be refreshed."""

    def __init__(
        self, gallery: Gallery, file: LabelsFile, has_pool: bool, on_saved: Callable[[], None]
    ) -> None:
        self._on_saved = on_saved
        self.gallery, self.file, self.has_pool = gallery, file, has_pool
        self.reading, self._pool_failure = has_pool, ""
        self._labels_lock, self._advisor_lock = threading.RLock(), threading.Lock()
        self._stamp: Hashable = None
        self._decisions: list[Decision] = []
        self._revision = ""
        self._advisor: Advisor | None = None
        self._advised = ("", 0)  # the revision and the number of images that the advisor knows
        self._pool_start = len(gallery)
        self._placed: tuple[Hashable, dict[int, Decision], list[Decision]] = (None, {}, [])
        self._tallied: tuple[Hashable, Json] = (None, {})

    def read_pool(self, fill: Callable[[], None]) -> None:
        try:
            fill()
        except (TailwiseError, OSError, MemoryError) as error:
            self._pool_failure = f" The rest could not be read: {error}"
        finally:
            with suppress(TailwiseError, OSError):  # retraining tries again, and says why not
                self.record_moves()
            self.reading = False

    def record_moves(self) -> None:
        """Tell the file of labelled pictures that only the pool has found again, for training."""
        with self._labels_lock:
            moved = {
                number: earlier
                for number, earlier in self.standing().items()
                if number >= self._pool_start and earlier.path != self.gallery.picture(number).path
            }
            lost, new = not_in_place([*moved.values()]), []
            for number, earlier in moved.items():
                if earlier.path in lost:
                    now = self.gallery.decision(number, earlier.label, earlier.why)
                    new += [replace(earlier, label=None, why=""), now]
            if new:
                self.file.append(new)

    def id_of(self, number: int) -> str:
        """Numbers may differ after a restart. The digest keeps an open tab on its own image."""
        return f"{number}-{self.gallery.picture(number).digest}"

    def find(self, id: str) -> int | None:
        if not (parts := _ID.fullmatch(id)):
            return None
        number, size = int(parts[1]), len(self.gallery)
        if number >= size or self.id_of(number) != id:
            (number,) = self.gallery.subjects([Decision("", None, parts[2])], size)
        return number if number >= 0 else None

    def number_of(self, id: str) -> int:
        reading = self.reading
        if (number := self.find(id)) is not None:
            return number
        if reading and _ID.fullmatch(id):
            raise HTTPException(503, "The pool is still being read.")
        raise HTTPException(404, "That image is neither in the run nor in the pool.")

    def standing(self) -> dict[int, Decision]:
        """The decisions about the gallery's images, oldest first."""
        return self._place()[1]

    def advisor(self, fresh: bool = True) -> Advisor:
        """Unless `fresh`, the last one will do."""
        if self._advisor and not fresh:
            return self._advisor
        with self._advisor_lock:
            revision, decisions = self._read()
            if not self._advisor or self._advised != (revision, len(self.gallery)):
                known = revision, len(self.gallery)
                self._advisor = Advisor(self.gallery, decisions, only_these=True)
                self._advised = known
            return self._advisor

    def save(self, changes: Sequence[Change]) -> Json:
        """Returns once they are on disk. A change to what another tab has decided is refused."""
        numbers = [self.number_of(change.id) for change in changes]
        with self._labels_lock:
            standing, new, refused, applied = self.standing(), [], 0, []
            labels = {number: decision.label for number, decision in standing.items()}
            for number, change in zip(numbers, changes, strict=True):
                now = labels.get(number)
                applied.append(now == change.was != change.label)
                if not applied[-1]:
                    refused += now != change.label
                    continue
                decision = self.gallery.decision(number, change.label, change.why)
                # The file may know this image by the name of a copy, whose row must not stand.
                if (earlier := standing.get(number)) and earlier.path != decision.path:
                    new.append(replace(earlier, label=None, why=""))
                new.append(decision)
                labels[number] = change.label
            if new:
                self.file.append(new)
                self._on_saved()
        return {"applied": applied, "refused": refused}

    def state(self, run: Results, revision_seen: object, watched: Sequence[str]) -> Json:
        """With the labels of the `watched` images, and the classes unless the page has them."""
        numbers, pool = {id: self.find(id) for id in watched}, self._pool()
        with self._labels_lock:
            moment, standing, unplaced = self._place()
            revision = f"{self._revision}-{run.id}"
            if self._tallied[0] != (moment, run.id):
                self._tallied = (moment, run.id), self._tally(run, standing, unplaced)
            state = self._tallied[1] | {"revision": revision, "pool": pool}
        saved = {
            id: standing[number].label if number in standing else None
            for id, number in numbers.items()
            if number is not None
        }
        return state | {"saved": saved} | ({"classes": None} if revision_seen == revision else {})

    def _tally(self, run: Results, standing: dict[int, Decision], unplaced: list[Decision]) -> Json:
        missing = not_in_place(unplaced)
        unlisted = [decision for decision in unplaced if decision.path not in missing]
        return run.tally.under([*unlisted, *standing.values()]) | {
            "labelled": len(standing) + len(unplaced),
            "unlisted": len(unlisted),
            "lost": len(unplaced) - len(unlisted),
        }

    def _place(self) -> tuple[Hashable, dict[int, Decision], list[Decision]]:
        """This moment, the decisions by their images' numbers, and those about other images."""
        with self._labels_lock:
            (revision, decisions), size = self._read(), len(self.gallery)
            if self._placed[0] != (revision, size):
                pairs = list(zip(self.gallery.subjects(decisions, size), decisions, strict=True))
                standing = {number: decision for number, decision in pairs if number >= 0}
                self._placed = (revision, size), standing, [d for n, d in pairs if n < 0]
            return self._placed

    def _read(self) -> tuple[str, list[Decision]]:
        with self._labels_lock:
            if (stamp := self.file.stamp()) != self._stamp:
                self._decisions = self.file.read()
                self._stamp, self._revision = stamp, secrets.token_hex(4)
            return self._revision, self._decisions

    def _pool(self) -> Json | None:
        if not self.has_pool:
            return None
        gallery, reading = self.gallery, self.reading
        if reading:
            text = f"Reading the pool: {gallery.seen:,} of {gallery.expected:,}."
        else:
            text = f"The pool has {counted(len(gallery) - self._pool_start, 'new image')}."
        if gallery.unreadable:
            text += f" {counted(gallery.unreadable, 'file')} could not be read."
        progress = {"reading": reading, "done": gallery.seen, "total": gallery.expected}
        return progress | {"text": text + self._pool_failure}
