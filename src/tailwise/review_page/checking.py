"""The model's answers for the pool, a visit at a time, and the table that checking makes."""

import os
import tempfile
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path

import numpy as np

from tailwise.collection.labels.decisions import Decision
from tailwise.data.inputs import Inputs
from tailwise.data.paths.identities import identities
from tailwise.data.paths.locations import clip_of
from tailwise.errors import TailwiseError
from tailwise.prediction.checking_queue import CheckingQueue, write_checked_table
from tailwise.prediction.options import PredictOptions
from tailwise.review_page.label_book import LabelBook
from tailwise.review_page.messages import Json
from tailwise.review_page.queues import PICKS, Shelf
from tailwise.review_page.run_results import NO_MODEL, model_id
from tailwise.runs.run import Run

TABLES = ("images", "groups")
_SECONDS_TO_WAIT = 2  # after which the page says that it is waiting, and asks again
_MOST_FRAMES = 600  # of one visit in the page. It says so, and the rest come later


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
        """Return the next visit, or the next images that are in none. Until then, `check` is None.

        A visit here is whatever makes a row of `predict --groups`, so it may be a burst or a track.
        """
        if not (answers := self._answers()):
            return {"groups": [], "check": None}
        shelf, queue, numbers = Shelf(self._book), answers.queue, answers.numbers
        copies = {decision.digest: decision for decision in shelf.standing.values()}
        decided = {
            place: decision.label or ""
            for place, (number, digest) in enumerate(zip(numbers, answers.digests, strict=True))
            if (decision := shelf.standing.get(number) or copies.get(digest))
        }
        closed = decided | {at: "" for at, n in enumerate(numbers) if n < 0 or n in passed}
        order, sizes = queue.order(closed), np.bincount(queue.units)
        if len(order) and sizes[order[0]] > 1:
            frames, visit = _visit(answers, int(order[0]), closed)
            visit["answers"] = [shelf.answer_names.get(n, n) for n in visit["answers"]]
            groups = [shelf.group(None, {}, [], "") | {"items": _items(shelf, answers, frames)}]
        else:
            lone = takewhile(lambda unit: sizes[unit] == 1, order[:PICKS].tolist())
            places = [int(queue.members(unit)[0]) for unit in lone]
            groups, visit = _by_answer(shelf, answers, places), None
        return {
            "groups": groups,
            "check": {
                "unit": "burst" if self._options.gap is None else "visit",
                "background": queue.background,
                "visit": visit,
                "images": len(numbers),
                "checked": len(decided),
                "errors": queue.errors_left(decided),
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


def _visit(answers: _Answers, unit: int, closed: Collection[int]) -> tuple[list[int], Json]:
    """Return a unit's frames in order, the decided ones among them, and what to say of it."""
    queue = answers.queue
    members = queue.members(unit).tolist()
    frames = [place for place in members if answers.numbers[place] >= 0]
    first_open = next(at for at, place in enumerate(frames) if place not in closed)
    start = first_open - first_open % _MOST_FRAMES
    times = [time for place in members if (time := queue.capture(place).time)]
    return frames[start : start + _MOST_FRAMES], {
        "camera": queue.capture(members[0]).camera,
        "when": _period(times[0], times[-1]) if times else "",
        "answers": queue.subjects[unit],
        "frames": len(frames),
        "start": start,
        "withheld": len(members) - len(frames),
    }


def _by_answer(shelf: Shelf, answers: _Answers, places: Sequence[int]) -> list[Json]:
    items = {item["id"]: item for item in _items(shelf, answers, places)}
    names = {answers.numbers[place]: _guesses(shelf, answers, place)[0]["name"] for place in places}
    groups = shelf.by_class(dict.fromkeys(names, ""), names.get)
    return [group | {"items": [items[item["id"]] for item in group["items"]]} for group in groups]


def _items(shelf: Shelf, answers: _Answers, places: Sequence[int]) -> list[Json]:
    """Describe images with the model's own guesses, in place of those of its quick stand-in."""
    by_number = {answers.numbers[place]: place for place in places}
    items = shelf.items(dict.fromkeys(by_number, ""))
    for item, place in zip(items, by_number.values(), strict=True):
        guesses, (time, camera) = _guesses(shelf, answers, place), answers.queue.capture(place)
        item |= {
            "answer": guesses[0]["name"],
            "why": f"The model answered '{guesses[0]['name']}'.",
            "guesses": guesses,
            "camera": camera,
            "date": _date(time) if time else "",
            "clock": f"{time:%H:%M:%S}" if time else "",
            "clip": bool(clip_of(item["path"])),
        }
    return items


def _guesses(shelf: Shelf, answers: _Answers, place: int) -> list[Json]:
    queue, renamed = answers.queue, shelf.answer_names
    names = (queue.classes[number] for number in queue.guesses[place])
    return [
        {"name": renamed.get(name, name), "confidence": confidence}
        for name, confidence in zip(names, queue.confidences[place].tolist(), strict=True)
    ]


def _date(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def _period(start: datetime, end: datetime) -> str:
    first, last = (f"{_date(time)}, {time:%H:%M}" for time in (start, end))
    return first if first == last else f"{first} to {last.removeprefix(f'{_date(start)}, ')}"
