"""The default learner: a head, blended with the members that clearly help on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tailwise.arrays import Floats
from tailwise.collection.image_set import Guesses, ImageSet
from tailwise.cores import side_by_side
from tailwise.learning.learners.closed_form import pooled_head
from tailwise.learning.learners.density import scorer_around
from tailwise.learning.learners.learner import CachedLearner, Fit, Fold, Learner, folds_of
from tailwise.learning.learners.members import CLOSER, EVIDENCE, HEAD, SUBJECT, Member, Members
from tailwise.learning.learners.stacking import Stack, held_out_stack
from tailwise.model.scorer import Blend, Head

_FOLDS_BEFORE_DROPPING, _HOPELESS_SHARE = 2, 0.02
_LEAST_SHARE = 0.1
_MORE_SET_ASIDE = 0.1


@dataclass(frozen=True)
class Choice:
    kept: list[Member]  # in the order of their columns
    stack: Stack  # of those
    description: dict[str, Any]  # for metrics.json


class BestBlend:
    """It fits the training images of `members`, or a fold of them.

    The choice is made once, on the folds or else on the val split. Each fold is then scored with
    gains from the other folds alone.
    """

    def __init__(self, head: Learner, members: Members) -> None:
        self._learners = {**members.learners, HEAD: CachedLearner(head)}
        self._members, self._training = members, members.images.split("train")
        self._val, self._folds = members.images.split("val"), list(folds_of(self._training))

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        choice, head = self._choice, self._learners[HEAD].fit(images, fold)
        if choice.kept == [HEAD]:
            return replace(head, tried=choice.description)
        fits = side_by_side(lambda member: self._learners[member].fit(images, fold), choice.kept)
        mixture = choice.stack.best()
        if fold:
            mixture = choice.stack.best_without([f.number for f in self._folds].index(fold.number))
        sizes = np.log(self._training.counts.clip(1))
        # Every fold has the same shares, so that familiarity means the same in all of them.
        weights = {
            "shares": _shares(choice.kept, choice.stack).clip(1e-6),
            "gains": mixture.gains,
            "bias": mixture.size_gain * (sizes - sizes.mean()),
        }
        poolings, has_head = tuple(p for fit in fits for p in fit.poolings), HEAD in choice.kept
        finder = self._members.finder if SUBJECT in choice.kept else None
        embed = partial(self._members.embedded, bool(finder), poolings, images.width * has_head)
        blend = Blend.of([fit.scorer.head for fit in fits], weights)
        scorer = scorer_around(blend, embed(self._members.tokens.sampled(images)))
        prior = head.learnt_log_prior
        if prior is not None:
            prior = prior * mixture.gains[-1] * has_head
        tried = choice.description
        return Fit(scorer, prior, None, embed, poolings, not has_head, tried, finder=finder)

    @cached_property
    def _choice(self) -> Choice:
        members, tried = list(self._learners), {}
        early = self._folds[:_FOLDS_BEFORE_DROPPING]
        if len(early) < len(self._folds):
            stack = self._stack(members, early)
            tried = _descriptions(members, stack, len(early))
            for one in tried.values():
                one["head_on_those_folds"] = tried[HEAD]["balanced_accuracy"]
            shares = zip(members, _shares(members, stack), strict=True)
            members = [m for m, share in shares if share > _HOPELESS_SHARE or m in (HEAD, *CLOSER)]
        stack = self._stack(members, self._folds)
        tried |= _descriptions(members, stack, len(self._folds))

        def of(some: Sequence[Member]) -> Stack:
            return stack.only([members.index(member) for member in some])

        # Each costs more than the last, so it must be clearly better than the best before it.
        kept, blended = [HEAD], None
        for wider in dict.fromkeys([tuple(m for m in members if m not in CLOSER), tuple(members)]):
            if (some := _worth_their_place(wider, of(wider))) == kept:
                continue
            sorts = SUBJECT in some and self._finds_more_background(of(some), of(kept))
            if sorts or of(some).is_clearly_better_than(of(kept)):
                kept = some
            blended = of(some if kept == [HEAD] else kept).accuracy()
        for member, share in zip(kept, _shares(kept, of(kept)).tolist(), strict=True):
            if member in tried:
                tried[member]["share"] = share
        on = "cross-validation" if self._folds else "val"
        return Choice(kept, of(kept), {"on": on, "tried": list(tried.values()), "blend": blended})

    def _finds_more_background(self, stack: Stack, other: Stack) -> bool:
        """Balanced scores hardly see that, though most of a camera's frames may be empty."""
        if (background := self._members.background) is None:
            return False
        gain = stack.share_set_aside(background) - other.share_set_aside(background)
        return gain > _MORE_SET_ASIDE and not other.is_clearly_better_than(stack)

    def _fit_ahead(self, members: Sequence[Member], folds: Sequence[Fold | None]) -> None:
        """Fit side by side. The final head is first, since it saves its work on Ctrl-C."""

        def fit(task: tuple[list[Member], Fold | None]) -> None:
            some, fold = task
            images = self._training[fold.training] if fold else self._training
            self._members.pooling_trainer.poolings([m.block for m in some if m.block], images, fold)
            for member in some:
                self._learners[member].fit(images, fold)

        pooled = [member for member in members if member.block]
        groups = [pooled, *([member] for member in reversed(members) if not member.block)]
        tasks = [(some, fold) for some in groups for fold in folds if fold or some != [HEAD]]
        side_by_side(fit, [([HEAD], None), *tasks])

    def _stack(self, members: Sequence[Member], folds: Sequence[Fold]) -> Stack:
        self._fit_ahead(members, [*folds, None] if len(folds) == len(self._folds) else folds)
        learners = [self._learners[member] for member in members]
        sampled, first = self._members.tokens.sampled, int(EVIDENCE in members)
        return held_out_stack(learners, self._training, folds, self._val, sampled, first)


def with_guesses(fit: Fit, known: ImageSet, guesses: Guesses, head: Head | None) -> Fit:
    """Return the same blend, with each pooling's closed form fitted again, and with this `head`.

    `known` and `guesses` have the features that `fit.embed` gives.
    """
    assert isinstance(fit.scorer.head, Blend)
    heads = list(fit.scorer.head.heads[: len(CLOSER)]) if fit.finder else []
    both, start = known.joined(guesses.images), sum(own.spec.features for own in heads)
    weights = np.concatenate([np.ones(len(known), np.float32), guesses.weights])
    for pooling in fit.poolings:
        columns = both.matrix[:, start : (start := start + pooling.width)]
        heads.append(pooled_head(columns, both.labels, len(known.classes), weights))
    blend = Blend.of([*heads, head] if head else heads, fit.scorer.head.weights)
    return replace(fit, scorer=scorer_around(blend, known))


def _shares(members: Sequence[Member], stack: Stack) -> Floats:
    """The evidence has none, since it says nothing of what a subject looks like."""
    gains = (stack.best().gains + 1e-9) * [member != EVIDENCE for member in members]
    return np.asarray(gains / gains.sum())


def _worth_their_place(members: Sequence[Member], stack: Stack) -> list[Member]:
    """Those with a small share go, one at a time, since each makes a model larger and slower."""
    places = list(range(len(members)))
    while True:
        kept = [members[place] for place in places]
        shares = _shares(kept, stack.only(places)) + [member in CLOSER for member in kept]
        if shares.min() >= _LEAST_SHARE:
            return kept
        del places[int(shares.argmin())]


def _descriptions(
    members: Sequence[Member], stack: Stack, folds: int
) -> dict[Member, dict[str, Any]]:
    return {
        member: {
            "view": member.view,
            "block": member.block,
            "balanced_accuracy": stack.only([place]).accuracy(),
            "folds": folds,
            "share": 0.0,
        }
        for place, member in enumerate(members)
        if member != EVIDENCE
    }
