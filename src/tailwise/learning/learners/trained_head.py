"""The learner of frozen mode: a head that trains on fixed features."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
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
from tailwise.learning.learners.density import fit_density, scorer_around
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.journal import Journal, fold_folder
from tailwise.learning.loop.sources import FeatureSource
from tailwise.learning.loop.training_loop import Trainer
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.model.scorer import Head, HeadSpec, Scorer
from tailwise.sampling._registry import INTERPOLATING

CPU = torch.device("cpu")
# A fold that passes over fewer images than this takes less time than its checkpoints would.
_IMAGES_WORTH_A_CHECKPOINT = 160_000
_MOST_VALUES_WHITENED_ONCE = 2**25
_ACCELERATOR = threading.Lock()  # a Mac's GPU takes work from one thread at a time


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
        spec, sample = HeadSpec.of(options, images.width, len(images.classes)), images.sample()
        whitened = _room_to_whiten(images, spec, options) if len(sample) == len(images) else None
        with seeded(options.seed):
            head = TrainableHead(spec)
            model = TwoBranch(nn.Identity(), head, options)
        head.start_from(_start(sample, spec, weights, whitened))
        if whitened is not None:
            head.reads_whitened = True
            images = replace(images, matrix=whitened, rows=np.arange(len(images)))
        with nullcontext() if self.device == CPU else _ACCELERATOR:
            source, engine = FeatureSource(images, options, self.device), Engine.alone(self.device)
            weighed = None if weights is None else torch.from_numpy(weights)
            journal = self._journal(len(images), fold)
            trainer = Trainer(model, source, options, engine, journal, weighed)
            trainer.run(fold.title if fold else "Training")
            finished, prior = head.cpu().finished(), trainer.objective.learnt_log_prior
        if whitened is None:
            return Fit(scorer_around(finished, sample), prior)
        with torch.no_grad():
            hidden = head.embed(torch.from_numpy(whitened)).numpy()
        return Fit(Scorer(finished, fit_density(hidden, images.labels, spec.classes, True)), prior)

    def _journal(self, images: int, fold: Fold | None) -> Journal | None:
        if not self.work or (fold and images * self.options.epochs < _IMAGES_WORTH_A_CHECKPOINT):
            return None
        return Journal(fold_folder(self.work, fold), self.tensorboard and not fold)


def _room_to_whiten(images: ImageSet, spec: HeadSpec, options: LearningOptions) -> Floats | None:
    """Whitening is most of a step, so it is done once. SMOTE must see the features as they are."""
    is_plain = spec.whitened and not images.guesses and options.sampler not in INTERPOLATING
    fits = len(images) * spec.features <= _MOST_VALUES_WHITENED_ONCE
    return np.empty((len(images), spec.features), np.float32) if is_plain and fits else None


def _start(
    images: ImageSet, spec: HeadSpec, of_rows: Floats | None, whitened: Floats | None
) -> Head:
    """Guesses shape where a head starts. Training on them would teach it their mistakes."""
    mixed, weights = len(images.widths) > 1, None if of_rows is None else of_rows[images.rows]
    if guesses := images.guesses:
        weights = np.concatenate([np.ones(len(images), np.float32), guesses.weights])
        images = images.joined(guesses.images)
    return starting_head(images.features(), images.labels, spec, mixed, weights, whitened)
