"""From chunks of features to records, in bounded memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from operator import or_
from typing import IO, NamedTuple

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.records import Record, subject_fields
from tailwise.arrays import Floats, Mask
from tailwise.collection.features.extraction import Chunk
from tailwise.data.capture.index import Capture


class Job(NamedTuple):
    fields: Record  # to carry into the image's record
    location: str = ""
    group: str = ""  # as the input gives it
    capture: Capture = Capture()
    label: str = ""  # a person's answer


class Scored(NamedTuple):
    """Consecutive images. The arrays have a row for each one whose failure is empty."""

    jobs: list[Job]
    failures: list[str]
    logits: Floats  # balanced
    familiarity: Floats
    boxes: Floats | None = None  # of the subjects, as `Encoded.box`

    @property
    def read(self) -> Mask:
        return np.array([not failure for failure in self.failures], bool)


class Stream(ExitStack):
    """A classifier's pass over its input. With `keep`, it can `replay`."""

    def __init__(self, answering: Answering, keep: bool = False) -> None:
        super().__init__()
        self._answering, self._model = answering, answering.model
        self._spool: IO[bytes] | None = None
        if keep or answering.prior.pending:
            self._spool = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._chunks, self.rows = 0, 0

    def scored(self, chunks: Iterable[Chunk[Job]]) -> Iterator[Scored]:
        """An input that is kept is read to its end here, and waits in a temporary file."""
        if not self._spool:
            return map(self._score, chunks)
        width = self._model.scorer.width
        for chunk in chunks:
            read = replace(chunk, features=chunk.features[:, :width].copy())
            smaller = self._score(read) if len(self._model.classes) < width else read
            pickle.dump(smaller, self._spool)
            self._chunks, self.rows = self._chunks + 1, self.rows + len(chunk.features)
        self._answering.settle_prior(self.batches(), self.rows)
        return self.replay()

    def records(self, scored: Iterable[Scored]) -> Iterator[tuple[Job, Record]]:
        for jobs, failures, logits, familiarity, boxes in scored:
            answers, blank = self._answering.records(logits, familiarity), {}
            if boxes is not None:
                answers, blank = map(or_, answers, map(subject_fields, boxes)), subject_fields(None)
            for job, failure in zip(jobs, failures, strict=True):
                record = self._answering.failure(failure) | blank if failure else next(answers)
                yield job, record | job.fields

    def batches(self) -> Iterator[Logits]:
        return ((some.logits, some.familiarity) for some in self.replay())

    def replay(self) -> Iterator[Scored]:
        assert self._spool
        self._spool.seek(0)
        for _ in range(self._chunks):
            saved = pickle.load(self._spool)
            yield saved if isinstance(saved, Scored) else self._score(saved)

    def _score(self, chunk: Chunk[Job]) -> Scored:
        scores, familiarity = self._model.scorer(chunk.features)
        logits = self._model.calibration.balanced_logits(scores)
        return Scored(chunk.items, chunk.failures, logits, familiarity, chunk.boxes)
