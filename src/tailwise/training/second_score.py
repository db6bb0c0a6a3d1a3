"""What the score would be if the images that only look alike are separate subjects after all."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailwise.collection.image_set import ImageSet
from tailwise.data.split import assign_folds, unit_numbers
from tailwise.learning.learners.choosing import closed_form_score

_MOST_IMAGES, _MOST_WIDTH = 12_000, 512


def look_alikes(images: ImageSet, metrics: dict[str, Any], seed: int) -> dict[str, Any] | None:
    """The closed form is scored with them together and apart, which takes a moment.

    What it gains is added to the run's own score, so that no model is trained twice.
    """
    training = images.split("train")
    sure = unit_numbers(training.entries, kinds=("pixel_digest", "group", "burst"))
    units = training.units
    guessed = np.bincount(units)[units] > np.bincount(sure)[sure]
    if metrics["evaluated_on"] != "cross-validation" or not guessed.any():
        return None
    some = _thinned(training.sample(_MOST_IMAGES))
    parted = [replace(entry, unit="", fold=None) for entry in some.entries]
    assign_folds(parted, seed)
    apart = replace(some, entries=np.fromiter(parted, object))
    gain = closed_form_score(apart) - closed_form_score(some)
    score = float(np.clip(metrics["balanced_accuracy"] + gain, 0, 1))
    return {"images": int(guessed.sum()), "balanced_accuracy_if_separate": score}


def _thinned(images: ImageSet) -> ImageSet:
    """Every nth column, from all blocks: the inner ones remember a subject best."""
    matrix = images.matrix[:, : images.width : 1 + (images.width - 1) // _MOST_WIDTH]
    return replace(images, matrix=matrix, widths=matrix.shape[1:])
