"""How a model would do in use, in sentences."""

from typing import Any

from tailwise.report.wording import in_points, percent


def plain_accuracy(metrics: dict[str, Any]) -> str | None:
    if not metrics["images"] or metrics.get("trained_on"):
        return None
    return (
        "Where classes turn up as often as they do in the training data, expect "
        f"{percent(metrics['natural_accuracy'])} of all answers to be right."
    )


def per_group(metrics: dict[str, Any]) -> str | None:
    if not (found := metrics.get("per_group")) or not found["groups"]:
        return None
    gain = found["balanced_accuracy"] - found["image_by_image"]
    effect = f"{'raises' if gain > 0 else 'lowers'} the score by {in_points(abs(gain))}"
    mixed = f", leaving out each {found['by']} that holds several classes" if found["mixed"] else ""
    return (
        f"One answer for each {found['by']}, as `tailwise predict --groups` gives, "
        f"{effect if gain else 'scores the same'}{mixed}."
    )
