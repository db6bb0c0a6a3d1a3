"""One answer for each group of an input, gathered as its images go by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.group_scores import GroupSums
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.records import FIELDS, Record
from tailwise.answers.sightings import NO_CLASS, find_sightings
from tailwise.arrays import Mask
from tailwise.data.capture.times import seconds_of, time_cell
from tailwise.prediction.checks import CHECK_FIELDS, NO_ANSWER, with_check
from tailwise.prediction.stream import Job, Scored
from tailwise.prediction.visits.input_units import Units


@dataclass(slots=True)
class _Group:
    name: str
    path: str  # of its first image
    camera: str  # likewise
    images: int = 0
    start: datetime | None = None
    end: datetime | None = None


class Groups:
    """The groups come in the order of their first images. Call `begin`, then `add` each image."""

    def __init__(
        self, answering: Answering, classes: Sequence[str], found: str, boxes: bool, mixed: bool
    ) -> None:
        """`found` is the word for a group with no given name.

        A `mixed` group, such as a visit, may hold several subjects. In others, such as tracks, all
        the images vote on one answer, and a second subject counts only on a person's word.
        """
        self.answering, self._classes, self._found, self._mixed = answering, classes, found, mixed
        about = ["group", "camera", "images", "start", "end"]
        found_too = ["also", *(["individuals"] if boxes else [])]
        self.columns = [*about, *FIELDS, *found_too, *CHECK_FIELDS, *answering.fields]
        self._sums = GroupSums(len(answering.model.classes), answering.model.background_number)
        self._groups: list[_Group] = []

    def __len__(self) -> int:
        return len(self._groups)

    def begin(self, units: Units) -> None:
        """Give each group a row of sums, followed by one for each second subject of the model's."""
        seen, places = find_sightings(
            units.groups, units.images, self.answering.model.background_number
        )
        self._units, self._seen = units, seen
        apart = seen.clear & ~seen.main & ~seen.checked & self._mixed
        settled = np.bincount(units.groups, units.settled) > 0
        self._checked = np.bincount(units.groups, units.checked) > 0
        self._labelled = np.bincount(units.groups, units.images.labels >= 0) > 0
        rows = np.append(np.where(apart, len(settled) + apart.cumsum() - 1, -1), -1)[places]
        self._rows = np.where(rows < 0, units.groups, rows)
        self._settled = np.append(settled, np.zeros(apart.sum(), bool))

    def add(self, some: Scored, records: list[Record], at: slice) -> Iterator[str]:
        """Take in the images that lie `at` these places, and yield the name of each one's group."""
        units = self._units
        # The model answers for a group by the images that nobody has decided about.
        voting = some.read & (units.settled[at] | (units.images.labels[at] == NO_CLASS))
        scores = some.logits[voting[some.read]], some.familiarity[voting[some.read]]
        self._sums.add(self._rows[at][voting], *scores, units.images.answers[at][voting])
        for place, (job, record) in enumerate(zip(some.jobs, records, strict=True), at.start):
            if (number := int(units.groups[place])) == len(self._groups):
                name = job.group if units.given[place] else f"{self._found}-{number + 1}"
                self._groups.append(_Group(name, job.fields["path"], job.capture.camera))
            _note(self._groups[number], job, record)
            yield self._groups[number].name

    def unchecked(self) -> Mask:
        """Of the rows of `batches`, those that only the model answers."""
        scored = self._sums.sizes() > 0
        return ~self._settled[: len(scored)][scored]

    def batches(self) -> Iterator[Logits]:
        return self._sums.batches(self.answering.model.likeness, self.answering.prior.log)

    def settle_prior(self) -> None:
        self.answering.settle_prior(self.batches(), len(self.unchecked()))

    def records(self) -> Iterator[Record]:
        """Yield each group's row, which is `checked` only if a person has seen all of the group.

        Its `sightings` are a record for its answer, and a short one for each subject in `also`.
        Each of those is `checked` if a person named it.
        """
        answers = (record for batch in self.batches() for record in self.answering.records(*batch))
        sizes = iter(self._sums.sizes().tolist())
        for number, group in enumerate(self._groups):
            scored = next(sizes, 0)
            record = next(answers) if scored else self.answering.failure("no image was answered")
            yield self._with_subjects(record, number) | {
                "group": group.name,
                "camera": group.camera,
                "images": group.images,
                "start": time_cell(group.start),
                "end": time_cell(group.end),
                "path": group.path,
            }

    def counted(self) -> Iterator[Record]:
        """Yield a record for each time that a group counts, which is once for each subject."""
        for record in self.records():
            main, *others = record["sightings"]
            yield main
            yield from (other for other in others if self._mixed or other["checked"])

    def _with_subjects(self, record: Record, group: int) -> Record:
        seen, background = self._seen, self.answering.model.background
        places = {self._classes[seen.classes[at]]: at for at in seen.of_group(group)}
        named = (name for name, at in places.items() if seen.main[at] and seen.checked[at])
        no_subject = (background or "") if self._labelled[group] else NO_ANSWER
        label = next(named, no_subject) if self._settled[group] else ""
        record = with_check(record, label, self.answering)
        individuals = {name: int(seen.individuals[at]) or None for name, at in places.items()}
        others = [
            {"status": "ok", "predicted": name, "checked": bool(seen.checked[at])}
            | {"individuals": individuals[name]}
            for name, at in sorted(places.items())
            if seen.clear[at] and name != record["predicted"]
        ]
        is_empty = background and record["predicted"] == background
        record["individuals"] = 0 if is_empty else individuals.get(record["predicted"])
        return record | {
            "checked": bool(self._checked[group]),
            "also": [other["predicted"] for other in others] or None,
            "sightings": [record, *others],
        }


def _note(group: _Group, job: Job, record: Record) -> None:
    group.images += record["status"] != "error"
    if time := job.capture.time:
        group.start = min(group.start or time, time, key=seconds_of)
        group.end = max(group.end or time, time, key=seconds_of)
