"""A trained model: everything that prediction needs."""

from dataclasses import dataclass
from typing import Literal

import torch
from PIL import Image
from torch import Tensor, nn

from tailwise.models.backbone import Backbone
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


@dataclass
class Model:
    backbone: Backbone
    scorer: Scorer
    classes: list[str]
    counts: list[int]
    shots: tuple[int, int]
    calibration: Calibration
    thresholds: Thresholds | None

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture; empty unless this is a linear model on pixels."""
        if self.backbone.spec.name != "pixels" or self.scorer.head.spec.kind != "linear":
            return {}
        size = self.backbone.spec.image_size
        weight = self.scorer.head.linear_map()[0]
        levels = 127.5 + 127.5 * weight / weight.abs().amax(1, keepdim=True).clamp_min(1e-12)
        pictures = levels.round().byte().view(-1, 3, size, size).permute(0, 2, 3, 1).numpy()
        return dict(zip(self.classes, map(Image.fromarray, pictures), strict=True))
