"""Regularisers for a linear classifier."""

from torch import Tensor

from tailwise.losses._base import full_precision

_L1_SHARE = {"l1": 1.0, "l2": 0.0, "elastic-net": 0.5}


def weight_penalty(weight: Tensor, kind: str = "l2") -> Tensor:
    """R(W): `l2` is the sum of squares, `l1` of magnitudes, and `elastic-net` half of each.

    Pass the weights without the bias.
    """
    if kind not in _L1_SHARE:
        raise ValueError(f"kind must be one of {', '.join(_L1_SHARE)}, not {kind!r}")
    weight, share = full_precision(weight), _L1_SHARE[kind]
    return share * weight.abs().sum() + (1 - share) * weight.square().sum()
