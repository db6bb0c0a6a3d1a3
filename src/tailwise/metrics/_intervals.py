"""95% intervals for a recall and for a mean of recalls.

rho is how far the images of a unit share their fate. It compares how often two images of a class
differ in being right, within a unit and between units, and stays near 1 when units are few.
Wilson's interval is too narrow when the small classes are the weak ones. So each end moves out to
the furthest of two more: a normal interval from recalls smoothed as (hits + 1)/(n + 2), and the
classes' exact limits combined in quadrature (Zou and Donner 2008). A fold that takes much of a tiny
class understates its recall. That is not corrected, since extrapolating can overshoot.
"""

import numpy as np
from scipy.special import betaincinv

from tailwise.arrays import Floats, Mask
from tailwise.metrics._units import Cells

Z_95 = 1.959963984540054


def wilson_interval(hits: float, trials: float) -> list[float]:
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    spread = Z_95 * np.sqrt(max(0, hits * (1 - hits / trials)) + Z_95**2 / 4) / (trials + Z_95**2)
    low = 0.0 if hits <= 0 else float(centre - spread)
    return [low, 1.0 if hits >= trials else float(centre + spread)]


def share_interval(share: float, trials: float) -> list[float]:
    """A Wilson interval for a share that is worth `trials` images.

    A bootstrap would give a class with two hits in two images no variance at all.
    """
    return wilson_interval(float(share * trials), float(trials))


def mean_interval(recalls: Floats, members: Mask, cells: Cells, likeness: float) -> list[float]:
    """For the mean of the `recalls` of the classes in `members`.

    Wilson's interval takes every class to be as sure as the mean, and small weak ones are not. So
    each end is moved out to what the classes' own doubts add up to, where that is further.
    """
    own, trials = recalls[members], cells.class_trials(likeness)[members]
    mean = float(own.mean())
    low, high = share_interval(mean, cells.trials(members, likeness))
    if len(own) == 1:
        return [low, high]
    # One imagined hit and one miss keep a small class that scored 0 or 1 from seeming certain.
    smoothed = (own * trials + 1) / (trials + 2)
    even = Z_95 * np.sqrt((smoothed * (1 - smoothed) / trials).sum())
    below, above = (max(even, _reach_below(side, trials)) / len(own) for side in (own, 1 - own))
    return [float(max(0, min(low, mean - below))), float(min(1, max(high, mean + above)))]


def _reach_below(shares: Floats, trials: Floats) -> float:
    """The distances to the exact lower limits, added in quadrature (Zou and Donner 2008)."""
    hits = shares * trials
    limits = betaincinv(hits.clip(1e-9), trials - hits + 1, 0.025)
    return float(np.linalg.norm(shares - limits))
