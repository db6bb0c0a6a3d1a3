"""The fields of a prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from tailwise.errors import TailwiseError
from tailwise.model.classifier import Thresholds

RANKS = ("", "_2", "_3")
FIELDS = (
    *("path", "predicted", "confidence", "status", "reason"),
    *("predicted_2", "confidence_2", "predicted_3", "confidence_3", "unfamiliarity"),
)
ABSTENTION_FIELDS = ("nearest", "nearest_confidence")
SUBJECT_FIELDS = ("subject_x", "subject_y", "subject_width", "subject_height")
NO_BOX = "no box, and the model knows only boxes"

Record = dict[str, Any]
_Numbers = NDArray[Any]


class Prediction(TypedDict):
    """One image's answer. A table's own columns are carried along too: see docs/formats.md."""

    path: str | None
    predicted: str | None
    confidence: float | None
    status: Literal["ok", "abstained", "error"]
    reason: str | None
    predicted_2: str | None
    confidence_2: float | None
    predicted_3: str | None
    confidence_3: float | None
    unfamiliarity: float | None
    # Each of the rest is there if an option, the model or the input calls for it.
    discard: NotRequired[bool]
    candidates: NotRequired[list[str] | None]
    nearest: NotRequired[str | None]
    nearest_confidence: NotRequired[float | None]
    taxon: NotRequired[str | None]
    rank: NotRequired[str | None]
    taxon_confidence: NotRequired[float | None]
    subject_x: NotRequired[int | None]
    subject_y: NotRequired[int | None]
    subject_width: NotRequired[int | None]
    subject_height: NotRequired[int | None]
    time: NotRequired[str | None]
    group: NotRequired[str]
    checked: NotRequired[bool]
    model_predicted: NotRequired[str | None]


@dataclass(frozen=True)
class Abstention:
    """Which answers are withheld."""

    confidence: float  # the least that is answered
    familiarity: float | None  # the least that is answered; None if any is

    def refusals(self, confidence: _Numbers, familiarity: _Numbers) -> tuple[_Numbers, _Numbers]:
        """Which images are unlike every class, and which are doubtful."""
        least = -np.inf if self.familiarity is None else self.familiarity
        return familiarity < least, confidence < self.confidence


def choose_abstention(
    abstain: bool, min_confidence: float | None, thresholds: Thresholds | None
) -> Abstention | None:
    """`thresholds` are the model's own, which `abstain` needs."""
    if min_confidence is not None and not (
        isinstance(min_confidence, Real) and 0 <= min_confidence <= 1
    ):
        raise TailwiseError(
            f"--min-confidence must be from 0 to 1, such as 0.9, not {min_confidence!r}."
        )
    if not abstain and min_confidence is None:
        return None
    if not thresholds:
        return Abstention(float(min_confidence or 0), None)
    least = thresholds.confidence if min_confidence is None else float(min_confidence)
    return Abstention(least, thresholds.familiarity if abstain else None)


def answer_records(
    classes: Sequence[str],
    best: _Numbers,
    confidence: _Numbers,
    familiarity: _Numbers,
    rule: Abstention | None,
    least_familiar: float | None,
) -> Iterator[Record]:
    """`best` and `confidence` have a column for each rank. `path` is left for the caller."""
    unfamiliar = doubtful = np.zeros(len(best), bool)
    if rule:
        unfamiliar, doubtful = rule.refusals(confidence[:, 0], familiarity)
    for row, ranked in enumerate(best.tolist()):
        names = [classes[index] for index in ranked]
        sureness = [_short(value) for value in confidence[row]]
        if unfamiliar[row] or doubtful[row]:
            why = "unlike every class" if unfamiliar[row] else "doubtful"
            record = blank_record("abstained", why)
        else:
            record = blank_record("ok", None)
            record.update(zip((f"predicted{rank}" for rank in RANKS), names, strict=False))
            record.update(zip((f"confidence{rank}" for rank in RANKS), sureness, strict=False))
        if least_familiar is not None:
            record["unfamiliarity"] = _short(least_familiar - familiarity[row])
        if rule:
            record.update(zip(ABSTENTION_FIELDS, (names[0], sureness[0]), strict=True))
        yield record


def subject_fields(box: _Numbers | None) -> Record:
    """Return the fields of an `Encoded.box`, which are empty with None."""
    values = [None] * len(SUBJECT_FIELDS) if box is None else box.astype(int).tolist()
    return dict(zip(SUBJECT_FIELDS, values, strict=False))


def blank_record(status: str, reason: str | None) -> Record:
    return dict.fromkeys(FIELDS) | {"status": status, "reason": reason}


def _short(value: float) -> float:
    return float(f"{value:.6g}")
