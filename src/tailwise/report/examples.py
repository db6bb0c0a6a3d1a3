"""Choosing the images that a page shows, in memory that does not grow with the rows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tailwise.report.findings import Pair, Row, belief, is_suspect, trust

# More are kept than shown, since frames of one burst are shown only once.
_CANDIDATES, _SUSPECT_CANDIDATES, _SPARES = 12, 600, 3
_arrival = count(0, -1)


@dataclass
class Shortlist:
    """The rows of highest merit; of equals, the first."""

    size: int = _CANDIDATES
    _heap: list[tuple[float, int, Row]] = field(default_factory=list)

    def offer(self, merit: float, row: Row) -> None:
        if len(self._heap) < self.size:
            heapq.heappush(self._heap, (merit, next(_arrival), row))
        elif merit > self._heap[0][0]:
            heapq.heapreplace(self._heap, (merit, next(_arrival), row))

    def rows(self) -> list[Row]:
        return [row for *_, row in sorted(self._heap, reverse=True)]


class Examples:
    """Feed it a run's tables, the manifest last, and then ask."""

    def __init__(self) -> None:
        self._typical: dict[str, Shortlist] = defaultdict(Shortlist)
        self._mistakes: dict[Pair, Shortlist] = defaultdict(Shortlist)
        self._suspects = Shortlist(_SUSPECT_CANDIDATES)
        self._spares: dict[str, list[Row]] = defaultdict(list)
        self._bursts: dict[str, str] = {}
        self.independent = Counter[str]()  # per class: its units, and its lone training images
        self.units = 0  # over all classes, so a unit that holds several counts once
        self.folds: set[str] = set()
        self.tested: set[str] = set()  # the paths of listed images that are in the test split

    def read_checked(self, rows: Iterable[Row]) -> int:
        """Return how many of the rows have a doubted label."""
        doubted = 0
        for row in rows:
            if is_suspect(row):
                self._suspects.offer(-trust(row), row)
                doubted += 1
            elif row["predicted"] == row["label"]:
                self._typical[row["label"]].offer(belief(row), row)
        return doubted

    def read_mistakes(self, rows: Iterable[Row], wanted: Collection[Pair]) -> None:
        for row in rows:
            if (pair := (row["label"], row["predicted"])) in wanted:
                self._mistakes[pair].offer(-belief(row), row)

    def read_manifest(self, rows: Iterable[Row]) -> None:
        lists = (*self._typical.values(), *self._mistakes.values(), self._suspects)
        listed = {row["path"] for shortlist in lists for row in shortlist.rows()}
        seen: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            label, burst = row["label"], row.get("burst", "")
            if burst and row["path"] in listed:
                self._bursts[row["path"]] = burst
            if row["split"] == "test" and row["path"] in listed:
                self.tested.add(row["path"])
            self.folds.add(str(row["fold"] or ""))
            unit = row.get("unit") or row["group"] or burst
            if row["status"] != "ok" or row["split"] != "train" or unit in seen[label]:
                continue
            if unit:
                seen[label].add(unit)
            else:
                self.units += 1
            self.independent[label] += 1
            if len(self._spares[label]) < _SPARES:
                self._spares[label].append({"path": row["path"], "label": label})
                self._bursts[row["path"]] = burst
        self.units += len(set().union(*seen.values()))

    def typical(self, label: str, most: int) -> list[Row]:
        """The images whose label the model believes most. It agrees with the label of each."""
        return self._distinct(self._typical[label].rows())[:most]

    def any_of(self, label: str, most: int) -> list[Row]:
        return self._distinct(self._spares[label])[:most]

    def mistakes(self, pair: Pair, most: int) -> list[Row]:
        return self._distinct(self._mistakes[pair].rows())[:most]

    def suspects(self, most: int) -> list[Row]:
        return self._distinct(self._suspects.rows())[:most]

    def _distinct(self, rows: list[Row]) -> list[Row]:
        first: dict[Any, Row] = {}
        for row in rows:
            first.setdefault((row["label"], self._bursts.get(row["path"]) or row["path"]), row)
        return list(first.values())
