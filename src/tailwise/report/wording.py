"""Phrases that the terminal and the pages share."""

from typing import Any

from tailwise.console import counted

GROUP_NAMES = {"many": "Common", "medium": "Medium", "few": "Rare"}
SOURCES = {
    "test": "in the test split",
    "val": "held out for validation",
    "cross-validation": "by cross-validation",
}
COMPARISON_COLUMNS = {
    "balanced_accuracy": "Balanced",
    "many": "Many",
    "medium": "Medium",
    "few": "Few",
    "calibrated_accuracy": "Calibrated",
    "ece": "ECE",
    "seconds": "Seconds",
}
COMPARISON_KEY = (
    "Accuracy is in percent, as each method leaves its scores, ± one standard deviation over "
    "seeds. Calibrated is the balanced accuracy after correcting for the class prior, as train "
    "does, and ECE is the calibration error after that. Within noise means that the gap to the "
    "best is inside the 95% margin left by the seeds and by the images scored."
)


def percent(fraction: float | None, decimals: int = 1) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.{decimals}f}%"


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
    return (
        f"Measured on {counted(metrics['images'], 'image')} {SOURCES[metrics['evaluated_on']]}, "
        f"covering {scored:,} of {len(recalls):,} classes."
    )


def comparison_cells(row: dict[str, Any]) -> list[str]:
    def cell(name: str) -> str:
        if row[name] is None:
            return "n/a"
        if name in ("ece", "seconds"):
            return f"{row[name]:.3f}" if name == "ece" else f"{row[name]:.1f}"
        spread = row[f"{name}_std"]
        return f"{100 * row[name]:.1f}" + ("" if spread is None else f"±{100 * spread:.1f}")

    return [cell(name) for name in COMPARISON_COLUMNS]
