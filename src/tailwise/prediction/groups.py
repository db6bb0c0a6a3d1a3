"""One answer for each group of an input, gathered as its images go by."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import mode

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.groups import GroupSums
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.records import FIELDS, Record
from tailwise.arrays import Mask
from tailwise.data.capture.times import seconds_of, time_cell
from tailwise.prediction.checks import CHECK_FIELDS, with_check
from tailwise.prediction.stream import Job, Scored
from tailwise.prediction.units import Units

# A second class is named if two images show it confidently, or if one leaves no doubt.
_CONFIDENT, _CERTAIN, _SIGHTINGS = 0.8, 0.99, 2


@dataclass(slots=True)
class _Group:
    name: str
    path: str  # of its first image
    camera: str
    images: int = 0
    start: datetime | None = None
    end: datetime | None = None
    labels: tuple[str, ...] = ()  # that people gave its images
    shown: tuple[str, ...] = ()  # the model's sightings, in images that nobody checked
    overruled: tuple[str, ...] = ()


class Groups:
    """In the order of their first images. `found` is the word for one that has no given name."""

    def __init__(self, answering: Answering, found: str) -> None:
        self.answering, self._found, model = answering, found, answering.model
        about = ["group", "camera", "images", "start", "end"]
        self.columns = [*about, *FIELDS, "also", *CHECK_FIELDS, *answering.fields]
        self._sums = GroupSums(len(model.classes), model.background_number)
        self._groups: list[_Group] = []
        self._settled: list[bool] = []

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, some: Scored, records: list[Record], units: Units) -> Iterator[str]:
        """`units` are those of these images. Yields the name of each one's group."""
        # The model answers for a group by the images that nobody has found to be background.
        voting = some.read & (units.settled | np.array([not job.label for job in some.jobs]))
        rows = voting[some.read]
        self._sums.add(units.groups[voting], some.logits[rows], some.familiarity[rows])
        for place, (job, record) in enumerate(zip(some.jobs, records, strict=True)):
            if (number := int(units.groups[place])) == len(self._groups):
                name = job.group if units.given[place] else f"{self._found}-{number + 1}"
                self._groups.append(_Group(name, job.fields["path"], job.capture.camera))
                self._settled.append(bool(units.settled[place]))
            _note(self._groups[number], job, record)
            yield self._groups[number].name

    def unchecked(self) -> Mask:
        """Of the rows of `batches`, those that only the model answers."""
        scored = self._sums.sizes() > 0
        return ~np.array(self._settled[: len(scored)], bool)[scored]

    def batches(self) -> Iterator[Logits]:
        return self._sums.batches(self.answering.model.likeness)

    def settle_prior(self) -> None:
        self.answering.settle_prior(self.batches(), len(self.unchecked()))

    def records(self) -> Iterator[Record]:
        answers = (record for batch in self.batches() for record in self.answering.records(*batch))
        sizes, background = iter(self._sums.sizes().tolist()), self.answering.model.background
        for group, settled in zip(self._groups, self._settled, strict=True):
            scored = next(sizes, 0)
            record = next(answers) if scored else self.answering.failure("no image was answered")
            subjects = [label for label in group.labels if label != background]
            label = mode(subjects or group.labels) if settled else ""
            record = with_check(record, label, self.answering)
            seen = {name for name in group.shown if group.shown.count(name) >= _SIGHTINGS}
            standing = seen - set(group.overruled)
            also = sorted({*subjects, *standing} - {background, record["predicted"]})
            yield record | {
                "group": group.name,
                "camera": group.camera,
                "images": group.images,
                "start": time_cell(group.start),
                "end": time_cell(group.end),
                "path": group.path,
                "also": also or None,
                "also_checked": [name for name in also if name in subjects],
            }


def _note(group: _Group, job: Job, record: Record) -> None:
    """`record` is the model's own."""
    group.images += record["status"] != "error"
    if time := job.capture.time:
        group.start = min(group.start or time, time, key=seconds_of)
        group.end = max(group.end or time, time, key=seconds_of)
    answer = record["predicted"]
    if job.label:
        group.labels += (job.label,)
        if answer not in (job.label, *group.overruled):
            group.overruled += (answer,)
    elif answer and record["confidence"] >= _CONFIDENT and group.shown.count(answer) < _SIGHTINGS:
        group.shown += (answer,) * (_SIGHTINGS if record["confidence"] >= _CERTAIN else 1)
