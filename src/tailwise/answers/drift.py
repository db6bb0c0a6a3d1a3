"""Whether an input as a whole differs from a model's labelled images: see docs/methods.md."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
from scipy.special import ndtr, stdtrit

from tailwise.answers.counting.mix import em_mix
from tailwise.arrays import Floats, Indices, softmax, sums_by
from tailwise.console import listed
from tailwise.data.appearance import MEASURES
from tailwise.model.baseline import Baseline

_STANDARD_ERRORS = 3.0
_TOLERANCE = 0.1  # standard deviations that a mean may move, since the class mix is estimated
_SCENE_TOLERANCE, _SCENE_NOISE = 0.2, 3.0  # likewise; and a multiple of the variance by chance
# For each of MEASURES: its property, the least change that matters, and words for less and more.
_CHANGES = {
    "brightness": ("brightness", 0.1, "darker", "brighter"),
    "highlights": ("brightness", 0.1, "darker", "brighter"),
    "sharpness": ("sharpness", 0.1, "less sharp", "sharper or noisier"),
    "saturation": ("colour", 0.06, "less colourful", "more colourful"),
    "redness": ("colour", 0.06, "of another tint", "of another tint"),
    "blueness": ("colour", 0.06, "of another tint", "of another tint"),
    "size": ("size", 0.2, "smaller", "larger"),
}


class Drift(TypedDict):
    """Whether some images differ from those that a model was checked on."""

    found: bool | None  # None if that could not be judged
    differences: list[str]  # of brightness, sharpness, colour and size; or else `otherwise`
    sentence: str


def not_judged(reason: str) -> Drift:
    return Drift(found=None, differences=[], sentence=f"Drift was not judged: {reason}.")


def fit_baseline(values: Floats, labels: Indices, units: Indices, classes: int) -> Baseline:
    """Estimate each class's mean of the `monitored` values, with its doubt.

    Images of one unit share part of their variance. A class of few units is drawn towards the rest.
    """
    keys, cells, sizes = np.unique(
        units * classes + labels, return_inverse=True, return_counts=True
    )
    counts = np.bincount(labels, minlength=classes)
    seen, images = counts > 0, counts.clip(1)
    concentration = np.bincount(keys % classes, sizes**2, classes) / images**2  # 1 / its units
    means = sums_by(labels, values, classes) / images[:, None]
    inside = np.square(values - (sums_by(cells, values, len(sizes)) / sizes[:, None])[cells]).sum(0)
    inside /= max(1, len(values) - len(sizes))
    freedom = float(counts @ (1 - concentration))
    residual = np.square(values - means[labels]).sum(0)
    # What lies within units is known well. The rest of the residual is the units' own.
    shared = (residual - inside * (len(values) - seen.sum())).clip(0) / max(1, freedom)
    shared = shared if freedom >= 1 else means[seen].var(0)
    noise = concentration[:, None] * shared + inside / images[:, None]
    centre, between = means[seen].mean(0), means[seen].var(0)
    scatter = np.maximum(between - noise[seen].mean(0), between / 10) + 1e-12
    trust = np.where(seen[:, None], scatter / (scatter + noise), 0)
    parts = centre + trust * (means - centre), (1 - trust) * scatter, shared + inside, scatter
    return Baseline(*(np.asarray(part, np.float32) for part in parts))


def judge(baseline: Baseline, values: Floats, balanced_logits: Floats, bursts: Indices) -> Drift:
    """Compare the mean of the `monitored` values with that expected of the input's class mix."""
    posterior = softmax(balanced_logits + np.log(em_mix(balanced_logits)))
    residuals = values[:, : len(baseline.within)] - posterior @ baseline.means
    independent = len(values) ** 2 / np.square(np.bincount(bursts)).sum()
    variance = np.maximum(baseline.within, residuals.var(0)) / independent
    variance += np.square(posterior.mean(0)) @ baseline.errors
    shift, spread = residuals.mean(0), baseline.within + baseline.between

    # Few images say little of a skewed measure, so the limit has a t distribution's heavier tail.
    limit = stdtrit(independent + 3, ndtr(_STANDARD_ERRORS))
    clear = np.abs(shift) > limit * np.sqrt(variance) + _TOLERANCE * np.sqrt(spread)
    changes = dict(_named(shift, clear))
    excess = (shift**2 - _SCENE_NOISE * variance) / (spread + 1e-6)
    of_scene = excess[len(MEASURES) :]
    if not changes and len(of_scene) and of_scene.mean() > _SCENE_TOLERANCE**2:
        changes = {"unlike them in what they show, or in how they were taken": "otherwise"}
    return Drift(
        found=bool(changes),
        differences=[*dict.fromkeys(changes.values())],
        sentence=_sentence([*changes]),
    )


def _named(shift: Floats, clear: np.ndarray) -> Iterator[tuple[str, str]]:
    """Yield the words for each clear change of appearance, and its property."""
    for measure, change, is_clear in zip(MEASURES, shift.tolist(), clear, strict=False):
        name, least, *words = _CHANGES[measure]
        if is_clear and abs(change) > least:
            yield words[change > 0], name


def _sentence(changes: list[str]) -> str:
    if not changes:
        return "No drift was found: the images look like those that the model was checked on."
    return (
        f"These images differ from those that the model was checked on: they are "
        f"{listed(changes)}. The report's figures, the sets of candidates and the counts may not "
        "hold for them. Check the camera and the light, or label some of them and train again."
    )
