"""A model that learnt from boxes has never seen its subjects in a whole frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tailwise.answers.records import NO_BOX
from tailwise.collection.features.extraction import Chunk
from tailwise.config import DataOptions
from tailwise.data.images import Source
from tailwise.data.manifest import Entry
from tailwise.data.paths.locations import parse
from tailwise.errors import TailwiseError
from tailwise.model.classifier import Classifier
from tailwise.prediction.stream import Job

_NO_BOXES = (
    "This model was trained on boxes cut out of images, and these images have no boxes, so most "
    "answers would be wrong. Add --boxes with MegaDetector's results for them, or give a table of "
    "their boxes. If the images are already cut out, add --boxes none."
)


def check_boxes(model: Classifier, has_boxes: bool, options: DataOptions) -> None:
    """Refuse an input with no box at all, unless `--boxes` shows that the user has chosen."""
    if model.boxes != "none" and not has_boxes and not options.boxes:
        raise TailwiseError(_NO_BOXES)


def checked_for_boxes(
    model: Classifier, jobs: Iterable[tuple[Source, Job]], options: DataOptions
) -> Iterator[tuple[Source, Job]]:
    """`check_boxes` for an input that can be read only once, and so is judged at its end."""
    suits = None
    for source, job in jobs:
        suits = suits or bool(parse(job.location).box)
        yield source, job
    check_boxes(model, suits is not False, options)


def needs_a_box(model: Classifier, options: DataOptions) -> bool:
    """Whether an image without one gets no answer. If a class was learnt from such, it gets one."""
    return model.boxes == "all" and options.boxes.lower() != "none"


def leave_out_whole_frames(
    model: Classifier, entries: Sequence[Entry], options: DataOptions
) -> None:
    """Of labelled images, those that `predict` would not answer."""
    whole = [entry for entry in entries if not parse(entry.path).box]
    check_boxes(model, len(whole) < len(entries), options)
    if needs_a_box(model, options):
        if len(whole) == len(entries):
            raise TailwiseError(_NO_BOXES)
        for entry in whole:
            entry.reason = NO_BOX


def only_boxes(chunk: Chunk[Job]) -> Chunk[Job]:
    boxed = np.array([bool(parse(job.location).box) for job in chunk.items])
    read = np.array([not failure for failure in chunk.failures])
    failures = [
        failure or ("" if kept else NO_BOX)
        for failure, kept in zip(chunk.failures, boxed, strict=True)
    ]
    rows = boxed[read]
    subjects, looks = (None if x is None else x[rows] for x in (chunk.boxes, chunk.appearance))
    kept = chunk.features[rows]
    return replace(chunk, failures=failures, features=kept, boxes=subjects, appearance=looks)
