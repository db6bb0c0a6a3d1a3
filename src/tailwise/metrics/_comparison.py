"""Trials of several methods into one table, with a paired test against the best."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tailwise.metrics._scores import Z_95

_FIGURES = ("balanced_accuracy", "many", "medium", "few", "calibrated_accuracy", "ece", "seconds")

Trial = dict[str, Any]


def summarise(trials: list[Trial]) -> list[dict[str, Any]]:
    """One row per method, best first. All methods must have the same seeds, in the same order."""
    by_method = defaultdict(list)
    for trial in trials:
        by_method[trial["method"]].append(trial)
    ranked = sorted(by_method.values(), key=lambda own: -sum(t["balanced_accuracy"] for t in own))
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
        gap, noise = _gap_and_noise(ranked[0], own)
        verdict = "best" if own is ranked[0] else "worse" if gap > noise else "within noise"
        rows.append(row | {"gap": gap, "noise": noise, "verdict": verdict})
    return rows


def _gap_and_noise(best: list[Trial], other: list[Trial]) -> tuple[float, float]:
    """The gap in balanced accuracy, and the 95% margin that seeds and test images leave on it."""
    seeds = len(best)
    # Per class, a seeds x images array of -1, 0 and 1.
    differences = [a - b for a, b in zip(_right(best), _right(other), strict=True)]
    per_seed = np.mean([difference.mean(1) for difference in differences], axis=0)
    per_image = [difference.mean(0) for difference in differences]
    variance = sum(d.var(ddof=1) / len(d) if len(d) > 1 else d[0] ** 2 for d in per_image)
    from_images = Z_95 * np.sqrt(variance) / len(per_image)
    from_seeds = stdtrit(seeds - 1, 0.975) * per_seed.std(ddof=1) / seeds**0.5 if seeds > 1 else 0
    return float(per_seed.mean()), float(np.hypot(from_images, from_seeds))


def _right(trials: list[Trial]) -> list[Any]:
    by_class = zip(*(trial["right"] for trial in trials), strict=True)
    return [np.array([list(map(int, digits)) for digits in seeds]) for seeds in by_class]
