"""What `predict` says of its work."""

from typing import Any, TypedDict

from tailwise import console
from tailwise.answers.drift import Drift
from tailwise.answers.records import Prediction
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups
from tailwise.prediction.input_answers import InputAnswers
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.writers.sorting import Sorter
from tailwise.rows import Rows


class Summary(TypedDict):
    """What was not asked for is None."""

    prior: str
    images: int
    ok: int
    abstained: int
    error: int
    drift: Drift
    unfamiliar: int | None  # how many are unlike every class
    abstention: dict[str, float | None] | None  # the rate in each shot group of the nearest class
    labels: str | None  # the labels file
    checked: int | None  # how many images it answered
    discarded: int | None
    groups: int | None
    counts: dict[str, Any] | None  # what was counted (`of`), the `rows`, and `too_unlike`
    sorted: int | None


class Predictions(Rows[Prediction]):
    """The rows of `predict`, with its `summary`."""

    summary: Summary


def summarise(
    answers: InputAnswers, counts: dict[str, Any] | None, sorter: Sorter | None
) -> Summary:
    images, totals, model = answers.answering, answers.totals, answers.answering.model
    shots = shot_groups(model.counts, model.shots)
    rates = {
        group: float(images.refused[shots == group].sum() / seen) if seen else None
        for group in SHOT_GROUPS
        for seen in [images.nearest[shots == group].sum()]
    }
    return {
        "prior": images.prior.name,
        "images": totals.statuses.total(),
        "ok": totals.statuses["ok"],
        "abstained": totals.statuses["abstained"],
        "error": totals.statuses["error"],
        "drift": answers.drift.judge(),
        "unfamiliar": images.unfamiliar if model.thresholds else None,
        "abstention": rates if images.rule else None,
        "labels": str(answers.labels.path) if answers.labels else None,
        "checked": totals.checked.total() if answers.labels else None,
        "discarded": totals.discarded if answers.discarding else None,
        "groups": None if answers.groups is None else len(answers.groups),
        "counts": counts,
        "sorted": sorter.placed if sorter else None,
    }


def warn_of_limits(answers: InputAnswers, options: PredictOptions, sorter: Sorter | None) -> None:
    model = answers.answering.model
    if model.calibration.state != "fitted":
        console.warn("This model is uncalibrated: nothing was held out to check its confidence.")
    elif answers.groups is not None and not model.held_out_groups:
        console.note(
            "This model was trained without groups, so a group's confidence is no higher "
            "than one image's would be. Train it with groups to calibrate that."
        )
    if options.labels and answers.labels and not answers.totals.checked:
        console.warn(
            f"{options.labels} labels none of these images, so every answer is the model's. "
            "Its paths must be absolute, or start from its folder."
        )
    if sorter and sorter.missing:
        missing = console.counted(sorter.missing, "image")
        console.warn(f"{missing} could not be opened, and so not sorted.")
