"""What the default frozen model can tell a run that tunes its backbone.

It shows which changes to an image would alter its class, and what score there is to beat.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tailwise import console
from tailwise.arrays import Indices, sample_per_class
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options, sized
from tailwise.data.images import Pixels, load_pixels
from tailwise.data.split import assign_folds
from tailwise.learning.engine import Engine
from tailwise.learning.learners.choosing import choose_width
from tailwise.learning.learners.learner import CachedLearner, Learner, folds_of
from tailwise.learning.learners.members import LEAST_HELD_OUT
from tailwise.learning.learners.stacking import mean_and_error
from tailwise.learning.learners.trained_head import TrainedHead
from tailwise.learning.loop.recolouring import recolouring
from tailwise.model.closer_look import encoder_around
from tailwise.runs.setup import Setup
from tailwise.training.fitting import Fitted, fit_and_score, with_members
from tailwise.training.splitting import Embedding, embed_images

_MOST_CHANGED = 300
_LEAST_TURNED = 3  # images of one class, all taken for the same other class
_LEAST_LOSS, _STANDARD_ERRORS = 0.03, 2
_COLOUR_STEPS = {name: name for name in ("jitter", "jitter-hue", "grey")}
_COLOUR_STEPS |= dict.fromkeys(("autoaugment", "randaugment"), "jitter")


class FrozenTrial:
    """On the run's own training images and held-out ones. Only the first process may ask it."""

    def __init__(self, setup: Setup, embedding: Embedding | None, engine: Engine) -> None:
        self._setup, self._given, self._device = setup, embedding, engine.device
        tunes = setup.options.mode != "frozen" and setup.options.pretrained
        self._wanted = tunes and len(setup.manifest.used("train")) >= LEAST_HELD_OUT

    def without_harmful_changes(self) -> Options:
        """With mirroring and recolouring only where they were asked for, or alter no class."""
        options = self._setup.options
        if self._setup.work:
            return options
        steps = (*options.augment, *options.contrastive_augment)
        if "flip" in steps and self._drops("flip", ["flip"], partial(np.flip, axis=2)):
            options = replace(options, flip=False)
        if coloured := [step for step in steps if step in _COLOUR_STEPS]:
            change = recolouring([_COLOUR_STEPS[step] for step in coloured])
            if self._drops("color", coloured, change):
                options = replace(options, color=False)
        return options

    def beside(self, tuned: Fitted) -> dict[str, Any] | None:
        """For metrics.json: its score on the same images, and what tuning gained."""
        if not (self._wanted and tuned.evaluated_on):
            return None
        frozen = fit_and_score(self._learner, self._images, self._setup.options).evaluated
        labels, units = frozen.labels, frozen.units
        before, after = (1.0 * (x.ranking.best[:, 0] == labels) for x in (frozen, tuned.evaluated))
        gain, error = mean_and_error(after - before, labels, units)
        score = mean_and_error(before, labels, units)[0]
        return {"balanced_accuracy": score, "gain": gain, "standard_error": error}

    @cached_property
    def _embedding(self) -> Embedding:
        """A resumed run has none yet."""
        frozen = replace(self._setup, options=replace(self._setup.options, mode="frozen"))
        embedding = self._given or embed_images(frozen, Engine.alone(self._device))
        assert embedding
        return embedding

    @cached_property
    def _images(self) -> ImageSet:
        """With folds, which the run's own entries must not get."""
        entries = [replace(entry) for entry in self._embedding.images.entries]
        assign_folds([e for e in entries if e.split == "train"], self._setup.options.seed)
        images = replace(self._embedding.images, entries=np.fromiter(entries, object))
        return images.narrowed(choose_width(images.split("train")))

    @cached_property
    def _learner(self) -> Learner:
        images, given = self._images, self._setup.options
        defaults = Options(seed=given.seed, background=given.background)
        options = sized(defaults, len(images.split("train")))
        head = TrainedHead(options, self._device)
        return CachedLearner(with_members(head, options, self._embedding, images))

    def _drops(self, option: str, steps: Sequence[str], change: Callable[[Pixels], Pixels]) -> bool:
        given, name = self._setup.given, {"flip": "Mirroring", "color": "Recolouring"}[option]
        if option in given:
            return False
        if (harmful := self._is_harmful(change) if self._wanted else None) is None:
            if set(steps) & {*given.get("augment", ()), *given.get("contrastive_augment", ())}:
                return False
            found = "can alter a class, and this run cannot test that"
        elif harmful:
            found = "held-out images changed what they were taken for"
        else:
            return False
        console.note(f"{name} {found}, so training will not do it. Add --{option} to do it anyway.")
        return True

    def _is_harmful(self, change: Callable[[Pixels], Pixels]) -> bool | None:
        """None if no image is held out."""
        training, source = self._images.split("train"), self._embedding.encoder
        chosen = sample_per_class(training.labels, _MOST_CHANGED)
        rows, before, after = list[int](), list[int](), list[int]()
        for fold in folds_of(training):
            if not len(own := np.intersect1d(fold.scored, chosen)):
                continue
            fit, some = self._learner.fit(training[fold.training], fold), training[own]
            encoder = encoder_around(source, fit.poolings, fit.only_pooled, fit.finder)
            load = partial(_changed, change, encoder.image_size, encoder.resize)
            changed = np.array(list(encoder.encode(load, [entry.path for entry in some.entries])))
            for answers, features in ((before, fit.embed(some).features()), (after, changed)):
                answers.extend(fit.scorer(features)[0].argmax(1))
            rows.extend(own)
        if not rows:
            return None
        some = training[np.array(rows, np.int64)]
        return alters_classes(some.labels, np.array(before), np.array(after), some.units)


def alters_classes(labels: Indices, before: Indices, after: Indices, units: Indices) -> bool:
    """Whether most of some class turns into one other class, or the score clearly falls."""
    known = before == labels
    turned = Counter(zip(labels[known].tolist(), after[known].tolist(), strict=True))
    for (label, answer), count in turned.items():
        if label != answer and count >= _LEAST_TURNED and 2 * count > sum(labels[known] == label):
            return True
    loss, error = mean_and_error(1.0 * known - (after == labels), labels, units)
    return loss > max(_LEAST_LOSS, _STANDARD_ERRORS * error)


def _changed(change: Callable[[Pixels], Pixels], size: int, resize: str, path: str) -> Pixels:
    return change(load_pixels(path, size, resize))
