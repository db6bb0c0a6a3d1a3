"""What a model remembers of how its labelled images looked, so that it can notice drift."""

from dataclasses import dataclass

import numpy as np

from tailwise.arrays import Floats
from tailwise.data.appearance import MEASURES

_SCENE_COLUMNS = 64


@dataclass(frozen=True)
class Baseline:
    """The columns are those of `monitored`. Part of the model file."""

    means: Floats  # classes x columns
    errors: Floats  # classes x columns: the variance of each of those means
    within: Floats  # the variance of an image about its class's mean
    between: Floats  # the variance of the classes' means

    def of_appearance(self) -> "Baseline":
        return Baseline(*(part[..., : len(MEASURES)] for part in vars(self).values()))


def monitored(appearance: Floats, scenes: Floats) -> Floats:
    """Return each image's appearance, followed by some evenly spaced features of its scene."""
    step = -(-scenes.shape[1] // _SCENE_COLUMNS)
    return np.hstack([appearance, scenes[:, ::step]], dtype=np.float64)
