"""Trials of several methods into one table, with a paired test against the best."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tailwise.metrics._scores import Labels
from tailwise.metrics._units import Cells

_RECALLS = ("balanced_accuracy", "many", "medium", "few", "calibrated_accuracy")
_FIGURES = (*_RECALLS, "ece", "seconds")

_RIGHT = "calibrated_right"
_ROUNDING = 1e-12

Trial = dict[str, Any]


def outcomes(labels: Labels, calibrated: Labels, units: Labels) -> Trial:
    """What a trial's result holds for the paired tests: an item per image, class by class."""
    order = np.argsort(labels, kind="stable")
    by_class = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)

    right = (calibrated == labels).astype(int)
    return {
        _RIGHT: ["".join(map(str, right[rows])) for rows in by_class],
        "units": " ".join(map(str, units[order])),
    }


def image_margins(raw: dict[str, Any], calibrated: dict[str, Any]) -> dict[str, float]:
    """Gives half of the 95% interval that the scored images leave on each of a trial's recalls."""
    spans = raw["intervals"] | {"calibrated_accuracy": calibrated["intervals"]["balanced_accuracy"]}
    return {name: (span[1] - span[0]) / 2 for name, span in spans.items() if span}


def summarise(trials: list[Trial]) -> list[dict[str, Any]]:
    """One row per method, best first once calibrated. All have the same seeds, in one order."""
    by_method = defaultdict(list)
    for trial in trials:
        by_method[trial["method"]].append(trial)
    ranked = sorted(by_method.values(), key=lambda own: -sum(t["calibrated_accuracy"] for t in own))
    rows = []
    for own in ranked:
        row = {
            "method": own[0]["method"],
            "seeds": len(own),
            "evaluated_on": own[0]["evaluated_on"],
        }
        for name in _FIGURES:
            values = [trial[name] for trial in own if trial[name] is not None]
            row[name] = float(np.mean(values)) if values else None
            row[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        at_chance = 2 * sum(trial.get("at_chance", False) for trial in own) > len(own)
        margins = {f"{name}_margin": _margin(own, name) for name in _RECALLS}
        rows.append(row | _against(ranked[0], own) | {"at_chance": at_chance} | margins)
    tied = [row for row in rows[1:] if row["gap"] is not None and abs(row["gap"]) < _ROUNDING]
    for row in [rows[0], *tied] if tied else ():
        row["verdict"] = "tied"
    return rows


def paired_gap(differences: Any, cells: Cells) -> tuple[float, float]:
    """Gives the balanced mean of seeds x images of differences, and its 95% margin."""
    everything = cells.support > 0
    per_seed = [cells.class_means(difference).mean() for difference in differences]
    from_images = cells.quantile(everything) * cells.error(differences.mean(0), everything)
    return float(np.mean(per_seed)), float(np.hypot(from_images, _seed_margin(per_seed)))


def _margin(trials: list[Trial], name: str) -> float | None:
    """Gives the 95% margin that seeds and images leave on a mean, if the trials kept theirs."""
    from_images = [trial.get("image_margins", {}).get(name) for trial in trials]
    if None in from_images:
        return None
    return float(np.hypot(np.mean(from_images), _seed_margin([trial[name] for trial in trials])))


def _seed_margin(values: list[float]) -> float:
    seeds = len(values)
    if seeds == 1:
        return 0.0
    return float(stdtrit(seeds - 1, 0.975) * np.std(values, ddof=1) / seeds**0.5)


def _cells(trial: Trial) -> Cells:
    """All trials score the same images."""
    sizes, units = [len(digits) for digits in trial[_RIGHT]], np.array(trial["units"].split(), int)
    return Cells(np.repeat(np.arange(len(sizes)), sizes), units, len(sizes))


def _against(best: list[Trial], other: list[Trial]) -> dict[str, Any]:
    """The gap in balanced accuracy, and the 95% margin that seeds and scored images leave on it."""
    if other is best:
        return {"gap": 0.0, "noise": 0.0, "verdict": "best"}
    if not all(_RIGHT in trial for trial in best + other):  # the first release kept no answers
        return dict.fromkeys(("gap", "noise", "verdict"))
    gap, noise = paired_gap(_right(best) - _right(other), _cells(best[0]))
    return {"gap": gap, "noise": noise, "verdict": "worse" if gap > noise else "within noise"}


def _right(trials: list[Trial]) -> Any:
    """Seeds x images, of 0 and 1."""
    return np.array([list(map(int, "".join(trial[_RIGHT]))) for trial in trials])
