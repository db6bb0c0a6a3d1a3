"""The total loss: the classifier's, alpha times the second branch's, and the penalty."""

from torch import Tensor, nn

from tailwise.config import LearningOptions
from tailwise.learning.loop.head import TrainableHead
from tailwise.losses import weight_penalty
from tailwise.losses._base import Counts, log_prior
from tailwise.losses._registry import CLASSIFIER_LOSSES, CONTRASTIVE_LOSSES, Setting


class Objective(nn.Module):
    """`class_counts` are those that the sampler delivers, so that nothing is corrected twice."""

    def __init__(self, class_counts: Counts, options: LearningOptions) -> None:
        super().__init__()
        setting = Setting(
            class_counts, options.epochs, options.scale, options.projection[1], options.temperature
        )
        self._options = options
        self.classifier = CLASSIFIER_LOSSES[options.loss](setting)
        self.classifier.reduction = "none"
        second = CONTRASTIVE_LOSSES.get(options.contrastive)
        self.contrastive = second(setting) if second else None
        learnt = self.classifier._learnt_log_prior(log_prior(class_counts))
        self.learnt_log_prior = None if learnt is None else learnt.numpy()

    def forward(
        self,
        scores: Tensor,
        z: Tensor | None,
        y: Tensor,
        head: TrainableHead,
        weights: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The total as `loss`, beside its parts. `weights` are the rows', for the classifier."""
        options = self._options
        each = self.classifier(scores, y.repeat_interleave(len(scores) // len(y)))
        parts = {"classifier_loss": (each if weights is None else each * weights).mean()}
        total = parts["classifier_loss"]
        if self.contrastive is not None and z is not None:
            parts["contrastive_loss"] = self.contrastive(z, y.repeat_interleave(len(z) // len(y)))
            total = total + options.alpha * parts["contrastive_loss"]
        if options.penalty_strength:
            penalty = weight_penalty(head.linear_weight(), options.penalty)
            total = total + options.penalty_strength * penalty
        return {"loss": total, **parts}

    def end_epoch(self) -> None:
        self.classifier.end_epoch()
        if self.contrastive is not None:
            self.contrastive.end_epoch()
