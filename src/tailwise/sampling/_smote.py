"""Synthetic minority over-sampling (Chawla et al. 2002), for classes of any size."""

import torch
from torch import Tensor

_ROWS_AT_ONCE = 1024


class Interpolator:
    """Draws points between a row of `x` and one of its nearest neighbours in the same class."""

    def __init__(self, x: Tensor, y: Tensor, neighbors: int = 5) -> None:
        if neighbors < 1:
            raise ValueError(f"neighbors must be 1 or more, not {neighbors}")
        self.x = x if x.is_floating_point() else x.float()
        y = y.cpu()
        counts = torch.bincount(y)
        # The share of a class that is synthetic once it is as large as the largest.
        self.synthetic_share = 1 - counts[y] / counts.max()
        self.choices = (counts[y] - 1).clamp(1, neighbors)
        # A class of one keeps itself as its neighbour, and so is repeated.
        self.nearest = torch.arange(len(x))[:, None].repeat(1, neighbors)
        for label in ((counts > 1) & (counts < counts.max())).nonzero()[:, 0]:
            members = (y == label).nonzero()[:, 0]
            points = self.x[members].reshape(len(members), -1).float()
            k = min(neighbors, len(members) - 1)
            for rows in torch.arange(len(members)).split(_ROWS_AT_ONCE):
                distance = torch.cdist(points[rows], points).cpu()
                distance[torch.arange(len(rows)), rows] = torch.inf
                self.nearest[members[rows], :k] = members[distance.topk(k, largest=False).indices]

    def synthesize(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        choice, step = torch.rand(2, len(rows), generator=generator)
        partners = self.nearest[rows, (choice * self.choices[rows]).long()]
        step = step.to(self.x).view(-1, *[1] * (self.x.ndim - 1))
        return self.x[rows].lerp(self.x[partners], step)

    def mix(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """A batch of the over-sampled data, without ever holding all of it."""
        batch = self.x[rows]
        synthetic = torch.rand(len(rows), generator=generator) < self.synthetic_share[rows]
        batch[synthetic] = self.synthesize(rows[synthetic], generator)
        return batch


def smote(x: Tensor, y: Tensor, *, neighbors: int = 5, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Fill every class up to the largest with points x + lambda (neighbour - x), lambda in [0, 1].

    `x` holds features or pixels, of any shape after the first dimension; `y` holds class indices.
    `neighbors` shrinks to fit a small class, and a class of one is repeated. The given rows come
    first in the result. Apply it to training data only, after splitting.
    """
    generator = torch.Generator().manual_seed(seed)
    interpolator, labels = Interpolator(x, y, neighbors), y.cpu()
    largest = int(torch.bincount(labels).max())
    starts = []
    for label in labels.unique():
        members = (labels == label).nonzero()[:, 0]
        picks = torch.randint(len(members), (largest - len(members),), generator=generator)
        starts.append(members[picks])
    rows = torch.cat(starts)
    synthetic = interpolator.synthesize(rows, generator)
    return torch.cat([interpolator.x, synthetic]), torch.cat([y, y[rows]])
