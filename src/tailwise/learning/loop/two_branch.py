"""The model that trains: one encoder under a classifier and a projection."""

from collections.abc import Callable
from typing import Self

from torch import Tensor, nn

from tailwise.config import LearningOptions
from tailwise.learning.loop.head import TrainableHead
from tailwise.losses._base import without_autocast


class TwoBranch(nn.Module):
    def __init__(
        self, encoder: nn.Module, head: TrainableHead, options: LearningOptions, classified: int = 1
    ) -> None:
        """`classified` is how many of the first views the classifier scores."""
        super().__init__()
        self.encoder, self.head, self._classified = encoder, head, classified
        self._encoder_trains = options.mode == "full"
        self.projection = None
        if options.contrastive != "none":
            hidden, output = options.projection
            self.projection = nn.Sequential(
                nn.Linear(head.spec.features, hidden, bias=False),
                nn.BatchNorm1d(hidden),
                nn.ReLU(),
                nn.Linear(hidden, output),
            )

    def forward(
        self, views: Tensor, gather: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """The first views' scores, and the projections of the others, or with none, of those.

        `views` is batch x views x ..., and passes through the encoder as one batch. `gather` joins
        the processes' features, so the heads and losses see the whole batch, in float32.
        """
        features = gather(self.encoder(views.flatten(0, 1)).unflatten(0, views.shape[:2]))
        with without_autocast(features):
            hidden = self.head.embed(features)
            scores = self.head.classify(hidden[:, : self._classified].flatten(0, 1))
            if self.projection is None:
                return scores, None
            contrasted = (
                hidden[:, self._classified :] if views.shape[1] > self._classified else hidden
            )
            return scores, self.projection(contrasted.flatten(0, 1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A frozen BatchNorm keeps its statistics too.
        self.encoder.train(mode and self._encoder_trains)
        return self
