"""The learner of adapter and full mode, in which the backbone trains too."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tailwise import process
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options
from tailwise.data.images import Pixels
from tailwise.learning.backbones.adapters import Adapters, freeze_unused
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import memory_format, seeded, tuned_convolutions
from tailwise.learning.learners.closed_form import pointed
from tailwise.learning.learners.density import scorer_around
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.journal import Journal, fold_folder
from tailwise.learning.loop.sources import decoded_pixels, fit_in_memory, image_source
from tailwise.learning.loop.training_loop import Trainer
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.learning.shared_extraction import embedded_by
from tailwise.learning.torch_encoder import new_backbone
from tailwise.metrics._scores import group_means
from tailwise.model.scorer import Head, HeadSpec

_IMAGES_PER_CLASS_MEAN = 32


@dataclass(frozen=True)
class TunedBackbone:
    """Every process must fit, and ask its fit for the same answers."""

    options: Options
    engine: Engine
    work: Path | None = None  # for checkpoints and the history
    watched: ImageSet | None = None  # scored for the history. Nothing is selected by it

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        options, engine, sample = self.options, self.engine, _class_sample(images)
        backbone, journal = new_backbone(options), None
        if self.work:
            journal = Journal(fold_folder(self.work, fold), options.tensorboard and not fold)
        with seeded(options.seed), tuned_convolutions(engine.device):
            spec = HeadSpec.of(options, backbone.feature_count(), len(images.classes))
            head = TrainableHead(spec)
            if options.pretrained and not engine.on_first(lambda: journal and journal.started):
                head.start_from(_at_class_means(spec, embedded_by(backbone, sample, engine)))
            adapters = Adapters(backbone.cpu()) if options.mode == "adapter" else None
            trainer = image_trainer(backbone, head, images, options, engine, journal)
            watch = partial(self._watch, backbone, head, images.counts.tolist())
            trainer.run(fold.title if fold else "Training", watch)
        if adapters:
            adapters.merge()
        scorer = scorer_around(head.finished(), embedded_by(backbone, sample, engine))
        as_predict_will = partial(embedded_by, backbone, engine=engine, exact=True)
        return Fit(scorer, trainer.objective.learnt_log_prior, backbone, as_predict_will)

    def _watch(self, backbone: Backbone, head: TrainableHead, counts: list[int]) -> dict[str, Any]:
        if not self.watched:
            return {}
        seen = embedded_by(backbone, self.watched, self.engine, pixels=self._watched_pixels)
        split = self.watched.entries[0].split
        right = head.finished()(seen.features()).argmax(1) == seen.labels
        means = group_means(seen.labels, right, counts, self.options.shots)
        return {f"{split}_balanced_accuracy": means["all"], f"{split}_few": means["few"]}

    @cached_property
    def _watched_pixels(self) -> Pixels | None:
        """Decoding small images at every milestone would take longer than a GPU's training."""
        paths = [entry.path for entry in self.watched.entries] if self.watched else []
        fit = fit_in_memory(len(paths), self.options.image_size)
        return decoded_pixels(paths, self.options) if fit else None


def image_trainer(
    backbone: Backbone,
    head: TrainableHead,
    images: ImageSet,
    options: Options,
    engine: Engine,
    journal: Journal | None = None,
) -> Trainer:
    if engine.device.type == "cpu":
        process.keep_freed_memory()
    freeze_unused(backbone)
    backbone.to(memory_format=memory_format(engine.device))
    paths, labels = [entry.path for entry in images.entries], torch.from_numpy(images.labels)
    source = image_source(paths, labels, options, engine.device)
    return Trainer(TwoBranch(backbone, head, options), source, options, engine, journal)


def _at_class_means(spec: HeadSpec, images: ImageSet) -> Head:
    unchanged, weights = (np.zeros(spec.features), np.ones(())), np.ones(len(images), np.float32)
    return pointed(spec, *unchanged, images.features(), images.labels, weights)


def _class_sample(images: ImageSet) -> ImageSet:
    """Enough of each class to place its mean."""
    seen: Counter[int] = Counter()
    rows = []
    for row in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).tolist():
        seen[label := int(images.labels[row])] += 1
        if seen[label] <= _IMAGES_PER_CLASS_MEAN:
            rows.append(row)
    return images[np.sort(rows)]
