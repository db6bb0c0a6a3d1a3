"""What a shortcut means for a run's score, in sentences."""

from typing import Any

from tailwise.console import counted
from tailwise.report.wording import percent


def shortcut_warnings(found: dict[str, Any]) -> list[str]:
    """Of a run's metrics, or of a diagnosis."""
    return [one["warning"] + _trust(one.get("scores")) for one in found.get("shortcuts", ())]


def _trust(scores: dict[str, Any] | None) -> str:
    if not scores:
        return ""
    unmarked, others = scores["unmarked"], scores["marked_others"]
    text = (
        f" The score holds only for new images that follow the same pattern. Recall is "
        f"{percent(scores['its_classes'], 0)} with the shortcut and "
        f"{percent(scores['other_classes'], 0)} for the other classes. If it is all that the model "
        f"learnt of them, the overall score would fall to {percent(scores['if_never_right'], 0)}."
    )
    if unmarked["images"]:
        text += (
            f" Of their {counted(unmarked['images'], 'scored image')} against the pattern, the "
            f"model got {unmarked['right']:,} right."
        )
    if others["images"]:
        text += (
            f" Of {counted(others['images'], 'image')} of other classes with the same trait, it "
            f"mistook {others['drawn_in']:,} for them."
        )
    if not (unmarked["images"] or others["images"]):
        text += " No scored image breaks the pattern, so nothing here tests what happens then."
    return text
