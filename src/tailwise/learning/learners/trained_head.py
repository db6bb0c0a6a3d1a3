"""The learner of frozen mode: a head that trains on fixed features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tailwise.arrays import Floats
from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import seeded
from tailwise.learning.learners.closed_form import starting_head
from tailwise.learning.learners.density import scorer_around
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.journal import Journal, fold_folder
from tailwise.learning.loop.sources import FeatureSource
from tailwise.learning.loop.training_loop import Trainer
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.model.scorer import Head, HeadSpec

CPU = torch.device("cpu")
# A fold that passes over fewer images than this takes less time than its checkpoints would.
_IMAGES_WORTH_A_CHECKPOINT = 160_000


@dataclass(frozen=True)
class TrainedHead:
    options: LearningOptions
    device: torch.device = CPU
    work: Path | None = None  # for checkpoints and the history
    tensorboard: bool = False

    def fit(self, images: ImageSet, fold: Fold | None = None, weights: Floats | None = None) -> Fit:
        """`weights` say how much each row of the images' matrix counts, and average 1."""
        options = self.options
        if options.head == "linear" and images.guesses:  # it can learn from them only by training
            guessed, shares = images.guesses
            images = images.joined(guessed[shares > shares.max() / 2])
        sample = images.sample()
        with seeded(options.seed):
            head = TrainableHead(HeadSpec.of(options, images.width, len(images.classes)))
            head.start_from(_start(sample, head.spec, weights))
            model = TwoBranch(nn.Identity(), head, options)
            source, engine = FeatureSource(images, options, self.device), Engine.alone(self.device)
            weighed = None if weights is None else torch.from_numpy(weights)
            journal = self._journal(len(images), fold)
            trainer = Trainer(model, source, options, engine, journal, weighed)
            trainer.run(fold.title if fold else "Training")
        return Fit(scorer_around(head.finished(), sample), trainer.objective.learnt_log_prior)

    def _journal(self, images: int, fold: Fold | None) -> Journal | None:
        if not self.work or (fold and images * self.options.epochs < _IMAGES_WORTH_A_CHECKPOINT):
            return None
        return Journal(fold_folder(self.work, fold), self.tensorboard and not fold)


def _start(images: ImageSet, spec: HeadSpec, of_rows: Floats | None) -> Head:
    """Guesses shape where a head starts. Training on them would teach it their mistakes."""
    mixed, weights = len(images.widths) > 1, None if of_rows is None else of_rows[images.rows]
    if guesses := images.guesses:
        weights = np.concatenate([np.ones(len(images), np.float32), guesses.weights])
        images = images.joined(guesses.images)
    return starting_head(images.features(), images.labels, spec, mixed, weights)
