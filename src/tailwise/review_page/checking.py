"""The model's answers for the pool, a burst at a time, and the table that checking makes."""

import os
import tempfile
import threading
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from tailwise.collection.labels.decisions import Decision
from tailwise.data.inputs import Inputs
from tailwise.data.paths.identities import identities
from tailwise.errors import TailwiseError
from tailwise.prediction.checking_queue import CheckingQueue, write_checked_table
from tailwise.prediction.options import PredictOptions
from tailwise.report.wording import confidence
from tailwise.review_page.label_book import LabelBook
from tailwise.review_page.messages import Json
from tailwise.review_page.queues import PICKS, Shelf
from tailwise.review_page.results import NO_MODEL, model_id
from tailwise.runs.run import Run

TABLES = ("images", "groups")
_SECONDS_TO_WAIT = 2  # after which the page says that it is waiting, and asks again


@dataclass(frozen=True)
class _Answers:
    queue: CheckingQueue
    numbers: list[int]  # each image's in the collection; -1 if the page may not show it
    digests: list[str]


class Checking:
    def __init__(
        self, book: LabelBook, folder: Path, pool: Inputs | None, options: PredictOptions
    ) -> None:
        self._book, self._folder, self._pool, self._options = book, folder, pool, options
        self._lock = threading.Lock()
        self._model_id, self._worker = "", threading.Thread()
        self._found: dict[str, _Answers | str] = {}  # by the model's id: its answers, or why none

    def screen(self, passed: Collection[int]) -> Json:
        """The next burst, or the next images that are in none. `check` is None until it can."""
        if not (answers := self._answers()):
            return {"groups": [], "check": None}
        shelf, queue, numbers = Shelf(self._book), answers.queue, answers.numbers
        copies = {decision.digest: decision for decision in shelf.standing.values()}
        decided = {
            place: decision.label or ""
            for place, (number, digest) in enumerate(zip(numbers, answers.digests, strict=True))
            if (decision := shelf.standing.get(number) or copies.get(digest))
        }
        checked = {place: label for place, label in decided.items() if label}
        closed = decided | {at: "" for at, n in enumerate(numbers) if n < 0 or n in passed}
        shown, is_burst = _next_places(queue, closed)
        names = {numbers[place]: queue.classes[queue.answers[place]] for place in shown}
        reasons = {
            numbers[place]: f"The model answered '{names[numbers[place]]}', with a confidence of "
            f"{confidence(queue.confidence[place])}."
            for place in shown
        }
        return {
            "groups": shelf.by_class(reasons, names.get),
            "check": {
                "unit": "burst" if self._options.gap is None else "visit",
                "background": queue.background,
                "together": is_burst,
                "images": len(numbers),
                "checked": len(checked),
                "errors": queue.errors_left(checked),
            },
        }

    def table(self, name: str) -> bytes:
        """One of TABLES, as `predict` would write it now."""
        if not self._pool:
            raise TailwiseError("There are no answers without a pool. Start again with one.")
        with tempfile.TemporaryDirectory() as scratch:
            files = {table: Path(scratch, f"{table}.csv") for table in TABLES}
            asked = PredictOptions(
                gap=self._options.gap, device=self._options.device, groups=files["groups"]
            )
            run, labels = Run(self._folder), self._book.file.path
            write_checked_table(run, self._pool, labels, files["images"], asked)
            return files[name].read_bytes()

    def _answers(self) -> _Answers | None:
        """Those of the run's present model, which are worked out when first asked for."""
        if not self._book.run.id:
            raise TailwiseError(NO_MODEL)
        if not self._pool or self._book.reading:
            return None
        with self._lock:
            if (now := model_id(self._folder)) != self._model_id:
                self._model_id, self._found = now, {}
                self._worker = threading.Thread(
                    target=self._answer, args=(self._pool, now), daemon=True
                )
                self._worker.start()
        self._worker.join(_SECONDS_TO_WAIT)
        if isinstance(found := self._found.get(now), str):
            self._model_id = ""  # so that opening the queue again tries again
            raise TailwiseError(found)
        return found

    def _answer(self, pool: Inputs, model: str) -> None:
        collection, options = self._book.collection, self._options
        try:
            queue = CheckingQueue.of(Run(self._folder), pool, options.gap, options.device)
            paths = [os.path.abspath(location) for location in queue.locations]
            known = identities(paths)
            digests = [known[path].digest if path in known else "" for path in paths]
            images = [Decision(p, None, digest) for p, digest in zip(paths, digests, strict=True)]
            self._found[model] = _Answers(queue, collection.find(images), digests)
        except (TailwiseError, OSError, MemoryError) as error:
            self._found[model] = f"The pool could not be answered. {error}"


def _next_places(queue: CheckingQueue, closed: dict[int, str]) -> tuple[list[int], bool]:
    """The open images of the best unit, and whether it has several. Lone ones fill a screen."""
    order, sizes = queue.order(closed), np.bincount(queue.units)
    if len(order) and sizes[order[0]] > 1:
        members = (place for place in queue.members(order[0]).tolist() if place not in closed)
        return list(islice(members, PICKS)), True
    lone = takewhile(lambda unit: sizes[unit] == 1, order[:PICKS].tolist())
    return [int(queue.members(unit)[0]) for unit in lone], False
