"""Maximum-likelihood estimates from unit vectors."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tailwise.vmf._bessel import resultant_per_kappa, widened
from tailwise.vmf._distribution import VonMisesFisher

# One sample has a mean of length 1, whose estimate would be infinite.
MAX_KAPPA = 1e5
_NEWTON_STEPS = 6


def estimate_kappa(resultant: Tensor | float, dim: int, *, exact: bool = False) -> Tensor:
    """The concentration of samples whose mean has length R = `resultant`, capped at 1e5.

    By default R (p - R^2) / (1 - R^2) (Banerjee et al. 2005). With `exact`, Newton's method
    takes that to the root of A_p(kappa) = R.
    """
    length, dtype = widened(resultant)
    length = length.clamp(0, 1)
    kappa = (length * (dim - length**2) / (1 - length**2).clamp_min(1e-12)).clamp_max(MAX_KAPPA)
    for _ in range(_NEWTON_STEPS if exact else 0):
        ratio = resultant_per_kappa(kappa**2, dim)
        slope = 1 - (kappa * ratio) ** 2 - (dim - 1) * ratio
        step = (kappa * ratio - length) / slope.clamp_min(torch.finfo(slope.dtype).eps)
        kappa = (kappa - step).clamp(0, MAX_KAPPA)
    return kappa.to(dtype)


def fit(z: Tensor, *, exact: bool = False) -> VonMisesFisher:
    """The distribution that best explains `z` (samples x dim), whose rows are normalised first."""
    wide, dtype = widened(z)
    mean = normalize(wide, dim=-1).mean(0)
    kappa = estimate_kappa(mean.norm(dim=-1), z.shape[-1], exact=exact)
    return VonMisesFisher(mean.to(dtype), kappa.to(dtype))
