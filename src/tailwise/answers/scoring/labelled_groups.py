"""Groups whose class is known: they calibrate the answers for groups, and score them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailwise.answers.group_scores import GroupSums, fit_likeness
from tailwise.answers.held_out import summarise
from tailwise.answers.out_of_fold import Logits, OutOfFold
from tailwise.answers.priors import Prior
from tailwise.answers.ranking import MOST_SCORES, confidence_of
from tailwise.arrays import LOG_ZERO, sample_per_class
from tailwise.collection.image_set import ROWS_AT_ONCE
from tailwise.metrics._imbalance import SHOT_GROUPS
from tailwise.metrics._scores import Labels, group_means, score
from tailwise.model.classifier import MOST_HELD_OUT, Classifier

# A few stray near-copies do not make a data set one of bursts.
_LEAST_SHARE_IN_GROUPS = 0.25


@dataclass(frozen=True)
class _Groups:
    """Those that hold one class, and perhaps background. An image with no group is one itself."""

    by: str  # the field of an entry: group or burst
    numbers: Labels  # of each image's group; -1 if that holds several classes
    labels: Labels  # of each group
    mixed: int

    def sample(self, most: int) -> "_Groups":
        kept = sample_per_class(self.labels, most)
        renumbered = np.full(len(self.labels) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        numbers = renumbered[self.numbers]
        return _Groups(self.by, numbers, self.labels[kept], self.mixed)

    def batches(self, model: Classifier, held: OutOfFold, likeness: float) -> Iterator[Logits]:
        return (batch for sums in self.sums(model, held) for batch in sums.batches(likeness))

    def sums(self, model: Classifier, held: OutOfFold) -> Iterator[GroupSums]:
        for first in range(0, len(self.labels), ROWS_AT_ONCE):
            sums = GroupSums(len(model.classes), model.background_number)
            local = self.numbers - first
            wanted = (local >= 0) & (local < ROWS_AT_ONCE)
            numbers, done = local[wanted], 0
            for logits, familiarity in held[wanted].logits(model.calibration):
                sums.add(numbers[done : (done := done + len(logits))], logits, familiarity)
            yield sums


def learn_from_groups(model: Classifier, held: OutOfFold) -> None:
    groups = _find(held, model.background_number)
    if not groups or len(np.unique(groups.labels)) < 2:
        return
    few = groups.sample(min(MOST_HELD_OUT, MOST_SCORES // len(model.classes)))
    sums = list(few.sums(model, held))
    means = np.concatenate([logits for some in sums for logits, _ in some.batches(likeness=1)])
    voters = np.concatenate([some.voters() for some in sums])
    subjects = few.labels != model.background_number
    if model.background_number is not None:  # likeness has no say in that class's score
        means[:, model.background_number] = LOG_ZERO
    model.likeness = fit_likeness(means[subjects], voters[subjects], few.labels[subjects])
    kept = groups.sample(MOST_HELD_OUT)
    batches = kept.batches(model, held, model.likeness)
    model.held_out_groups = summarise(batches, kept.labels, np.arange(len(kept.labels)))


def group_scores(
    model: Classifier, prior: Prior, held: OutOfFold, predicted: Labels
) -> dict[str, Any] | None:
    """`predicted` are the answers for the images one by one."""
    if not (groups := _find(held, model.background_number)):
        return None
    batches = groups.batches(model, held, model.likeness)
    tops = [(confidence_of(logits, prior), prior.best(logits)) for logits, _ in batches]
    confidence, answers = map(np.concatenate, zip(*tops, strict=True))
    about = model.classes, model.counts, model.shots
    scores = score(groups.labels, answers, confidence, *about, mix=prior.mix)
    inside = groups.numbers >= 0
    labels = held.labels[inside]
    alone = group_means(labels, predicted[inside] == labels, model.counts, model.shots)
    return {
        "by": groups.by,
        "groups": len(groups.labels),
        "mixed": groups.mixed,
        **{name: scores[name] for name in ("balanced_accuracy", *SHOT_GROUPS, "accuracy", "ece")},
        "interval": scores["intervals"]["balanced_accuracy"],
        "image_by_image": alone["all"],
    }


def _find(held: OutOfFold, background: int | None) -> _Groups | None:
    """The user's groups or, if those are absent or hold several classes as sites do, the bursts."""
    entries = held.entries
    found = {"group": [entry.group for entry in entries], "burst": _bursts(held, background)}
    for by, names in found.items():
        if not any(names):
            continue
        seen: dict[str | int, int] = {}
        numbers = np.array([seen.setdefault(name or i, len(seen)) for i, name in enumerate(names)])
        labels, sizes = held.labels, np.bincount(numbers)
        own = labels[np.unique(numbers, return_index=True)[1]]
        subjects = labels != background
        own[numbers[subjects]] = labels[subjects]
        pure = np.bincount(numbers, subjects & (labels != own[numbers])) == 0
        if sizes[pure & (sizes > 1)].sum() >= _LEAST_SHARE_IN_GROUPS * len(entries):
            renumbered = np.where(pure, pure.cumsum() - 1, -1)
            return _Groups(by, renumbered[numbers], own[pure], int((~pure).sum()))
    return None


def _bursts(held: OutOfFold, background: int | None) -> list[str]:
    """A burst ends where its label does. Its unit also holds the frames after the animal left."""
    if background is None:
        return [entry.burst for entry in held.entries]
    subjects = defaultdict(set)
    for entry in held.entries[held.labels != background]:
        subjects[entry.unit].add(entry.label)
    return [e.unit if e.unit and len(subjects[e.unit]) < 2 else e.burst for e in held.entries]
