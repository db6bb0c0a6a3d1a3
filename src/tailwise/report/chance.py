"""A score that is no better than guessing, and its usual causes."""

from typing import Any

from tailwise.report.wording import percent

CAUSES = (
    "The usual causes are labels that are matched to the wrong images, as after sorting one column "
    "of a table; folders or a column that hold something other than the class, such as batches or "
    "dates; pictures that are blank, or in which the subject is too small to see; classes that do "
    "not differ in the picture; and too few images."
)
NO_METHOD_BEATS_IT = f"No method does better than chance. {CAUSES}"


def chance_level(metrics: dict[str, Any]) -> float:
    """The balanced accuracy of guessing among the model's classes."""
    classes = metrics["per_class"].values()
    scored = sum(bool(one["support"]) for one in classes)
    # A class that is too small to hold out is hardly ever answered, so it is no rival.
    if metrics["evaluated_on"] == "cross-validation" and scored > 1:
        return 1 / scored
    return 1 / len(metrics.get("only") or classes)


def is_at_chance(metrics: dict[str, Any]) -> bool:
    """Whether the score's interval reaches down to chance.

    A score that is a third of the way from chance to perfect does so only for want of images.
    With --abstain, the score is not comparable, since guessing always answers.
    """
    if (score := metrics["balanced_accuracy"]) is None or metrics["abstain"]:
        return False
    chance, lowest = chance_level(metrics), metrics["intervals"]["balanced_accuracy"][0]
    return bool(lowest <= chance and score < chance + (1 - chance) / 3)


def chance_warning(metrics: dict[str, Any]) -> str | None:
    if not is_at_chance(metrics):
        return None
    return (
        "This model is no better than chance, as far as these images show: guessing would score "
        f"{percent(chance_level(metrics), 0)}. {CAUSES}"
    )
