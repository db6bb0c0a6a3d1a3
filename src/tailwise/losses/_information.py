"""Entropy, cross-entropy and KL divergence of distributions along the last dimension."""

import math
from typing import Literal

import torch
from torch import Tensor

from tailwise.losses._base import full_precision

Unit = Literal["nats", "bits", "bans"]
_NATS_PER = {"nats": 1.0, "bits": math.log(2), "bans": math.log(10)}


def cross_entropy(p: Tensor, q: Tensor, unit: Unit = "nats") -> Tensor:
    """H(P, Q) = -sum p log q, for probabilities. For scores, use `CrossEntropyLoss`."""
    if unit not in _NATS_PER:
        raise ValueError(f"unit must be one of {', '.join(_NATS_PER)}, not {unit!r}")
    p, q = full_precision(p), full_precision(q)
    return -torch.xlogy(p, q.where((p > 0) | (q > 0), 1)).sum(-1) / _NATS_PER[unit]


def entropy(p: Tensor, unit: Unit = "nats") -> Tensor:
    """H(P) = -sum p log p, where 0 log 0 = 0."""
    return cross_entropy(p, p, unit)


def kl_divergence(p: Tensor, q: Tensor, unit: Unit = "nats") -> Tensor:
    """KL(P || Q) = H(P, Q) - H(P)."""
    return cross_entropy(p, q, unit) - entropy(p, unit)
