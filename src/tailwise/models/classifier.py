"""All of a trained model that comes after its features."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from tailwise.models.density import ClassDensity
from tailwise.models.head import Head


class Scorer(nn.Module):
    """From features to class scores and familiarity."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head
        self.density = ClassDensity(head.spec.classes, head.spec.features)

    @classmethod
    def around(cls, head: Head, features: Tensor, labels: Tensor) -> "Scorer":
        """Complete a trained head, from training images."""
        scorer = cls(head).requires_grad_(False).eval()
        scorer.density.fit(head.embed(features), labels, head.spec.whitened)
        return scorer

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.head.embed(features)
        return self.head.classify(hidden), self.density(hidden)


@dataclass(frozen=True)
class Calibration:
    """softmax(scale x scores + bias) is the posterior when all classes are equally common.

    `margins` marks uncalibrated hinge scores, which rank the classes but are no probabilities.
    """

    state: Literal["fitted", "uncalibrated", "margins"]
    scale: float
    bias: list[float]

    def balanced_logits(self, scores: Tensor) -> Tensor:
        return self.scale * scores + torch.tensor(self.bias)


@dataclass(frozen=True)
class Thresholds:
    """Below either, `--abstain` gives no answer."""

    confidence: float
    familiarity: float


@dataclass(kw_only=True)
class Classifier:
    scorer: Scorer
    classes: list[str]
    counts: list[int]
    mix: list[int]  # the counts less the images that were picked for labelling: the `train` prior
    shots: tuple[int, int]
    calibration: Calibration
    thresholds: Thresholds | None = None
