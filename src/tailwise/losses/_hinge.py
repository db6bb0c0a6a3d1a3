"""The multiclass SVM loss (Weston and Watkins 1999)."""

from torch import Tensor

from tailwise.losses._base import IGNORE_INDEX, ClassifierLoss, Reduction


class HingeLoss(ClassifierLoss):
    """The batch mean of the sum over j != y of max(0, s_j - s_y + margin).

    That is a sum over classes, where `torch.nn.MultiMarginLoss` takes their mean. Targets are
    indices or one-hot rows.
    """

    def __init__(
        self,
        margin: float = 1.0,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = IGNORE_INDEX,
    ) -> None:
        super().__init__(reduction=reduction, ignore_index=ignore_index)
        self.margin = margin

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        own = (scores.where(target > 0, 0) * target).sum(1, keepdim=True)
        return ((scores - own + self.margin).relu() * (1 - target)).sum(1)

    def _learnt_log_prior(self, log_prior: Tensor) -> None:
        return None
