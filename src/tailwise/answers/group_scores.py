"""One answer for the images of a burst, a track or a patient."""

from collections.abc import Iterator

import numpy as np

from tailwise.answers.out_of_fold import Logits
from tailwise.arrays import Floats, Indices, Mask, log_softmax, picked
from tailwise.collection.image_set import ROWS_AT_ONCE
from tailwise.metrics._scores import Labels, balanced_weights

# The columns of a group's sums, after its logits. A lead is a subject's over the background.
_FAMILIARITY, _WEIGHT, _VOTERS, _IMAGES, _LEAD = range(-5, 0)
_CLARITY_POWER = 4  # an image weighs this power of its probability of showing any subject
_MARGIN = 0.01  # by which a class that was shown is put ahead of one that was not


def effective_sample_size(sizes: Floats | Indices, likeness: float) -> Floats:
    """The independent images that groups of these sizes amount to, as a column."""
    return np.asarray(sizes / (1 + (sizes - 1).clip(0) * likeness), np.float32)[:, None]


def fit_likeness(mean_logits: Floats, sizes: Indices, labels: Labels) -> float:
    """The likeness under which labelled groups get their own classes most probably."""
    from scipy.optimize import minimize_scalar

    weights = balanced_weights(labels)

    def cost(likeness: float) -> float:
        factors = effective_sample_size(sizes, likeness)
        losses = -picked(log_softmax(mean_logits * factors), labels)
        # As in `calibrate`, a few faultless groups must not make it run away.
        return float((losses + np.log(factors[:, 0]) ** 2 * (weights @ weights)) @ weights)

    return float(minimize_scalar(cost, bounds=(0, 1), options={"xatol": 0.005}).x)


class GroupSums:
    """Running sums for groups that are numbered from 0, whose images may come in any order.

    The `background` class never outvotes a subject. Images decide which subject it is as far as
    they show one, and that subject leads the background by as much as in the clearest image.
    The answer is always one of the images' own, and never a compromise between them.
    """

    def __init__(self, classes: int, background: int | None = None) -> None:
        self._classes, self._background = classes, background
        self._blocks: list[Floats] = []
        self._shown: list[Mask] = []  # for each block, the classes that its images were given
        self._groups = 0

    def add(
        self, numbers: Indices, logits: Floats, familiarity: Floats, answers: Indices | None = None
    ) -> None:
        """Add some images, whose `answers` are by default the classes with the largest logits."""
        answers = logits.argmax(1) if answers is None else answers
        self._groups = max(self._groups, int(numbers.max(initial=-1)) + 1)
        while len(self._blocks) * ROWS_AT_ONCE < self._groups:
            self._blocks.append(np.zeros((ROWS_AT_ONCE, self._classes - _FAMILIARITY)))
            self._blocks[-1][:, _LEAD] = -np.inf
            self._shown.append(np.zeros((ROWS_AT_ONCE, self._classes), bool))
        weights, leads = self._weights_and_leads(logits)
        weighed = np.column_stack([logits, familiarity]) * weights[:, None]
        rows = np.column_stack([weighed, weights, leads > 0, np.ones(len(logits))])
        blocks, places = np.divmod(numbers, ROWS_AT_ONCE)
        for block in np.unique(blocks):
            sums, own = self._blocks[block], blocks == block
            np.add.at(sums[:, :_LEAD], places[own], rows[own])
            np.maximum.at(sums[:, _LEAD], places[own], leads[own])
            self._shown[block][places[own], answers[own]] = True

    def sizes(self) -> Indices:
        return self._counted(_IMAGES)

    def voters(self) -> Indices:
        """How many images of each group show a subject, and at least 1."""
        return self._counted(_VOTERS).clip(1)

    def batches(self, likeness: float, log_prior: Floats | float = 0) -> Iterator[Logits]:
        """Yield the groups that have an image, in order. They are answered under `log_prior`."""
        for block, shown in zip(self._blocks, self._shown, strict=True):
            sums = block[filled := block[:, _IMAGES] > 0]
            means = (sums[:, :_WEIGHT] / sums[:, [_WEIGHT]]).astype(np.float32)
            logits = means[:, :-1] * effective_sample_size(sums[:, _VOTERS].clip(1), likeness)
            if (background := self._background) is not None:
                logits[:, background] = np.delete(logits, background, 1).max(1) - sums[:, _LEAD]
            self._prefer_shown(logits, shown[filled], log_prior)
            yield logits, means[:, -1]

    def _prefer_shown(self, logits: Floats, shown: Mask, log_prior: Floats | float) -> None:
        """Where the best class is no image's answer, raise the best one that is just above it."""
        merits = logits + log_prior
        best = merits.argmax(1)
        rows = np.flatnonzero(~shown[np.arange(len(best)), best] & (best != self._background))
        choices = np.where(shown[rows], merits[rows], -np.inf)
        if self._background is not None:
            choices[:, self._background] = np.finfo(choices.dtype).min  # if no subject was shown
        chosen = choices.argmax(1)
        logits[rows, chosen] += merits[rows, best[rows]] - merits[rows, chosen] + _MARGIN

    def _weights_and_leads(self, logits: Floats) -> tuple[Floats, Floats]:
        if self._background is None:
            return np.ones(len(logits)), np.ones(len(logits))
        logs = log_softmax(logits.astype(np.float64))
        subjects = np.delete(logs, self._background, 1)
        weights = np.exp(subjects).sum(1) ** _CLARITY_POWER
        return weights.clip(1e-300), subjects.max(1) - logs[:, self._background]

    def _counted(self, column: int) -> Indices:
        counted = [block[:, column] for block in self._blocks]
        return np.concatenate([np.zeros(0), *counted])[: self._groups].astype(np.int64)
