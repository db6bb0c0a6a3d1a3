"""What must be known of a whole input before its first row: the groups, and what to discard."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.discarding import Discarding, any_in, beside_a_subject
from tailwise.answers.ranking import confidence_of
from tailwise.answers.sightings import LEFT_OUT, NO_CLASS, NO_FRAME, ImageAnswers
from tailwise.arrays import Indices, Mask
from tailwise.collection.features.extraction import Chunk
from tailwise.collection.grouping.finder import BurstFinder, Found
from tailwise.data.paths.locations import parse
from tailwise.prediction.checks import NO_ANSWER
from tailwise.prediction.stream import Job, Scored


@dataclass(frozen=True)
class Units:
    """Each array has a value for each image of the input."""

    groups: Indices  # numbered from 0, in the order of their first images
    given: Mask  # its group is one that the input names
    settled: Mask  # a person's labels decide the answer of its group
    checked: Mask  # a person has seen every image of its group that has an answer
    discard: Mask
    images: ImageAnswers


def watched(
    chunks: Iterable[Chunk[Job]], finder: BurstFinder, within_groups: bool
) -> Iterator[Chunk[Job]]:
    """Show `finder` the chunks as they pass. Only `within_groups` are grouped ones searched."""
    done = 0
    for chunk in chunks:
        places = np.arange(done, done := done + len(chunk.items))
        read = np.array([not failure for failure in chunk.failures], bool)
        wanted = np.array([within_groups or not job.group for job in chunk.items], bool)
        finder.add(places[read & wanted], chunk.features[wanted[read]])
        finder.add_unreadable(places[~read & wanted])
        yield chunk


def find_units(
    scored: Iterable[Scored],
    answering: Answering,
    classes: Sequence[str],
    found: Found,
    gap: float | None,
    discarding: Discarding | None,
) -> Units:
    """With a `gap`, in minutes, the input's own groups are cameras, and visits lie within them.

    `classes` are the model's, followed by any others that people have named.
    """
    names, numbers = {"": 0}, {name: number for number, name in enumerate(classes)}
    numbers[NO_ANSWER] = LEFT_OUT
    facts = (_facts(some, answering, discarding, names, numbers) for some in scored)
    named, sure, *columns = map(np.concatenate, zip(*facts, strict=True))
    images = ImageAnswers(*columns)
    answered, checked = images.answers != NO_CLASS, images.labels != NO_CLASS
    shown = np.where(checked, images.labels, images.answers)
    subjects = (shown >= 0) & (shown != answering.model.background_number)
    bursts = found.by_place(found.bursts, len(named))
    visits = bursts if gap is None else found.by_place(found.visits(subjects, gap), len(named))
    given = (named > 0) & (gap is None)
    groups = _in_order(np.where(given, -named, visits))

    kept = beside_a_subject(subjects, bursts, groups)
    all_checked = any_in(groups, checked) & ~any_in(groups, answered & ~checked)
    settled = any_in(groups, checked & subjects) | all_checked
    return Units(groups, given, settled, all_checked, (sure | checked) & ~kept, images)


def _facts(
    some: Scored,
    answering: Answering,
    discarding: Discarding | None,
    names: dict[str, int],
    numbers: dict[str, int],
) -> tuple[Any, ...]:
    """Return each image's given group, whether it is surely background, and its ImageAnswers."""
    jobs, read = some.jobs, some.read
    named = np.array([names.setdefault(job.group, len(names)) for job in jobs])
    labels = np.array([numbers.get(job.label, NO_CLASS) for job in jobs])
    places = (parse(job.location) for job in jobs)
    frames = np.array([hash(str(at._replace(box=None))) if at.box else NO_FRAME for at in places])

    answers, confidence = np.full(len(jobs), NO_CLASS), np.zeros(len(jobs), np.float32)
    answers[read] = answering.prior.best(some.logits)
    own = confidence_of(some.logits, answering.prior)
    if answering.rule:
        own[np.logical_or(*answering.rule.refusals(own, some.familiarity))] = 0
    confidence[read] = own
    sure = np.zeros(len(jobs), bool)
    if discarding:
        sure[read] = discarding.is_sure(some.logits)
    return named, sure, answers, confidence, labels, frames


def _in_order(numbers: Indices) -> Indices:
    _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]
