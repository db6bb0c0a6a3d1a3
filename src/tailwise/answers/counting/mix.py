"""Estimating the class mix of unlabelled images."""

import numpy as np

from tailwise.arrays import Floats, softmax

_PSEUDO_COUNT = 1.0
_MOST_EM_STEPS = 500
_SHRINKAGE_STEPS = 30


def estimate_mix(balanced_logits: Floats, training_counts: list[int]) -> Floats:
    """EM's shares, with the unreliable ones drawn towards a power of the training mix.

    EM reads a class that the model confuses as rarer or commoner than it is, however many images
    there are. A share is trusted less the fewer its images and the more they are in doubt.
    """
    possible = np.isfinite(balanced_logits).any(0)
    logits = balanced_logits[:, possible]
    log_shares = np.log(em_mix(logits))
    posterior = softmax(logits + log_shares)
    counts = posterior.sum(0) + _PSEUDO_COUNT
    precision = (np.square(posterior, out=posterior).sum(0) + _PSEUDO_COUNT) / counts
    noise = 1 / (counts * precision) + (1 / precision - 1) ** 2
    sizes = np.log(training_counts)[possible]
    shrunk = _shrink(log_shares.astype(np.float64), noise.astype(np.float64), sizes)
    mix = np.zeros(balanced_logits.shape[1], np.float32)
    mix[possible] = softmax(shrunk[None])[0]
    return mix


def em_mix(balanced_logits: Floats) -> Floats:
    """Saerens et al. 2002, with a pseudo-count so that a small input cannot rule a class out."""
    likelihood = softmax(balanced_logits)
    mix = np.full(likelihood.shape[1], 1 / likelihood.shape[1], likelihood.dtype)
    for _ in range(_MOST_EM_STEPS):
        counts = mix * ((1 / (likelihood @ mix)) @ likelihood) + _PSEUDO_COUNT
        mix, previous = counts / counts.sum(), mix
        if np.abs(mix - previous).sum() < 1e-5:
            break
    return mix


def _shrink(values: Floats, noise: Floats, covariate: Floats) -> Floats:
    """Empirical Bayes: true values scatter about a line, and are seen with variance `noise`."""
    design, scatter = np.stack([np.ones_like(covariate), covariate], 1), values.var()
    for _ in range(_SHRINKAGE_STEPS):
        root = (scatter + noise) ** -0.5
        line = design @ np.linalg.lstsq(design * root[:, None], values * root)[0]
        scatter = max(0, np.average((values - line) ** 2 - noise, weights=root**4))
    return np.asarray(line + scatter / (scatter + noise) * (values - line))
