"""The multiclass SVM loss (Weston and Watkins 1999)."""

from torch import Tensor

from tailwise.losses._base import ClassifierLoss, as_distribution, full_precision


class HingeLoss(ClassifierLoss):
    """The batch mean of the sum over j != y of max(0, s_j - s_y + margin).

    That is a sum over classes, where `torch.nn.MultiMarginLoss` takes their mean. Targets are
    indices or one-hot rows.
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        scores = full_precision(scores)
        target = as_distribution(target, scores)
        own = (scores.where(target > 0, 0) * target).sum(1, keepdim=True)
        return ((scores - own + self.margin).relu() * (1 - target)).sum(1).mean()

    def _learnt_log_prior(self, log_prior: Tensor) -> None:
        return None
