"""Seeding and sharding, which every sampler inherits."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import distributed
from torch.utils.data import Sampler

Indices = NDArray[np.int64]


class NaturalSampler(Sampler[int]):
    """Every image once per epoch, shuffled: no rebalancing. The base of the other samplers.

    Each pass over a sampler is a new epoch; `set_epoch` picks one, as when resuming.

    Args:
        labels: one class index or name per image. Names are numbered in sorted order, and
            `class_names` then lists them.
        classes: how many classes there are, if the last ones may have no image.
        seed: must be the same in every process.
        num_replicas: processes that share each epoch; by default, those of the process group.
            Shares are made equal by repeating the epoch's first images.
        rank: this process's place among them.
    """

    def __init__(
        self,
        labels: ArrayLike,
        *,
        classes: int = 0,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        self._labels = np.asarray(labels)
        self.class_names: list[str] | None = None
        if self._labels.dtype.kind in "OUT" and all(isinstance(x, str) for x in self._labels.flat):
            names, self._labels = np.unique(self._labels, return_inverse=True)
            self.class_names = names.tolist()
        if self._labels.ndim != 1 or self._labels.dtype.kind not in "iu" or not self._labels.size:
            raise ValueError("labels must be a non-empty sequence of class indices, or of names")
        grouped = distributed.is_available() and distributed.is_initialized()
        if num_replicas is None:
            num_replicas = distributed.get_world_size() if grouped else 1
        if rank is None:
            rank = distributed.get_rank() if grouped else 0
        if not 0 <= rank < num_replicas:
            raise ValueError(f"rank must be from 0 to {num_replicas - 1}, not {rank}")
        self._counts = np.bincount(self._labels, minlength=classes)
        self._seed, self._replicas, self._rank, self._epoch = seed, num_replicas, rank, 0

    @property
    def class_counts(self) -> NDArray[np.float64]:
        """Expected draws per class in an epoch, over all processes. Give these to the loss."""
        return self._counts.astype(np.float64)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return math.ceil(round(float(self.class_counts.sum())) / self._replicas)

    def __iter__(self) -> Iterator[int]:
        # A generator, so the epoch moves on at the first index: a DataLoader with workers calls
        # iter() twice.
        order = self._draw(np.random.default_rng([self._seed, self._epoch]))
        self._epoch += 1
        padded = np.resize(order, len(self) * self._replicas)
        yield from padded[self._rank :: self._replicas].tolist()

    def _draw(self, random: np.random.Generator) -> Indices:
        return random.permutation(len(self._labels))
