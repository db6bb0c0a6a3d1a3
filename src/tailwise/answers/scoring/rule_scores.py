"""What `--costs` and `--max-missed` do to labelled images."""

from typing import TypedDict

import numpy as np

from tailwise.answers.discarding import Discarding
from tailwise.answers.scoring.assessment import Assessment
from tailwise.arrays import Indices, Mask
from tailwise.metrics._intervals import share_interval
from tailwise.metrics._scores import mix_weights
from tailwise.metrics._units import Cells


class CostScores(TypedDict):
    total: float  # of the wrong answers among these images
    total_without_costs: float  # had they been answered under the same prior, with no costs
    per_image: float  # with the classes weighted to the mix that the prior expects
    per_image_without_costs: float


class Share(TypedDict):
    images: int
    of: int
    interval: list[float] | None  # of the share, at 95%, allowing for bursts and groups


class DiscardScores(TypedDict):
    max_missed: float
    missed: Share  # of the images with a subject, those that are discarded
    passed_on: Share  # of the background, those that are left for a person


def cost_scores(scored: Assessment, missed: Mask, missed_without: Mask) -> CostScores:
    """The masks mark the images that got a wrong answer or none, with the costs and without."""
    costs = scored.prior.costs
    assert costs is not None
    ours, theirs = costs[scored.labels] * missed, costs[scored.labels] * missed_without
    weights = mix_weights(scored.labels, np.exp(scored.prior.log_expected).clip(1e-30))
    return CostScores(
        total=float(ours.sum()),
        total_without_costs=float(theirs.sum()),
        per_image=float(ours @ weights),
        per_image_without_costs=float(theirs @ weights),
    )


def discard_scores(
    rule: Discarding, discarded: Mask, labels: Indices, units: Indices
) -> DiscardScores:
    subjects = labels != rule.background
    return DiscardScores(
        max_missed=rule.max_missed,
        missed=share_of(discarded[subjects], units[subjects]),
        passed_on=share_of(~discarded[~subjects], units[~subjects]),
    )


def share_of(marked: Mask, units: Indices) -> Share:
    if not len(marked):
        return Share(images=0, of=0, interval=None)
    cells = Cells(np.zeros(len(marked), np.int64), units, 1)
    trials = float(cells.class_trials(cells.likeness(marked))[0])
    interval = share_interval(float(marked.mean()), trials)
    return Share(images=int(marked.sum()), of=len(marked), interval=interval)
