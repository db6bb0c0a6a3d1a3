"""The label-distribution-aware margin loss (Cao et al., NeurIPS 2019)."""

import torch
from torch import Tensor

from tailwise.losses._base import (
    IGNORE_INDEX,
    ClassifierLoss,
    Counts,
    Reduction,
    checked_counts,
)
from tailwise.losses._cross_entropy import softmax_cross_entropy
from tailwise.losses._weighted import ClassWeightedLoss


class LDAMLoss(ClassifierLoss):
    """Cross-entropy after lowering the true class's cosine by a margin proportional to n^(-1/4).

    Args:
        class_counts: training images per class.
        scale: the scores passed in are cosines times this.
        max_margin: the rarest class's margin, in cosine.
        reweight_after: deferred re-weighting. After this many calls of `end_epoch`, classes get
            class-balanced weights (beta 0.9999). None never re-weights.
    """

    margin: Tensor
    epoch: Tensor

    def __init__(
        self,
        class_counts: Counts,
        scale: float = 30.0,
        max_margin: float = 0.5,
        reweight_after: int | None = None,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
    ) -> None:
        super().__init__(reduction=reduction, ignore_index=ignore_index)
        counts = checked_counts(class_counts)
        margin = counts.pow(-0.25).where(counts > 0, 0)
        self.register_buffer("margin", margin * scale * max_margin / margin.max())
        self.register_buffer("epoch", torch.tensor(0, device=counts.device))
        self.reweighted = ClassWeightedLoss(counts, beta=0.9999)
        self.reweight_after = reweight_after

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        weight = None
        if self.reweight_after is not None:
            weight = self.reweighted.weight.where(self.epoch >= self.reweight_after, 1)
        return softmax_cross_entropy(scores - target * self.margin, target, weight)

    def end_epoch(self) -> None:
        self.epoch += 1

    def _learnt_log_prior(self, log_prior: Tensor) -> Tensor:
        # The margins are the method's own correction, so no other is added to them.
        return torch.zeros_like(log_prior)
