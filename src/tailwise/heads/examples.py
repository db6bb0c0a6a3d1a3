"""Labelled rows of a feature matrix, which may be mapped from disk and is never copied whole."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tailwise.sampling._per_class import sample_per_class

# Means and covariances gain nothing from more rows than this.
_MOST_SAMPLED = 2**16


@dataclass(frozen=True)
class Examples:
    matrix: Tensor
    rows: Tensor
    labels: Tensor  # one for each of `rows`
    classes: int
    mixed: bool = False  # its columns come from several blocks, and differ in scale

    @classmethod
    def of(cls, features: Tensor, labels: Tensor, classes: int) -> "Examples":
        return cls(features, torch.arange(len(labels)), labels, classes)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor) -> "Examples":
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen])

    def narrowed(self, width: int) -> "Examples":
        return replace(self, matrix=self.matrix[:, :width])

    def sample(self, most: int = _MOST_SAMPLED) -> tuple[Tensor, Tensor]:
        """Features and labels in memory: all, or with the largest classes thinned."""
        some = self[torch.from_numpy(sample_per_class(self.labels.numpy(), most))]
        return some.matrix[some.rows], some.labels
