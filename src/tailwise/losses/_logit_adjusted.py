"""Logit adjustment (Menon et al., ICLR 2021), in training or after it. Use one, never both."""

import torch
from torch import Tensor

from tailwise.arrays import LOG_ZERO
from tailwise.losses._base import (
    IGNORE_INDEX,
    ClassifierLoss,
    Counts,
    Reduction,
    full_precision,
    log_prior,
)
from tailwise.losses._cross_entropy import softmax_cross_entropy


class LogitAdjustedLoss(ClassifierLoss):
    """Cross-entropy of s + strength x log(pi). Predict with the scores s as they are.

    `class_counts` are those of what the loss sees: after a sampler, pass its `class_counts`.
    """

    log_prior: Tensor

    def __init__(
        self,
        class_counts: Counts,
        strength: float = 1.0,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
    ) -> None:
        super().__init__(reduction=reduction, ignore_index=ignore_index)
        self.strength = strength
        self.register_buffer("log_prior", log_prior(class_counts))

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        return softmax_cross_entropy(scores + self.strength * self.log_prior, target)

    def _learnt_log_prior(self, log_prior: Tensor) -> Tensor:
        return log_prior - self.strength * self.log_prior


def adjust_logits(scores: Tensor, class_counts: Counts, strength: float = 1.0) -> Tensor:
    """s - strength x log(pi), for scores trained with plain cross-entropy.

    A class with a count of 0 gets the lowest score there is, so it is never predicted.
    """
    scores = full_precision(scores)
    prior = log_prior(class_counts).to(scores.device)
    return (scores - strength * prior).where(prior > LOG_ZERO, torch.finfo(scores.dtype).min)
