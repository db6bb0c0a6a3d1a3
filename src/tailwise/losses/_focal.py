"""The focal loss (Lin et al., ICCV 2017)."""

import torch
from torch import Tensor

from tailwise.losses._base import IGNORE_INDEX, ClassifierLoss, Reduction


class FocalLoss(ClassifierLoss):
    """The mean of -(1 - p_y)^gamma log(p_y). gamma = 0 is cross-entropy."""

    def __init__(
        self, gamma: float = 2.0, *, reduction: Reduction = "mean", ignore_index: int = IGNORE_INDEX
    ) -> None:
        super().__init__(reduction=reduction, ignore_index=ignore_index)
        if gamma < 0:
            raise ValueError(f"gamma must not be negative, but is {gamma}")
        self.gamma = gamma

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        log_p = scores.log_softmax(1).where(target > 0, 0)
        # For gamma < 1 the power has an infinite slope at 0.
        miss = (-log_p.expm1()).clamp_min(torch.finfo(scores.dtype).eps)
        return -(target * miss**self.gamma * log_p).sum(1)
