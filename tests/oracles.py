"""Slow, exact versions of the mathematics, in mpmath."""

import mpmath as mp

mp.mp.dps = 30
_PATIENT = {"maxterms": 10**6, "maxprec": 10**5}


def _series(dim, kappa):
    """I_v(kappa) Gamma(v + 1) / (kappa / 2)^v, which is 1 at kappa = 0."""
    b, x = mp.mpf(dim) / 2, mp.mpf(kappa) ** 2 / 4
    return summed_near_peak(b, x) if dim > 300 and kappa > 2e3 else mp.hyp0f1(b, x, **_PATIENT)


def summed_near_peak(b, x):
    """0F1(b, x) from its only terms that count. mpmath would add up all 100,000."""
    peak = int((mp.sqrt(b**2 + 4 * x) - b) / 2)
    first, last = max(0, peak - 9 * int(peak**0.5)), peak + 9 * int(peak**0.5)
    term, total = x**first / mp.factorial(first) / mp.rf(b, first), 0
    for k in range(first, last):
        total += term
        term *= x / (k + 1) / (b + k)
    return total


def log_c(dim, kappa):
    sphere = 2 * mp.pi ** (mp.mpf(dim) / 2) / mp.gamma(mp.mpf(dim) / 2)
    return mp.log(sphere * _series(dim, kappa))


def resultant(dim, kappa):
    return mp.mpf(kappa) / dim * _series(dim + 2, kappa) / _series(dim, kappa)


def proco_logit(samples, z, temperature):
    """One class's logit, from its raw feature vectors. The vectors' part is done in float64."""
    samples, z, dim = samples.double(), z.double(), len(z)
    mean = (samples / samples.norm(dim=1, keepdim=True)).mean(0)
    length = mean.norm().item()
    kappa = min(length * (dim - length**2) / max(1 - length**2, 1e-30), 10**5)
    tilted = (kappa * mean / length + z / z.norm() / temperature).norm().item()
    return float(log_c(dim, tilted) - log_c(dim, kappa))
