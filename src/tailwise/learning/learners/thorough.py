"""The learner of `--thorough`: costly members, as a second stage after the default model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from tailwise.arrays import Floats, softmax
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.store import new_matrix
from tailwise.collection.image_set import ImageSet
from tailwise.learning.backbones import siglip
from tailwise.learning.learners.candidates import Loaded, seconds_per_image
from tailwise.learning.learners.choosing import choose_width
from tailwise.learning.learners.closed_form import closed_form
from tailwise.learning.learners.learner import CachedLearner, Fit, Fold, Learner, folds_of
from tailwise.learning.learners.patch_tokens import pooling_sample
from tailwise.learning.learners.stacking import Stack, held_out_stack
from tailwise.learning.learners.subject_heads import ViewColumns, weighted_head
from tailwise.metrics._scores import balanced_weights
from tailwise.model.cascade import CLOSE_CALL, CascadeEncoder
from tailwise.model.closer_look import encoder_around
from tailwise.model.network import View
from tailwise.model.scorer import Blend, Density, Head, HeadSpec, Scorer, SecondStage

NAMES = "the class names"
_MOST_IN_TRIAL, _TRIAL_PER_CLASS = 1200, 8
_NAMES_SCALE = 100.0  # about SigLIP's own
_SURE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)
_NEVER_SURE = 2.0
_LEAST_GAIN = 0.01  # in balanced accuracy, of a part that runs a further network
_MOST_CHANGED = 0.004  # of the held-out answers, with classes counting equally, by leaving early

Sampler = Callable[[ImageSet], ImageSet]


def trial_sample(training: ImageSet) -> ImageSet:
    return training.sample(max(_MOST_IN_TRIAL, _TRIAL_PER_CLASS * len(training.classes)))


@dataclass(frozen=True, eq=False)
class _Part:
    """One candidate member: a head on a view's columns."""

    name: str
    view: View
    encoder: Encoder
    columns: Callable[[ImageSet], ImageSet]
    head: Callable[[ImageSet], Head]  # from training images with those columns


@dataclass(frozen=True)
class _PartLearner:
    part: _Part
    sampled: Sampler

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        head = self.part.head(self.part.columns(self.sampled(images)))
        return Fit(Scorer(head, Density.uniform(head.spec)), None, embed=self.part.columns)


@dataclass(frozen=True)
class _BlendMember:
    """One head of the first stage. Beside the costly members, it deserves another gain."""

    first: Learner
    number: int

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        fit = self.first.fit(images, fold)
        start, head = _heads_of(fit)[self.number]

        def columns(some: ImageSet) -> ImageSet:
            own = fit.embed(some)
            return replace(own, matrix=own.matrix[:, start:], widths=(head.spec.features,))

        return Fit(Scorer(head, Density.uniform(head.spec)), None, embed=columns)


class Thorough:
    """It fits the training images of `images`, or a fold of them. The parts are chosen once."""

    def __init__(
        self,
        encoder: Encoder,
        loaded: Sequence[Loaded],
        background: int | None,
        first: Learner,
        images: ImageSet,
    ) -> None:
        self._background = background
        self._first, self._encoder, self._loaded = CachedLearner(first), encoder, loaded
        self._training, self._val = images.split("train"), images.split("val")
        self._folds, self._trial = list(folds_of(self._training)), trial_sample(self._training)
        self._tried: dict[str, dict[str, Any]] = {}

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        first = self._first.fit(images, fold)
        if not self._kept:
            return first
        stack, learners = self._final
        part = [f.number for f in self._folds].index(fold.number) if fold else None
        sizes = np.log(self._training.counts.clip(1))
        prior = 0 if first.learnt_log_prior is None else first.learnt_log_prior
        weights: dict[str, Any] = {"sure": self._sure}
        for names, own in (
            (("gains", "bias"), stack),
            (("first_gain", "first_bias"), stack.only([0])),
        ):
            gains, size_gain = own.best() if part is None else own.best_without(part)
            weights |= zip(names, (gains, size_gain * sizes - gains[0] * prior), strict=True)

        readers = {kept.view.name: kept for kept in self._kept}  # the names share SigLIP's view
        widths = [first.scorer.head.spec.features, *(kept.view.width for kept in readers.values())]
        starts = dict(zip(readers, np.cumsum(widths).tolist(), strict=False))
        second = SecondStage(
            tuple(learner.fit(images, fold).scorer.head for learner in [*self._free, *learners]),
            (*(at for at, _ in _heads_of(first)), *(starts[kept.view.name] for kept in self._kept)),
            {name: np.asarray(value, np.float32) for name, value in weights.items()},
        )
        return replace(
            first,
            scorer=replace(first.scorer, second=second),
            learnt_log_prior=np.zeros(len(sizes)),
            embed=partial(_embedded, first, second, list(readers.values())),
            views=tuple(kept.view for kept in readers.values()),
        )

    def description(self) -> dict[str, Any]:
        """Return for metrics.json each part's gain, and its time against the first look's."""
        before = after = None
        unsure, quick = 0.0, seconds_per_image(self._encoder)
        if self._kept:
            stack = self._final[0]
            before, after = stack.only([0]).accuracy(), stack.accuracy()
            # The sample has fewer of the common classes, so each image stands for its share.
            stands_for = balanced_weights(stack.labels) * self._training.counts[stack.labels]
            unsure = float(np.average(_confidence(stack) < self._sure, weights=stands_for))
        costs = {one.candidate.name: seconds_per_image(one.encoder) / quick for one in self._loaded}
        tried = [
            {"part": name, **facts, "cost": round(costs.get(name, 0), 1)}
            for name, facts in self._tried.items()
        ]
        return {"tried": tried, "without": before, "with": after, "unsure": unsure}

    @cached_property
    def _kept(self) -> list[_Part]:
        """Add the part that helps most, for as long as one clearly does."""
        parts, sampled = self._parts(), partial(_among, self._trial)
        stack = self._stack([_PartLearner(part, sampled) for part in parts], sampled)
        free = 1 + len(self._free)
        places, left = list(range(free)), dict(enumerate(parts, free))
        for place, part in left.items():
            self._tried[part.name] = {"balanced_accuracy": stack.only([place]).accuracy()}
        while left:
            before, options = stack.only(places), {p: stack.only([*places, p]) for p in left}
            for place, option in options.items():
                gain = option.accuracy() - before.accuracy()
                self._tried[left[place].name] |= {"gain": gain, "kept": False}
            # A further network must also name more images correctly, to be worth its time.
            running = {parts[place - free].view.name for place in places[free:]}
            clear = [
                place
                for place, part in left.items()
                if options[place].is_clearly_better_than(before)
                and (part.view.name in running or self._tried[part.name]["gain"] > _LEAST_GAIN)
            ]
            if not clear:
                break
            places.append(max(clear, key=lambda place: options[place].likelihood()))
            self._tried[left.pop(places[-1]).name]["kept"] = True
        return [parts[place - free] for place in places[free:]]

    @cached_property
    def _final(self) -> tuple[Stack, Sequence[Learner]]:
        """The kept parts learn from more images than their trial had."""
        sampled = partial(_among, pooling_sample(self._training))
        learners = [CachedLearner(_PartLearner(part, sampled)) for part in self._kept]
        return self._stack(learners, sampled), learners

    @cached_property
    def _sure(self) -> float:
        """The least confidence above which the second stage changes almost no answer."""
        stack = self._final[0]
        changed = stack.logits.argmax(1) != stack.only([0]).logits.argmax(1)
        weights, confidence = balanced_weights(stack.labels) * changed, _confidence(stack)
        return next((p for p in _SURE if weights @ (confidence >= p) <= _MOST_CHANGED), _NEVER_SURE)

    def _stack(self, learners: Sequence[Learner], sampled: Sampler) -> Stack:
        """Return the scores of the first stage, of each of its heads, and of these learners."""
        everyone, free = [*self._free, self._first, *learners], len(self._free)
        stack = held_out_stack(everyone, self._training, self._folds, self._val, sampled, free)
        return stack.only([free, *range(free), *range(free + 1, len(everyone))])

    @cached_property
    def _free(self) -> list[Learner]:
        count = len(_heads_of(self._first.fit(self._training)))
        return [_BlendMember(self._first, number) for number in range(count)]

    def _parts(self) -> list[_Part]:
        finder, parts = self._first.fit(self._training).finder, []
        first = encoder_around(self._encoder, (), False, finder)
        evidence = ViewColumns(first, slice(1), "Looking closer")

        def by_evidence(some: ImageSet) -> Head:
            return weighted_head(
                some, some.features(), evidence(some).matrix[:, 0], self._background
            )

        def plain(some: ImageSet) -> Head:
            return closed_form(some.features(), some.labels, len(some.classes))

        for one in self._loaded:
            name, on_subject = one.candidate.name, bool(finder) and one.candidate.may_crop
            view = View(name, on_subject, one.encoder.width, one.network)
            every = ViewColumns(
                CascadeEncoder(first, [(view, one.encoder)]), slice(1, 2), f"Trying {name}"
            )
            width = choose_width(replace(every(self._trial), widths=one.encoder.widths))
            view, columns = view._replace(width=width), partial(_narrowed, every, width)
            parts.append(_Part(name, view, one.encoder, columns, by_evidence if finder else plain))
            if one.candidate.knows_names:
                names = partial(_names_head, siglip.text_vectors(self._training.classes))
                parts.append(_Part(NAMES, view, one.encoder, columns, names))
        return parts


def _heads_of(fit: Fit) -> list[tuple[int, Head]]:
    """Return each head of a blend with its first column; none for a lone head."""
    heads = fit.scorer.head.heads if isinstance(fit.scorer.head, Blend) else ()
    starts = accumulate((head.spec.features for head in heads), initial=0)
    return list(zip(starts, heads, strict=False))


def _names_head(texts: Floats, images: ImageSet) -> Head:
    """Score the cosine with each class's name. Some names suit every image, so it is centred."""
    classes, width = texts.shape
    arrays = {
        "center": 0.5 * images.features()[:, :width].mean(0),
        "transform": np.ones((), np.float32),
        "absent": np.zeros(classes, np.float32),
        "classifier.weight": texts,
    }
    return Head(HeadSpec("cosine", width, classes, _NAMES_SCALE, False, 0), arrays)


def _embedded(
    first: Fit, second: SecondStage, parts: Sequence[_Part], images: ImageSet
) -> ImageSet:
    """As `CascadeEncoder` does, take the views only of the images that are unsure."""
    cheap = first.embed(images)
    scores = np.concatenate([first.scorer.head(batch) for batch in cheap.batches()])
    unsure, widths = second.is_unsure(scores, CLOSE_CALL), tuple(p.view.width for p in parts)
    matrix = new_matrix(len(images), sum(widths))
    matrix[:] = 0
    matrix[unsure] = np.hstack([part.columns(images[unsure]).features() for part in parts])
    return cheap.beside(replace(images, matrix=matrix, rows=np.arange(len(images)), widths=widths))


def _narrowed(columns: ViewColumns, width: int, images: ImageSet) -> ImageSet:
    some = columns(images)
    return replace(some, matrix=some.matrix[:, :width], widths=(width,))


def _among(sample: ImageSet, images: ImageSet) -> ImageSet:
    paths = {entry.path for entry in sample.entries}
    return images[np.array([entry.path in paths for entry in images.entries], bool)]


def _confidence(stack: Stack) -> Floats:
    return np.asarray(softmax(stack.only([0]).logits).max(1))
