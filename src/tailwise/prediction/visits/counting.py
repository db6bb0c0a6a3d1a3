"""The table of how many there are of each class. What a person has checked is known."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tailwise import console
from tailwise.answers.answering import Answering
from tailwise.answers.counting.counts import count
from tailwise.answers.counting.unchecked_counts import among_unchecked
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.records import Record
from tailwise.arrays import Mask
from tailwise.model.classifier import HeldOut

COUNT_TYPES: dict[str, type] = {"estimate": float, "low": int, "high": int, "predicted": int}
COUNT_COLUMNS = ["class", *COUNT_TYPES]


@dataclass
class Totals:
    """Of the records of images, or of groups."""

    statuses: Counter[str] = field(default_factory=Counter)
    answers: Counter[str] = field(default_factory=Counter)
    checked: Counter[str] = field(default_factory=Counter)
    discarded: int = 0

    def add(self, record: Record) -> Record:
        self.statuses[record["status"]] += 1
        self.answers[record["predicted"]] += 1
        self.discarded += bool(record.get("discard"))
        if record.get("checked"):
            self.checked[record["predicted"]] += 1
        return record


def count_classes(
    of: str,
    answering: Answering,
    held_out: HeldOut,
    batches: Callable[[], Iterable[Logits]],
    unchecked: Mask,
    totals: Totals,
) -> dict[str, Any]:
    """`of` is what is counted. `unchecked` marks the rows of `batches` that need an estimate."""
    model = answering.model
    whole = count(model, held_out, answering.prior.possible, batches, len(unchecked))
    found = among_unchecked(whole, batches(), unchecked)
    if found.too_unlike:
        console.warn(
            f"Do not rely on these counts: {found.unfamiliar:.0%} of the {of} are unlike every "
            f"class, against {found.usually_unfamiliar:.0%} of those that were held out in "
            "training. The input may have new classes or come from another camera, and the "
            "intervals allow for neither. Label some of it and train again."
        )
    ranges = zip(found.estimate.tolist(), found.low.tolist(), found.high.tolist(), strict=True)
    estimated = dict.fromkeys(filter(None, totals.checked), (0.0, 0, 0))
    estimated |= zip(model.classes, ranges, strict=True)
    table: list[Record] = []
    for name, (estimate, low, high) in estimated.items():
        known = totals.checked[name]
        cells = name, round(known + estimate, 1), known + low, known + high, totals.answers[name]
        table.append(dict(zip(COUNT_COLUMNS, cells, strict=True)))
    table.sort(key=lambda row: (-row["estimate"], row["class"]))
    return {"of": of, "rows": table, "too_unlike": found.too_unlike}
