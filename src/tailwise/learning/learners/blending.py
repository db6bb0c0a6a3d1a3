"""The default learner: a head, blended with the poolings that clearly help on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.image_set import Guesses, ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.learners.attention_pooling import LearntPooling
from tailwise.learning.learners.closed_form import pooled_head
from tailwise.learning.learners.density import scorer_around
from tailwise.learning.learners.learner import CachedLearner, Fit, Fold, Learner, folds_of
from tailwise.learning.learners.patch_tokens import PatchTokens
from tailwise.learning.learners.stacking import Stack, mean_and_error
from tailwise.model.scorer import Blend, Head

HEAD = 0  # among the blocks, which are numbered from 1
LEAST_HELD_OUT = 100  # on fewer images, no gain could be told from luck
_FOLDS_BEFORE_DROPPING, _HOPELESS_SHARE = 2, 0.02
_LEAST_SHARE = 0.1
_LEAST_GAIN = 0.01


class Poolings:
    """A pooling learner for each block. Their fits are kept, for blends with different heads."""

    def __init__(self, encoder: Encoder, images: ImageSet, options: LearningOptions) -> None:
        self.tokens, self.images = PatchTokens(encoder, images), images
        self.learners = {
            block: CachedLearner(LearntPooling(options, self.tokens, block))
            for block in self.tokens.blocks
        }

    @staticmethod
    def can_be_tried(encoder: Encoder, images: ImageSet) -> bool:
        folded = sum(len(fold.scored) for fold in folds_of(images.split("train")))
        return bool(encoder.grids) and (folded or len(images.split("val"))) >= LEAST_HELD_OUT


@dataclass(frozen=True)
class Choice:
    kept: list[int]  # blocks, and perhaps HEAD, in the order of their columns
    stack: Stack  # of those
    description: dict[str, Any]  # for metrics.json


class BestBlend:
    """It fits the training images of `poolings`, or a fold of them.

    The choice is made once, on the folds or else on the val split. Each fold is then scored with
    gains from the other folds alone.
    """

    def __init__(self, head: Learner, poolings: Poolings) -> None:
        self._learners = {**poolings.learners, HEAD: CachedLearner(head)}
        self._tokens, self._training = poolings.tokens, poolings.images.split("train")
        self._val, self._folds = poolings.images.split("val"), list(folds_of(self._training))

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        head, choice = self._learners[HEAD].fit(images, fold), self._choice
        if choice.kept == [HEAD]:
            return replace(head, tried=choice.description)
        fits = [self._learners[member].fit(images, fold) for member in choice.kept]
        mixture = overall = choice.stack.best()
        if fold:
            mixture = choice.stack.best_without([f.number for f in self._folds].index(fold.number))
        sizes = np.log(self._training.counts.clip(1))
        # Every fold has the same shares, so that familiarity means the same in all of them.
        weights = {
            "shares": overall.gains.clip(1e-6) / overall.gains.clip(1e-6).sum(),
            "gains": mixture.gains,
            "bias": mixture.size_gain * (sizes - sizes.mean()),
        }
        poolings, has_head = tuple(p for fit in fits for p in fit.poolings), HEAD in choice.kept
        embed = partial(self._tokens.pooled, poolings=poolings, width=images.width * has_head)
        blend = Blend.of([fit.scorer.head for fit in fits], weights)
        scorer = scorer_around(blend, embed(self._tokens.sampled(images)))
        prior = head.learnt_log_prior
        if prior is not None:
            prior = prior * mixture.gains[-1] * has_head
        return Fit(scorer, prior, None, embed, poolings, not has_head, choice.description)

    @cached_property
    def _choice(self) -> Choice:
        members, tried = list(self._learners), {}
        early = self._folds[:_FOLDS_BEFORE_DROPPING]
        if len(early) < len(self._folds):
            stack = self._stack(members, early)
            tried = _descriptions(members, stack, len(early))
            for one in tried.values():
                one["head_on_those_folds"] = tried[HEAD]["balanced_accuracy"]
            shares = zip(members, _shares(stack), strict=True)
            members = [m for m, share in shares if share > _HOPELESS_SHARE or m == HEAD]
        stack = self._stack(members, self._folds)
        tried |= _descriptions(members, stack, len(self._folds))
        places, alone = _worth_their_place(stack), [members.index(HEAD)]
        blended = None if places == alone else _accuracy(stack.only(places))
        if places != alone and not _clearly_better(stack.only(places), stack.only(alone)):
            places = alone
        kept, stack = [members[place] for place in places], stack.only(places)
        for member, share in zip(kept, _shares(stack), strict=True):
            tried[member]["share"] = share
        on = "cross-validation" if self._folds else "val"
        return Choice(kept, stack, {"on": on, "tried": list(tried.values()), "blend": blended})

    def _stack(self, members: Sequence[int], folds: Sequence[Fold]) -> Stack:
        training, scores, priors = self._training, [], []
        for learner in (self._learners[member] for member in members):
            found = OutOfFold()
            for fold in folds:
                fit = learner.fit(training[fold.training], fold)
                found += fit.answers(self._tokens.sampled(training[fold.scored]))
            if not folds:
                found = (fit := learner.fit(training)).answers(self._val)
            scores.append(found)
            prior = fit.learnt_log_prior
            priors.append(np.zeros(len(training.classes)) if prior is None else prior)
        return Stack.of(scores, training.counts, priors)


def with_guesses(fit: Fit, known: ImageSet, guesses: Guesses, head: Head | None) -> Fit:
    """The same blend, with each pooling's closed form fitted again, and with this `head`.

    `known` and `guesses` have the features that `fit.embed` gives.
    """
    both, classes, heads, start = known.joined(guesses.images), len(known.classes), [], 0
    weights = np.concatenate([np.ones(len(known), np.float32), guesses.weights])
    for pooling in fit.poolings:
        columns = both.matrix[:, start : (start := start + pooling.width)]
        heads.append(pooled_head(columns, both.labels, classes, weights))
    blend = Blend.of([*heads, head] if head else heads, fit.scorer.head.weights)
    return replace(fit, scorer=scorer_around(blend, known))


def _shares(stack: Stack) -> list[float]:
    gains = stack.best().gains + 1e-9
    return [float(share) for share in gains / gains.sum()]


def _worth_their_place(stack: Stack) -> list[int]:
    """Those with a small share go, one at a time, since each makes a model larger and slower."""
    places = list(range(stack.scores.shape[2]))
    while min(shares := _shares(stack.only(places))) < _LEAST_SHARE:
        del places[int(np.argmin(shares))]
    return places


def _clearly_better(stack: Stack, other: Stack) -> bool:
    """In likelihood or in accuracy, and not clearly worse in the other.

    Likelihood is usually the less noisy. But one odd visit to a camera can swamp it.
    """
    (gain, error), (more_right, doubt) = (
        mean_and_error(own - others, stack.labels, stack.units)
        for own, others in zip(stack.outcomes(), other.outcomes(), strict=True)
    )
    is_better = gain > max(_LEAST_GAIN, error) or more_right > max(_LEAST_GAIN, 2 * doubt)
    return is_better and gain >= -error and more_right >= -doubt


def _accuracy(stack: Stack) -> float:
    return mean_and_error(stack.outcomes()[1], stack.labels, stack.units)[0]


def _descriptions(members: Sequence[int], stack: Stack, folds: int) -> dict[int, dict[str, Any]]:
    return {
        member: {
            "block": member or None,
            "balanced_accuracy": _accuracy(stack.only([place])),
            "folds": folds,
            "share": 0.0,
        }
        for place, member in enumerate(members)
    }
