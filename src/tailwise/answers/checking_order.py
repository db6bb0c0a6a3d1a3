"""Which answers a person should check first, and how many errors are left."""

import numpy as np

from tailwise.arrays import Floats, Indices, Mask, descending

# An error counts twice in a class that is 16 times as rare. More than this removes fewer errors.
_RARITY_POWER = 0.25
_TRUSTED_ERRORS = 5  # the model's own confidence weighs as much as finding this many as expected


def checking_order(
    units: Indices, confidence: Floats, class_sizes: Indices, checked: Mask
) -> Indices:
    """The units that have unchecked images, by the errors to expect for each image looked at.

    Each argument has a value for each image.

    Args:
        units: the number of its burst or visit, from 0.
        confidence: the probability that its answer is right; 0 if it has none.
        class_sizes: how many training images the class of its answer has.
        checked: whether a person has answered it.
    """
    worth = (1 - confidence) * class_sizes.clip(1) ** -_RARITY_POWER
    gain, effort = np.bincount(units, worth * ~checked), np.bincount(units, ~checked)
    waiting = np.flatnonzero(effort)
    return waiting[descending(gain[waiting] / effort[waiting])]


def errors_left(confidence: Floats, checked: Mask, corrected: Mask) -> float:
    """How many of the unchecked answers should be wrong. `corrected` are those found wrong.

    If checking has found more errors than the confidence foretold, more are expected of the rest.
    """
    doubt = 1 - confidence
    surprise = (corrected.sum() + _TRUSTED_ERRORS) / (doubt[checked].sum() + _TRUSTED_ERRORS)
    return float((doubt[~checked] * surprise).clip(max=1).sum())
