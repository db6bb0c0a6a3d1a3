"""Patch tokens in the form that the store keeps, the same from PyTorch as from a graph."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from tailwise.arrays import Floats
from tailwise.collection.features.encoder import TOKEN_STEP, TOKEN_TOP, TOKEN_ZERO

_MOST_CELLS_A_SIDE = 16


def random_rotation(random: np.random.RandomState, size: int) -> Floats:
    """One that leaves the vector of ones alone, and so commutes with layer normalisation."""
    bases = []
    for columns in random.normal(size=(2, size, size)):
        columns[:, 0] = 1
        basis, triangle = np.linalg.qr(columns)
        bases.append(basis * np.sign(triangle.diagonal()))
    return np.asarray(bases[0] @ bases[1].T)


def patch_count(tokens: int) -> int:
    """Patches make a square. The few tokens before them, such as the class token, are left out."""
    return math.isqrt(tokens) ** 2


@cache
def cell_means(patches: int) -> Floats | None:
    """The matrix that averages a fine grid of patches into a coarser one, if it is too fine."""
    side = math.isqrt(patches)
    if side <= _MOST_CELLS_A_SIDE:
        return None
    cell = np.arange(side) // math.ceil(side / _MOST_CELLS_A_SIDE)
    along = np.float32(1) * (cell == np.unique(cell)[:, None])
    along /= along.sum(1, keepdims=True)
    return np.kron(along, along)


def in_levels(normalised: Tensor) -> Tensor:
    """From batch x tokens x width. Rotation spreads a few huge channels, so 16 levels suffice."""
    patches = patch_count(int(normalised.shape[1]))
    with torch.autocast(normalised.device.type, enabled=False):
        x = normalised[:, -patches:].float()
        if (means := cell_means(patches)) is not None:
            x = torch.from_numpy(means).to(x.device) @ x
        x = x @ torch.from_numpy(_rotation(int(x.shape[2]))).to(x.device)
    return ((x / TOKEN_STEP).round() + TOKEN_ZERO).clamp(0, TOKEN_TOP).to(torch.uint8)


@cache
def _rotation(width: int) -> Floats:
    """The one in which a transformer's graph keeps its tokens."""
    return random_rotation(np.random.RandomState(0), width).astype(np.float32)
