"""Phrases that the terminal and the pages share."""

from pathlib import PurePath
from typing import Any

from tailwise.console import counted, listed, some_of
from tailwise.data.manifest import SPLIT_NAMES

GROUP_NAMES = {"many": "Common", "medium": "Medium", "few": "Rare"}
SOURCES = {
    "test": "in the test split",
    "val": "held out for validation",
    "cross-validation": "by cross-validation",
}
COMPARISON_COLUMNS = {
    "calibrated_accuracy": "All classes, calibrated",
    "balanced_accuracy": "All classes, raw",
    **{group: f"{name}, raw" for group, name in GROUP_NAMES.items()},
    "ece": "Confidence error",
    "seconds": "Seconds",
}
COMPARISON_KEY = (
    "Scores are the recall of a typical class, in percent, ± the 95% margin left by the seeds and "
    "the scored images.",
    "The calibrated score is that of the model that train would save. The raw columns use each "
    "method's scores before any correction for class sizes, as papers do.",
    "“Within noise” means that the gap to the best method could be chance. It is tested image by "
    "image, so a gap can be real where two margins overlap.",
    "Confidence error is the average gap between the confidence that the calibrated model states "
    "and how often it is right, where 0.05 is five points.",
)


def percent(fraction: float | None, decimals: int = 1) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.{decimals}f}%"


def confidence(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    if 0.01 <= probability <= 0.99:
        return percent(probability, 0)
    return "under 1%" if probability < 0.01 else "over 99%"


def prior_sentence(prior: str) -> str:
    if prior == "default":
        return "Confidence is for classes as common as they were in training."
    return f"Prior: {prior}."


def points(change: float, decimals: int = 1) -> str:
    return f"{100 * change:+z.{decimals}f}"


def in_points(size: float, decimals: int = 1) -> str:
    text = f"{100 * size:.{decimals}f}"
    return f"{text} point" if text == "1" else f"{text} points"


def lineage(taxa: dict[str, str]) -> str:
    return ", ".join(f"{rank} {taxon}" for rank, taxon in taxa.items())


def points_span(interval: list[float], decimals: int = 1) -> str:
    return " to ".join(points(end, decimals) for end in interval)


def span(interval: list[float] | None, decimals: int = 1) -> str:
    return " to ".join(percent(end, decimals) for end in interval) if interval else "n/a"


def group_rule(group: str, shots: list[int]) -> str:
    few, many = shots
    return {"many": f"over {many}", "medium": f"{few} to {many}", "few": f"under {few}"}[group]


def measured_on(metrics: dict[str, Any]) -> str:
    if not metrics["images"]:
        return "Not measured: no image could be held out. Add images, or a test split."
    recalls = [scores["recall"] for scores in metrics["per_class"].values()]
    scored = sum(recall is not None for recall in recalls)
    source = "" if metrics.get("unsplit") else f" {SOURCES[metrics['evaluated_on']]}"
    return (
        f"Measured on {counted(metrics['images'], 'image')}{source}, "
        f"covering {scored:,} of {len(recalls):,} classes."
    )


def size_of(one: dict[str, Any]) -> str:
    grouped = one["examples"] < one["train"]
    return f"has {counted(one['train'], 'training image')}" + (
        f", which count as {counted(one['examples'], 'independent example')}." if grouped else "."
    )


def understated(names: list[str]) -> str:
    it = "it" if len(names) == 1 else "them"
    return (
        f"Scoring {some_of(names, 3)} held back a third or more of {it}, so the saved model should "
        "do better."
    )


def change_verdict(against: dict[str, Any]) -> str:
    overall = against["balanced_accuracy"]
    verdicts = {
        "better": "This model is better than the other",
        "worse": "This model is worse than the other",
        "within noise": "These images cannot tell the two models apart",
    }
    return (
        f"{verdicts[overall['verdict']]}: the change is {points(overall['change'])} points (likely "
        f"{points_span(overall['interval'], 0)})."
    )


def change_basis(against: dict[str, Any]) -> str:
    text = (
        f"Both models answered the same {counted(against['images'], 'image')}. Classes count as "
        "common, medium or rare by the other model's training images."
    )
    if unfair := against["trained_on_by_one"]:
        text += f" Left out for being in only one model's training set: {counted(unfair, 'image')}."
    if new := against["new_classes"]:
        text += f" Left out of this comparison, as only this model knows them: {some_of(new)}."
    if lost := against["lost_classes"]:
        text += f" Left out, as only the other model knows them: {some_of(lost)}."
    return text


def change_table(
    rows: list[tuple[str, Any]], metrics: dict[str, Any], counted_as: str
) -> tuple[list[str], list[tuple[str, list[tuple[float, str]]]]]:
    """Return the headings after the name's, and each row's name and cells: a value and its text.

    Recalls are left out where the comparison rests on fewer images than the score, since they
    would then contradict the score's.
    """
    is_whole = metrics["against"]["images"] == metrics["images"]
    key, decimals = ("classes", 1) if counted_as == "Classes" else ("support", 0)

    def cells(one: dict[str, Any]) -> list[tuple[float, str]]:
        recalls = [(one[side], percent(one[side], decimals)) for side in ("before", "after")]
        return [
            (one["change"], points(one["change"], decimals)),
            (one["interval"][0], points_span(one["interval"], 0)),
            (one["change"], one["verdict"]),
            (one[key], f"{one[key]:,}"),
            *(recalls if is_whole else ()),
        ]

    header = ["Change", "Likely range", "Verdict", counted_as]
    header += ["Other model", "This model"] if is_whole else []
    return header, [(name, cells(one)) for name, one in rows]


def group_changes(against: dict[str, Any]) -> list[tuple[str, Any]]:
    names = {"balanced_accuracy": "All"} | GROUP_NAMES
    return [(name, against[key]) for key, name in names.items() if against[key]]


def class_changes(against: dict[str, Any]) -> list[tuple[str, Any]]:
    """The classes whose recall moved, those furthest from no change at all first."""
    moved = [(name, one) for name, one in against["per_class"].items() if one["change"]]
    return sorted(moved, key=lambda item: -max(item[1]["interval"][0], -item[1]["interval"][1]))


def comparison_verdict(rows: list[dict[str, Any]]) -> str:
    best, *others = rows
    leaders = [best["method"], *(row["method"] for row in others if row["verdict"] == "tied")]
    did = "scored highest" if len(leaders) == 1 else "tied for the highest score"
    text = f"{listed(leaders)} {did} once calibrated: {percent(best['calibrated_accuracy'])}."
    close = [row["method"] for row in others if row["verdict"] == "within noise"]
    return text + f" This data cannot tell it from {', '.join(close)}." * bool(close)


def comparison_table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[tuple[Any, str]]]]:
    """The headings after the method's, and each row's cells as a value to sort by and its text."""
    header, body = list(COMPARISON_COLUMNS.values()), []
    header.insert(1, "Against the best")
    for row in rows:
        cells = list(zip(map(row.get, COMPARISON_COLUMNS), comparison_cells(row), strict=True))
        cells.insert(1, (row["gap"], row["verdict"] or "not tested"))
        body.append(cells)
    return header, body


def comparison_cells(row: dict[str, Any]) -> list[str]:
    def cell(name: str) -> str:
        if row[name] is None:
            return "n/a"
        if name in ("ece", "seconds"):
            return f"{row[name]:.3f}" if name == "ece" else f"{row[name]:.1f}"
        spread = row[f"{name}_margin"]
        return f"{100 * row[name]:.1f}" + ("" if spread is None else f"±{100 * spread:.1f}")

    return [cell(name) for name in COMPARISON_COLUMNS]


def data_name(data: str) -> str:
    """The last part of a path, with its parent where it only names a split."""
    path = PurePath(data)
    return "/".join(path.parts[-2:]) if path.name.lower() in SPLIT_NAMES else path.name
