"""What the predictions of a run say about its classes and labels."""

from collections import Counter, defaultdict
from typing import Any

from tailwise.console import counted

Row = dict[str, str]

_EXAMPLES_PER_PAIR = 4


def suspects(rows: list[Row]) -> list[Row]:
    """Wrongly predicted images, those whose label the model believes least first."""

    def belief(row: Row) -> float:
        return float(row.get("label_confidence") or 1 - float(row["confidence"] or 0))

    return sorted((row for row in rows if row["predicted"] != row["label"]), key=belief)


def confused_pairs(rows: list[Row], most: int) -> list[dict[str, Any]]:
    support = Counter(row["label"] for row in rows)
    mistakes = defaultdict(list)
    for row in suspects(rows):
        mistakes[row["label"], row["predicted"]].append(row["path"])
    # By share of the class, so that rare classes count, damped so that one of one does not lead.
    ranked = sorted(mistakes, key=lambda pair: -len(mistakes[pair]) / (support[pair[0]] + 10))
    return [
        {
            "label": label,
            "predicted": predicted,
            "count": len(mistakes[label, predicted]),
            "support": support[label],
            "paths": mistakes[label, predicted][:_EXAMPLES_PER_PAIR],
        }
        for label, predicted in ranked[:most]
    ]


def needs_images(classes: list[dict[str, Any]], rows: list[Row], most: int) -> list[dict[str, Any]]:
    """The classes where one more image should gain most: often missed, and with few so far."""
    taken_for: dict[str, Counter[str]] = defaultdict(Counter)
    for row in suspects(rows):
        taken_for[row["label"]][row["predicted"]] += 1

    def gain(scores: dict[str, Any]) -> float:
        missed = scores["support"] * (1 - (scores["recall"] or 0))
        return float((missed + 0.5) / (scores["support"] + 1) / scores["train"] ** 0.5)

    def why(scores: dict[str, Any]) -> str:
        if scores["recall"] is None:
            return f"It could not be scored: {scores['unscored']}."
        found = round(scores["recall"] * scores["support"])
        if found == scores["support"]:
            return f"It was never missed, but {counted(found, 'image')} cannot show much."
        rival = taken_for[scores["name"]].most_common(1)[0][0]
        return f"Found in {found:,} of {scores['support']:,}; most often taken for “{rival}”."

    doubtful = [c for c in classes if c["interval"] is None or c["interval"][0] < 0.8]
    return [c | {"why": why(c)} for c in sorted(doubtful, key=gain, reverse=True)[:most]]
