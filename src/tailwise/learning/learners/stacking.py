"""How much each of several scorers should count, by their scores on the same held-out images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.arrays import LOG_ZERO, Floats, Indices, Mask, log_softmax, top, with_value
from tailwise.collection.image_set import ImageSet
from tailwise.learning.learners.learner import Fold, Learner
from tailwise.metrics._scores import balanced_weights

_RIVALS = 32
_LEAST_GAIN = 0.01
_USUALLY_MISSED = 0.05
_PARTS = 5  # of a hold-out that has no folds
_LEAST_SCORE = -40.0  # for a class that a scorer has not seen


class Mixture(NamedTuple):
    gains: Floats  # for each scorer's scores; none is negative
    size_gain: float  # for the logarithm of each class's count


@dataclass(frozen=True)
class Stack:
    """Each image's own class comes first, and then its strongest rivals."""

    scores: Floats  # images x classes x scorers
    classes: Indices  # images x classes
    sizes: Floats  # of those classes, as logarithms
    labels: Indices
    units: Indices
    parts: Indices  # which fold scored each image

    @classmethod
    def of(
        cls, scorers: Sequence[OutOfFold], counts: Indices, priors: Sequence[Floats], first: int = 0
    ) -> "Stack":
        """`priors` are what each scorer has learnt of the classes' frequencies.

        The scorers before `first` have no say in who the rivals are.
        """
        labels, kept, listed, done = scorers[0].labels, [], [], 0
        log_counts, learnt = np.log(counts.clip(1), dtype=np.float32), np.stack(priors, 1)
        # A class with no held-out image could only ever be a wrong answer.
        unseen = LOG_ZERO * (np.bincount(labels, minlength=len(counts)) == 0)
        for batches in zip(*(scorer.scored() for scorer in scorers), strict=True):
            scores = np.stack([some.clip(_LEAST_SCORE) for some, _ in batches], 2) - learnt
            own = labels[done : (done := done + len(scores))]
            strength = (scores - scores.max(1, keepdims=True))[..., first:].max(2) + unseen
            _, columns = top(with_value(strength, own, 1), min(1 + _RIVALS, int(sum(unseen == 0))))
            kept.append(np.take_along_axis(scores, columns[..., None], 1).astype(np.float32))
            listed.append(columns)
        lengths = [len(images) for _, images in scorers[0].folds]
        units = scorers[0].units
        parts = np.arange(len(lengths)).repeat(lengths) if len(lengths) > 1 else units % _PARTS
        classes = np.concatenate(listed)
        return cls(np.concatenate(kept), classes, log_counts[classes], labels, units, parts)

    def __getitem__(self, rows: Mask) -> "Stack":
        return Stack(*(getattr(self, column.name)[rows] for column in fields(self)))

    def only(self, scorers: Sequence[int]) -> "Stack":
        return replace(self, scores=self.scores[..., list(scorers)])

    def best(self) -> Mixture:
        """By the likelihood of the true classes, all of which count equally."""
        terms = np.concatenate([self.scores, self.sizes[..., None]], 2)
        terms, weights = terms - terms[:, :1], balanced_weights(self.labels)
        flat, count = terms.reshape(-1, terms.shape[2]), self.scores.shape[2]
        stiffness = weights @ weights / 2  # keeps a small or faultless hold-out from running away

        def cost(values: Floats) -> tuple[float, Floats]:
            logs = log_softmax((flat @ values.astype(np.float32)).reshape(len(terms), -1))
            slopes = (np.exp(logs) * weights[:, None].astype(np.float32)).ravel() @ flat
            loss = stiffness * values @ values - logs[:, 0] @ weights
            return float(loss), slopes + 2 * stiffness * values

        start, bounds = [1 / count] * count + [0], [(0, 50)] * count + [(-10, 10)]
        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
        return Mixture(found[:-1], float(found[-1]))

    def best_without(self, part: int) -> Mixture:
        """So that a fold's images have no say in how they are scored, if there are other folds."""
        others = self.parts != part
        return (self[others] if others.any() else self).best()

    def outcomes(self) -> tuple[Floats, Floats]:
        """Each image's log-likelihood, and 1 if it is named correctly."""
        logits = self.logits
        is_right = logits[:, 0] > logits[:, 1:].max(1, initial=-np.inf)
        return log_softmax(logits)[:, 0], 1.0 * is_right

    def share_set_aside(self, background: int) -> float:
        """Return how much background could be discarded, at a small loss of the other images."""
        logs = np.where(self.classes == background, log_softmax(self.logits), -np.inf).max(1)
        if (is_background := self.labels == background).all() or not is_background.any():
            return 0.0
        limit = np.quantile(logs[~is_background], 1 - _USUALLY_MISSED, method="higher")
        return float((logs[is_background] > limit).mean())

    @cached_property
    def logits(self) -> Floats:
        """Each part's blended scores, by the gains of the other parts."""
        logits = np.empty(self.sizes.shape)
        for part in np.unique(self.parts):
            (gains, size_gain), own = self.best_without(part), self.parts == part
            logits[own] = self.scores[own] @ gains + size_gain * self.sizes[own]
        return logits

    def likelihood(self) -> float:
        return mean_and_error(self.outcomes()[0], self.labels, self.units)[0]

    def accuracy(self) -> float:
        return mean_and_error(self.outcomes()[1], self.labels, self.units)[0]

    def is_clearly_better_than(self, other: "Stack") -> bool:
        """Judge by likelihood or by accuracy, so long as the other is not clearly worse.

        Likelihood is usually the less noisy. But one odd visit to a camera can swamp it.
        """
        (gain, error), (more_right, doubt) = (
            mean_and_error(own - others, self.labels, self.units)
            for own, others in zip(self.outcomes(), other.outcomes(), strict=True)
        )
        is_better = gain > max(_LEAST_GAIN, error) or more_right > max(_LEAST_GAIN, 2 * doubt)
        return is_better and gain >= -error and more_right >= -doubt


def held_out_stack(
    learners: Sequence[Learner],
    training: ImageSet,
    folds: Sequence[Fold],
    val: ImageSet,
    sampled: Callable[[ImageSet], ImageSet] = lambda images: images,
    first: int = 0,
) -> Stack:
    """Score the `sampled` images of these folds with each learner, or with no folds, `val`."""
    scores, priors = [], []
    for learner in learners:
        found = OutOfFold()
        for fold in folds:
            fit = learner.fit(training[fold.training], fold)
            found += fit.answers(sampled(training[fold.scored]))
        if not folds:
            found = (fit := learner.fit(training)).answers(val)
        scores.append(found)
        prior = fit.learnt_log_prior
        priors.append(np.zeros(len(training.classes)) if prior is None else prior)
    return Stack.of(scores, training.counts, priors, first)


def mean_and_error(values: Floats, labels: Indices, units: Indices) -> tuple[float, float]:
    """With all classes counting equally. The images of a unit err together."""
    weights = balanced_weights(labels)
    mean = float(weights @ values)
    return mean, float(np.linalg.norm(np.bincount(units, weights * (values - mean))))
