"""Fitting probabilities and abstention thresholds to held-out predictions.

Classes are weighted equally throughout, so the result holds under the balanced prior.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from tailwise.losses._base import LOG_ZERO
from tailwise.metrics._scores import Floats, Labels, balanced_weights
from tailwise.models.classifier import Calibration, Thresholds

_REFUSED_SHARE = 0.05  # by each of the two tests
_NEVER_DOUBTFUL = 0.9


def uncalibrated(learnt_log_prior: Tensor | None, classes: int) -> Calibration:
    """What theory alone gives: the scores, less the prior that they have learnt."""
    if learnt_log_prior is None:
        return Calibration("margins", 1.0, [0.0] * classes)
    return Calibration("uncalibrated", 1.0, (learnt_log_prior.mean() - learnt_log_prior).tolist())


def calibrate(start: Calibration, scores: Tensor, labels: Tensor, counts: list[int]) -> Calibration:
    """Fit a temperature, and a bias proportional to the logarithm of each class's count.

    A free bias per class (Alexandari et al. 2020) would rest on one or two images in the tail.
    """
    weights = torch.from_numpy(balanced_weights(labels.numpy()))
    size = torch.tensor(counts).log()
    size -= size.mean()
    # A class with no held-out image could only ever be a wrong answer, and would be pushed down.
    unseen = torch.bincount(labels, minlength=len(counts)) == 0
    logits = start.balanced_logits(scores).masked_fill(unseen, LOG_ZERO)

    def cost(values: Floats) -> tuple[float, Floats]:
        parameters = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        with torch.enable_grad():
            tried = parameters[0].exp() * logits + parameters[1] * size
            loss = cross_entropy(tried, labels, reduction="none").double() @ weights
            # A normal prior on both keeps a small or faultless hold-out from running away.
            loss = loss + parameters.square().sum() * weights.square().sum()
        return loss.item(), torch.autograd.grad(loss, parameters)[0].double().numpy()

    fitted = minimize(cost, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * 2).x
    scale = float(np.exp(fitted[0]))
    bias = scale * torch.tensor(start.bias) + float(fitted[1]) * size
    return Calibration("fitted", scale, bias.tolist())


def fit_thresholds(
    labels: Labels, predicted: Labels, confidence: Floats, familiarity: Floats
) -> Thresholds:
    """Each test is set to give up one in twenty of the answers that were right."""
    right = predicted == labels if (predicted == labels).any() else np.ones(len(labels), bool)
    weights = balanced_weights(labels)[right]
    doubt, strange = (
        float(np.quantile(values[right], _REFUSED_SHARE, weights=weights, method="inverted_cdf"))
        for values in (confidence, familiarity)
    )
    return Thresholds(min(doubt, _NEVER_DOUBTFUL), strange)
