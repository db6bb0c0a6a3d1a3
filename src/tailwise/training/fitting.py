"""From split images to a calibrated classifier and its scores: shared by train and compare."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tailwise.answers.calibration import uncalibrated
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.scoring.assessment import Assessment, learn_from_held_out
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options
from tailwise.learning.engine import Engine
from tailwise.learning.learners.blending import BestBlend
from tailwise.learning.learners.choosing import choose_width
from tailwise.learning.learners.learner import Fit, Learner, cross_validate
from tailwise.learning.learners.members import Members, tries_members
from tailwise.learning.learners.trained_head import TrainedHead
from tailwise.learning.learners.tuned_reading import ReadAsFrozen
from tailwise.learning.learners.tuning import TunedBackbone
from tailwise.learning.loop.journal import Journal
from tailwise.model.background import background_among
from tailwise.model.classifier import Classifier
from tailwise.runs.setup import Setup
from tailwise.training.splitting import Embedding


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    classifier: Classifier
    held_out: Assessment  # val and cross-validation, never test
    evaluated: Assessment
    evaluated_on: str | None
    seconds: float  # to fit the final model
    learner: Learner


def choose_features(setup: Setup, embedding: Embedding | None) -> ImageSet:
    """The run's images, with the features that a head is to read; none if the backbone trains."""
    if setup.options.mode != "frozen" or not embedding:
        return ImageSet.of(setup.manifest.used())
    images, work = embedding.images, setup.work
    if setup.options.head != "cosine":
        return images.narrowed(images.widths[0])
    if work and (checkpoint := Journal(work.files).load()):  # another device might choose otherwise
        return images.narrowed(len(checkpoint["weights"]["head.center"]))
    return images.narrowed(choose_width(images.split("train")))


def learner_for(options: Options, images: ImageSet, work: Path, engine: Engine) -> Learner:
    """Its checkpoints and history go in `work`."""
    if options.mode == "frozen":
        return TrainedHead(options, engine.device, work, options.tensorboard)
    return TunedBackbone(options, engine, work, images.split("val") or images.split("test"))


def with_members(
    head: Learner, options: Options, embedding: Embedding | None, images: ImageSet
) -> Learner:
    """Return `head`, blended with whichever members the options and the images allow."""
    if isinstance(head, TunedBackbone):
        return ReadAsFrozen(head, images) if options.pretrained else head
    members = members_for(options, embedding, images)
    return BestBlend(head, members) if members else head


def members_for(options: Options, embedding: Embedding | None, images: ImageSet) -> Members | None:
    """Return the members that a head on frozen features may be blended with, if any."""
    if embedding and embedding.encoder.grids and tries_members(options, images):
        return Members(embedding.encoder, images, options)
    return None


def fit_and_score(learner: Learner, images: ImageSet, options: Options) -> Fitted:
    training, started = images.split("train"), time.monotonic()
    fit = learner.fit(training)
    seconds = time.monotonic() - started
    scores = {name: fit.answers(images.split(name)) for name in ("test", "val")}
    scores["cross-validation"] = cross_validate(learner, training, options.mode != "frozen")

    chosen = training[np.array([entry.is_chosen for entry in training.entries])]
    classifier = Classifier(
        scorer=fit.scorer,
        classes=list(images.classes),
        counts=training.counts.tolist(),
        mix=(training.counts - chosen.counts).clip(1).tolist(),
        shots=options.shots,
        background=background_among(images.classes, options.background),
        calibration=uncalibrated(fit.learnt_log_prior, len(images.classes)),
    )
    held_out = scores["val"] + scores["cross-validation"]
    learn_from_held_out(classifier, _fair_sample(held_out))
    best = next((name for name in scores if scores[name]), None)  # the best evidence is first
    assessed, scored = Assessment(classifier, held_out), _fair_sample(scores[best or "test"])
    evaluated = assessed if scored is held_out else Assessment(classifier, scored)
    return Fitted(fit, classifier, assessed, evaluated, best, seconds, learner)


def _fair_sample(scores: OutOfFold) -> OutOfFold:
    """Images that were picked for labelling are the hard ones: they score only a new class."""
    added = np.array([entry.is_chosen for entry in scores.entries], bool)
    if not added.any():
        return scores
    return scores[~added | ~np.isin(scores.labels, scores.labels[~added])]
