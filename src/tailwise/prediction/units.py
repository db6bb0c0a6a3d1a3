"""What must be known of a whole input before its first row: the groups, and what to discard."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.discarding import Discarding
from tailwise.arrays import Indices, Mask
from tailwise.prediction.stream import Scored
from tailwise.prediction.unit_finder import UnitFinder

_MOST_KEPT_TOGETHER = 30  # a larger group is a site or a long visit, and only its bursts count


@dataclass(frozen=True)
class Units:
    """Each array has a value for each image of the input."""

    groups: Indices  # numbered from 0, in the order of their first images
    given: Mask  # its group is one that the input names
    settled: Mask  # a person's labels decide the answer of its group
    discard: Mask

    def __getitem__(self, rows: slice) -> "Units":
        return Units(*(column[rows] for column in vars(self).values()))


def find_units(
    scored: Iterable[Scored],
    answering: Answering,
    finder: UnitFinder,
    gap: float | None,
    discarding: Discarding | None,
) -> Units:
    """With a `gap`, in minutes, the input's own groups are cameras, and visits lie within them."""
    names = {"": 0}
    columns = zip(*(_facts(some, answering, discarding, names) for some in scored), strict=True)
    named, answered, checked, subjects, sure = map(np.concatenate, columns)
    bursts, visits = finder.units(subjects, gap)
    given = (named > 0) & (gap is None)
    groups = _in_order(np.where(given, -named, visits))

    small = np.bincount(groups)[groups] <= _MOST_KEPT_TOGETHER
    beside_a_subject = _any_in(bursts, subjects) | (_any_in(groups, subjects) & small)
    all_checked = _any_in(groups, checked) & ~_any_in(groups, answered & ~checked)
    settled = _any_in(groups, checked & subjects) | all_checked
    return Units(groups, given, settled, sure & ~beside_a_subject)


def _facts(
    some: Scored, answering: Answering, discarding: Discarding | None, names: dict[str, int]
) -> tuple[Indices, Mask, Mask, Mask, Mask]:
    model, labels = answering.model, [job.label for job in some.jobs]
    named = np.array([names.setdefault(job.group, len(names)) for job in some.jobs])
    checked = np.array([bool(label) for label in labels])
    subjects, sure = np.zeros((2, len(labels)), bool)
    subjects[some.read] = answering.prior.best(some.logits) != model.background_number
    if discarding:
        sure[some.read] = discarding.is_sure(some.logits)
    subjects[checked] = [label != model.background for label in labels if label]
    return named, some.read, checked, subjects, (sure | checked) & ~subjects


def _any_in(numbers: Indices, marked: Mask) -> Mask:
    """For each image, whether any that shares its number is marked."""
    return np.asarray(np.bincount(numbers, marked)[numbers] > 0)


def _in_order(numbers: Indices) -> Indices:
    _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]
