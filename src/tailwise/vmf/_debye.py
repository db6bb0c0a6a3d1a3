"""Coefficients of the uniform asymptotic expansion of the Bessel function I_v (DLMF 10.41).

With s = sqrt(v^2 + kappa^2) and t = v / s,

    log(I_v(kappa) / kappa^v) = s - v log(v + s) - log(2 pi s) / 2 + L(t),

where L is the logarithm of sum_k U_k(t) / v^k, itself expanded in powers of 1 / v.
"""

import math
from dataclasses import dataclass
from functools import cache

from numpy.polynomial import Polynomial

_Terms = tuple[float, int, tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Expansion:
    """The expansion at `order`, which lies `steps` whole orders above the one wanted."""

    order: float
    steps: int
    series: tuple[float, ...]  # L(t) / t, lowest power first
    slope_series: tuple[float, ...]  # 1/2 + t L'(t), lowest power first


def expansion(dim: int, double: bool) -> Expansion:
    """The cheapest expansion whose truncation error is below the float type's rounding."""
    return Expansion(*_terms(dim, double))


def _terms(dim: int, double: bool) -> _Terms:
    return _cached_terms(dim, double)


# What torch.compiler.assume_constant_result does, without its second of importing the compiler,
# which cannot trace NumPy's polynomials and looks through a cache.
_terms._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _cached_terms(dim: int, double: bool) -> _Terms:
    if dim < 2 or dim != int(dim):
        raise ValueError(f"dim must be a whole number from 2 up, not {dim}")
    lowest_order, tolerance = (24, 1e-14) if double else (8, 2e-6)
    steps = max(0, math.ceil(lowest_order - (dim / 2 - 1)))
    order = dim / 2 - 1 + steps
    # The first terms that are left out are about 0.05 / order^(terms + 1) in size.
    terms = max(1, math.ceil(math.log(0.05 / tolerance, order)) - 1)
    series = sum((term / order**k for k, term in enumerate(_log_terms(terms), 1)), Polynomial([0]))
    coefficients = [float(c) for c in series.coef]
    slope = [0.5, *(power * c for power, c in enumerate(coefficients) if power)]
    return order, steps, tuple(coefficients[1:]), tuple(slope)


def _log_terms(count: int) -> list[Polynomial]:
    t = Polynomial([0, 1])
    u = [Polynomial([1])]
    logs: list[Polynomial] = []
    for k in range(1, count + 1):
        # DLMF 10.41.9, then the recurrence for the logarithm of a power series.
        u.append(t**2 * (1 - t**2) * u[-1].deriv() / 2 + ((1 - 5 * t**2) * u[-1]).integ() / 8)
        logs.append(u[k] - sum(j * logs[j - 1] * u[k - j] for j in range(1, k)) / k)
    return logs
