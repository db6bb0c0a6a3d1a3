"""What shortcuts mean for a model and its score, in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tailwise.console import counted
from tailwise.report.wording import in_points


@dataclass(frozen=True)
class ShortcutNote:
    """All the shortcuts that mark some of the same classes."""

    classes: list[str]
    finding: str
    remedy: str
    trust: str  # what it means for the score; empty if nothing was scored

    def __str__(self) -> str:
        return " ".join(filter(None, [self.finding, self.trust, self.remedy]))


def shortcut_notes(
    shortcuts: Sequence[dict[str, Any]], score: float | None = None
) -> list[ShortcutNote]:
    """Return the notes, the clearest first. With the model's `score`, they say what it is worth."""
    sets = list[set[int]]()
    for place, one in enumerate(shortcuts):
        alike = [s for s in sets if any({*one["classes"]} & {*shortcuts[n]["classes"]} for n in s)]
        sets = [other for other in sets if other not in alike] + [{place}.union(*alike)]
    return [_note([shortcuts[n] for n in places], score) for places in sorted(map(sorted, sets))]


def _note(described: list[dict[str, Any]], score: float | None) -> ShortcutNote:
    # Only here, or --help would wait for SciPy and the decoders.
    from tailwise.data.audit.shortcut_search import Shortcut, finding, remedy

    shortcuts = [Shortcut.of(one) for one in described]
    classes = list(dict.fromkeys(name for one in shortcuts for name in one.classes))
    scores = max(described, key=lambda one: len(one["classes"])).get("scores")
    trust = _trust(scores, score) if scores and score is not None else ""
    return ShortcutNote(classes, finding(shortcuts), remedy(shortcuts), trust)


def _trust(scores: dict[str, Any], score: float) -> str:
    unmarked, others = scores["unmarked"], scores["marked_others"]
    fall = in_points(max(0, score - scores["if_never_right"]), 0)
    text = f"If the model learnt nothing else of them, images without it lower the score by {fall}."
    if unmarked["images"]:
        text += (
            f" Here, it was right on {unmarked['right']:,} of the "
            f"{counted(unmarked['images'], 'image')} of such a class without it."
        )
    if others["images"]:
        text += (
            f" The trait misled it on {others['drawn_in']:,} of the "
            f"{counted(others['images'], 'image')} of other classes that had it."
        )
    if not (unmarked["images"] or others["images"]):
        text += " No scored image breaks the pattern, so nothing here tests that."
    return text
