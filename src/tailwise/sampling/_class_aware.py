"""Samplers that draw a class, then one of its images, with replacement."""

import numpy as np
from numpy.typing import NDArray

from tailwise.sampling._base import Indices, NaturalSampler


class _PowerSampler(NaturalSampler):
    _power: float

    @property
    def class_counts(self) -> NDArray[np.float64]:
        weights = np.where(self._counts > 0, self._counts**self._power, 0.0)
        counts: NDArray[np.float64] = weights / weights.sum() * len(self._labels)
        return counts

    def _draw(self, random: np.random.Generator) -> Indices:
        size = len(self._labels)
        chance = self.class_counts[self._labels] / self._counts[self._labels] / size
        return random.choice(size, size, p=chance)


class ClassAwareSampler(_PowerSampler):
    """Every class is equally likely. An epoch is as long as the data."""

    _power = 0.0


class SquareRootSampler(_PowerSampler):
    """A class is as likely as the square root of its count. An epoch is as long as the data."""

    _power = 0.5
