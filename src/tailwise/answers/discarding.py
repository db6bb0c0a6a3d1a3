"""Which background images may be thrown away, if only a given share of the others may be lost.

This is conformal risk control (Angelopoulos et al., 2022) over the held-out bursts and groups.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from tailwise.answers.held_out import held_out_of
from tailwise.arrays import Floats, Indices, Mask, log_softmax
from tailwise.errors import TailwiseError
from tailwise.model.classifier import Classifier, HeldOut

_MOST_KEPT_TOGETHER = 30  # a larger group is a site or a long visit, and only its bursts count


@dataclass(frozen=True)
class Discarding:
    max_missed: float
    background: int
    limit: float  # the log probability of background must be above it
    units: int  # how many independent held-out units show a subject
    needed: int  # with fewer, nothing can be promised, and nothing is above the limit

    @classmethod
    def of(cls, model: Classifier, max_missed: float) -> "Discarding":
        if not (isinstance(max_missed, Real) and 0 < max_missed < 1):
            raise TailwiseError(
                f"--max-missed must be between 0 and 1, such as 0.05, not {max_missed!r}."
            )
        if model.background_number is None:
            raise TailwiseError(
                "--max-missed needs a class that means that nothing is there, and this model has "
                "none. Train it with --background and that class."
            )
        return cls.fitted(held_out_of(model, "--max-missed"), model.background_number, max_missed)

    @classmethod
    def fitted(cls, held: HeldOut, background: int, max_missed: float) -> "Discarding":
        subjects = held[held.labels != background]
        units, needed = len(np.unique(subjects.units)), math.ceil(1 / max_missed - 1)
        if units < needed:
            return cls(max_missed, background, math.inf, units, needed)
        scores = np.sort(background_scores(subjects, background))[::-1]
        # The next unit may be lost whole, and that counts against the allowance.
        allowed = int(max(0, max_missed * (units + 1) - 1) * len(scores) / units)
        return cls(max_missed, background, float(scores[allowed]), units, needed)

    @property
    def is_promised(self) -> bool:
        return self.units >= self.needed

    def is_sure(self, balanced_logits: Floats) -> Mask:
        """Whether each image is background surely enough."""
        logs = log_softmax(balanced_logits)[:, self.background]
        return np.asarray(logs > self.threshold)

    @property
    def threshold(self) -> float:
        """The limit, raised to the end of the range that the held-out float16 value stands for."""
        above = float(np.nextafter(np.float16(self.limit), np.float16(np.inf)))
        return min((self.limit + above) / 2, 1.0)  # no log probability is above that


def background_scores(held: HeldOut, background: int) -> Floats:
    """Return each held-out image's log probability of background, as `is_sure` compares it."""
    logs = held.log_probabilities
    listed = np.where(held.classes == background, logs, -np.inf).max(1)
    # A row that does not list the background gave it no more than its last rival.
    return np.asarray(np.where(np.isfinite(listed), listed, logs[:, 1:].min(1)))


def beside_a_subject(subjects: Mask, bursts: Indices, groups: Indices) -> Mask:
    """Mark the images that show a subject, or whose burst or small group does."""
    small = np.bincount(groups)[groups] <= _MOST_KEPT_TOGETHER
    return any_in(bursts, subjects) | (any_in(groups, subjects) & small)


def any_in(numbers: Indices, marked: Mask) -> Mask:
    """For each image, say whether any that shares its number is marked."""
    return np.asarray(np.bincount(numbers, marked)[numbers] > 0)
