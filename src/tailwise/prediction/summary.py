"""What `predict` says of its work."""

from typing import Any

from tailwise import console
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups
from tailwise.prediction.input_answers import InputAnswers
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.writers.sorting import Sorter


def summarise(
    answers: InputAnswers, counts: dict[str, Any] | None, sorter: Sorter | None
) -> dict[str, Any]:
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
        **{status: totals.statuses[status] for status in ("ok", "abstained", "error")},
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
    model, discarding = answers.answering.model, answers.discarding
    if model.calibration.state != "fitted":
        console.warn("This model is uncalibrated: nothing was held out to check its confidence.")
    elif answers.groups is not None and not model.held_out_groups:
        console.note(
            "This model was trained without groups, so a group's confidence is no higher "
            "than one image's would be. Train it with groups to calibrate that."
        )
    if discarding and discarding.units < discarding.needed:
        least = -(-1000 // (discarding.units + 1)) / 1000
        console.warn(
            f"Too little was held out to promise --max-missed {options.max_missed}, so the model "
            f"discards nothing. That takes {discarding.needed:,} separate bursts or groups with a "
            f"subject, and its training had {discarding.units:,}. Label more and train again"
            + (f", or give --max-missed {least} or more." if least < 1 else ".")
        )
    if options.labels and answers.labels and not answers.totals.checked:
        console.warn(
            f"{options.labels} labels none of these images, so every answer is the model's. "
            "Its paths must be absolute, or start from its folder."
        )
    if sorter and sorter.missing:
        missing = console.counted(sorter.missing, "image")
        console.warn(f"{missing} could not be opened, and so not sorted.")
