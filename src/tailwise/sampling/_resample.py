"""Samplers that give every class exactly the same number of images in an epoch."""

import numpy as np
from numpy.typing import NDArray

from tailwise.sampling._base import Indices, NaturalSampler


class _QuotaSampler(NaturalSampler):
    def _quota(self) -> int:
        raise NotImplementedError

    @property
    def class_counts(self) -> NDArray[np.float64]:
        return np.where(self._counts > 0, float(self._quota()), 0.0)

    def _draw(self, random: np.random.Generator) -> Indices:
        members = np.split(np.argsort(self._labels, kind="stable"), self._counts.cumsum()[:-1])
        quota = self._quota()
        chosen = [np.resize(random.permutation(rows), quota) for rows in members if len(rows)]
        return random.permutation(np.concatenate(chosen))


class OverSampler(_QuotaSampler):
    """Repeats each class's images up to the largest class's count. Every image appears."""

    def _quota(self) -> int:
        return int(self._counts.max())


class UnderSampler(_QuotaSampler):
    """Cuts each class down to the smallest class's count, choosing afresh every epoch."""

    def _quota(self) -> int:
        return int(self._counts[self._counts > 0].min())
