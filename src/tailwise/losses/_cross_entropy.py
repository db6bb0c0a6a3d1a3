"""Softmax cross-entropy."""

from torch import Tensor

from tailwise.losses._base import ClassifierLoss


def softmax_cross_entropy(scores: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    if weight is not None:
        target = target * weight
    # A class masked with a score of -inf must add 0, not 0 x inf.
    return -(target * scores.log_softmax(1).where(target > 0, 0)).sum(1)


class CrossEntropyLoss(ClassifierLoss):
    """The mean of -s_y + logsumexp(s). Targets are indices, one-hot rows or soft distributions."""

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        return softmax_cross_entropy(scores, target)
