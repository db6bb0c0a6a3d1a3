"""Frozen mode: the loop over fixed features."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from tailwise.config import LearningOptions
from tailwise.models.head import Head, HeadSpec
from tailwise.models.two_branch import TwoBranch
from tailwise.training.engine import Engine
from tailwise.training.journal import Journal
from tailwise.training.loop import Trainer, seeded
from tailwise.training.sources import FeatureSource


def train_head(
    features: Tensor,
    labels: Tensor,
    classes: int,
    options: LearningOptions,
    engine: Engine,
    journal: Journal | None = None,
    title: str = "Training",
) -> tuple[Head, Tensor | None]:
    """The trained head, on the CPU, and the log prior that its scores have learnt.

    Everything that is fitted is fitted here, so a fold leaks nothing into its own scores.
    """
    with seeded(options.seed):
        head = Head(HeadSpec.of(options, features.shape[1], classes))
        head.fit_coordinates(features, labels)
        head.start_from(features, labels)
        model = TwoBranch(nn.Identity(), head, options)
        source = FeatureSource(features, labels, options, engine.device)
        trainer = Trainer(model, source, options, engine, journal)
        trainer.run(title)
    return head.cpu(), trainer.objective.learnt_log_prior


def cross_validate(
    features: Tensor,
    labels: Tensor,
    classes: int,
    folds: Sequence[int | None],
    options: LearningOptions,
    engine: Engine,
) -> Iterator[tuple[Head, Tensor, Tensor]]:
    """Per fold: a head, the mask of rows it trained on, and the other rows of classes it knows."""
    numbers = torch.tensor([-1 if fold is None else fold for fold in folds])
    present = numbers[numbers >= 0].unique().tolist()
    for count, fold in enumerate(present, 1):
        rest = numbers != fold
        rows = (~rest & torch.isin(labels, labels[rest])).nonzero()[:, 0]
        if len(rows) and rest.sum() > 1:
            title = f"Cross-validating, fold {count} of {len(present)}"
            head, _ = train_head(
                features[rest], labels[rest], classes, options, engine, None, title
            )
            yield head, rest, rows
