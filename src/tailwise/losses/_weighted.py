"""Cross-entropy with a weight per class."""

import math

import torch
from torch import Tensor

from tailwise.arrays import LOG_ZERO
from tailwise.losses._base import IGNORE_INDEX, ClassifierLoss, Counts, Reduction, checked_counts
from tailwise.losses._cross_entropy import softmax_cross_entropy


class ClassWeightedLoss(ClassifierLoss):
    """Cross-entropy weighted by 1 / n_y, or with `beta` < 1 by (1 - beta) / (1 - beta^n_y).

    The second is the class-balanced loss (Cui et al., CVPR 2019). Weights average 1 over the
    training images, so that a learning rate means what it does without them.
    """

    weight: Tensor

    def __init__(
        self,
        class_counts: Counts,
        beta: float = 1.0,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
    ) -> None:
        super().__init__(reduction=reduction, ignore_index=ignore_index)
        if not 0 < beta <= 1:
            raise ValueError(f"beta must be above 0 and at most 1, not {beta}")
        counts = checked_counts(class_counts)
        effective = counts if beta == 1 else -torch.expm1(counts * math.log(beta))
        weight = effective.reciprocal().where(counts > 0, 0)
        self.register_buffer("weight", weight * counts.sum() / (weight * counts).sum())

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        return softmax_cross_entropy(scores, target, self.weight)

    def _learnt_log_prior(self, log_prior: Tensor) -> Tensor:
        return log_prior + self.weight.log().clamp_min(LOG_ZERO)
