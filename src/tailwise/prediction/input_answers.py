"""The answers for one input: the model's and a person's, for each image and each group."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import compress
from typing import Any

import numpy as np

from tailwise import console
from tailwise.answers.records import FIELDS, Record
from tailwise.collection.grouping.finder import BurstFinder
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import NONE
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.capture.times import time_cell
from tailwise.data.inputs import Inputs
from tailwise.data.paths.locations import clip_of
from tailwise.errors import TailwiseError
from tailwise.model.classifier import HeldOut
from tailwise.prediction.checks import CHECK_FIELDS, Checks, with_check
from tailwise.prediction.drift_watch import DriftWatch
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.predictor import Predictor
from tailwise.prediction.stream import Job, Scored, Stream
from tailwise.prediction.visits.counting import Totals, count_classes
from tailwise.prediction.visits.group_answers import Groups
from tailwise.prediction.visits.input_units import Units, find_units, watched
from tailwise.prediction.whole_frames import check_boxes, needs_a_box
from tailwise.prediction.writers.camtrap_dp import DEPLOYMENT
from tailwise.prediction.writers.timelapse import timelapse_fields


class InputAnswers(ExitStack):
    """Go through `images` once, inside a `with` block. The groups and totals are then complete."""

    def __init__(
        self,
        labels: LabelsFile | None,
        predictor: Predictor,
        listing: Inputs,
        options: PredictOptions,
        grouped: bool = False,
    ) -> None:
        """Refuses what cannot be done, before any image is decoded. `grouped` asks for groups."""
        super().__init__()
        self._predictor, self._listing, model = predictor, listing, predictor.model
        reading = listing.options
        check_boxes(model, listing.has_boxes, reading)
        self._boxes_only, self._counts = needs_a_box(model, reading), bool(options.counts)
        self.answering = predictor.answering(options, reading.encoding)
        self.discarding = self.answering.discarding
        self._for_timelapse = options.format == "timelapse"
        self.drift = DriftWatch(model, predictor.encoder.widths[-1])
        self.labels, self.checks = labels, Checks(labels.read()) if labels else None
        self.classes = [
            *dict.fromkeys(model.classes + (self.checks.classes if self.checks else []))
        ]
        self.gap, self.groups, self.totals = options.gap, None, Totals()
        chosen = reading.named_group_column or reading.group_pattern
        if self.gap is None and not chosen and DEPLOYMENT in listing.extra_columns(()):
            self.gap = 0  # the groups of a Camtrap DP package are places, and not events
        self.captures = CaptureIndex.of(self._shots(), listing.root)
        self._check_times(options)
        if (
            grouped
            or options.wants_groups
            or (options.counts and (listing.has_groups or listing.has_clips))
        ):
            by_groups = predictor.answering(options, reading.encoding, groups=True)
            found, mixed = "visit" if self.gap else "burst", self.gap is not None
            mixed |= not listing.has_groups
            self.groups = Groups(by_groups, self.classes, found, listing.has_boxes, mixed)
        self._set_columns()

    def images(
        self, advance: Callable[[int], None] = lambda _: None
    ) -> Iterator[tuple[Job, Record]]:
        scored, units = self._scored(advance)
        if self.groups is not None and units:
            self.groups.begin(units)
        done = 0
        for some in scored:
            at = slice(done, done := done + len(some.jobs))
            records = [record for _, record in self._stream.records([some])]
            if self.groups is not None:
                for record, name in zip(records, self.groups.add(some, records, at), strict=True):
                    record["group"] = name
            if self._for_timelapse:
                extras = timelapse_fields(some, self.answering)
                for record, own in zip(compress(records, some.read), extras, strict=True):
                    record |= own
            for place, (job, record) in enumerate(zip(some.jobs, records, strict=True), at.start):
                row = with_check(record, job.label, self.answering) if self.checks else record
                if self.discarding and units:
                    row["discard"] = bool(units.discard[place]) and row["status"] == "ok"
                yield job, self.totals.add(row | {"time": time_cell(job.capture.time)})
        if self.groups is not None:
            self.groups.settle_prior()

    def counts(self, held_out: HeldOut) -> dict[str, Any]:
        if (groups := self.groups) is None:
            jobs = (zip(some.jobs, some.read, strict=True) for some in self._stream.replay())
            rows = np.fromiter((not j.label for some in jobs for j, read in some if read), bool)
            batches = self._stream.batches
            return count_classes("images", self.answering, held_out, batches, rows, self.totals)
        totals = Totals()
        for record in groups.counted():
            totals.add(record)
        rows = groups.unchecked()
        return count_classes("groups", groups.answering, held_out, groups.batches, rows, totals)

    def _shots(self) -> Iterator[Shot]:
        """With a gap, the input's groups are cameras. Without one, they may be bursts."""
        listing, by_columns = self._listing, self._listing.options.group_column != NONE
        with console.progress("Reading times", len(listing)) as advance:
            for location, fields in listing.jobs(()):
                group = "" if self.gap is None else listing.group_of(location, fields)
                yield Shot(location, fields, group, by_columns)
                advance(1)

    def _check_times(self, options: PredictOptions) -> None:
        captures, needed = self.captures, options.gap is not None or options.format == "camtrap-dp"
        if needed and not captures.has_times:
            flag = "--format camtrap-dp" if options.gap is None else "--gap"
            cause = f"'{captures.unread}' cannot be read as one" if captures.unread else ""
            raise TailwiseError(
                f"{flag} needs capture times, and {cause or 'these images have none'}. Give the "
                "camera's own files, or a table with a column time whose dates start with the "
                f"year, as in 2024-05-31 18:20:05. Or leave out {flag}."
            )
        if captures.has_times and captures.unread:
            console.warn(
                f"The table has times such as '{captures.unread}', which could be read in several "
                "ways, so those images keep the time in their files. Write them as in 2024-05-31 "
                "18:20:05."
            )
        for warning in captures.warnings if needed else ():
            console.warn(warning)

    def _set_columns(self) -> None:
        more = ["time"] * self.captures.has_times + [*CHECK_FIELDS] * bool(self.checks)
        more += ["discard"] * bool(self.discarding) + self.answering.fields
        more += self._predictor.subject_fields
        # The input's column `group` keeps that name only if it holds the groups that are answered.
        its_own = self._listing.group_column == "group" and self.gap is None
        self._own = [*FIELDS, *more] + ["group"] * (self.groups is not None and not its_own)
        self.carried = self._listing.extra_columns(self._own)
        added = ["group"] * (self.groups is not None and "group" not in self.carried)
        self.columns = [*FIELDS, *self.carried, *added, *more]

    def jobs(self) -> Iterator[tuple[str, Job]]:
        grouped = self.groups is not None or self.discarding
        for image, (location, fields) in enumerate(self._listing.jobs(self._own)):
            group = self._listing.group_of(location, fields) if grouped else ""
            if grouped and self.gap is None:
                group = group or clip_of(fields["path"].strip())
            yield location, Job(fields, location, group, self.captures[image])

    def _scored(self, advance: Callable[[int], None]) -> tuple[Iterator[Scored], Units | None]:
        grouped = self.groups is not None or bool(self.discarding)
        self._stream = self.enter_context(Stream(self.answering, keep=grouped or self._counts))
        measured = self.drift.share_of(len(self.captures))
        chunks = self._predictor.chunks(self.jobs(), advance, self._boxes_only, measured)
        chunks = self.drift.watching(chunks)
        if self.checks:
            chunks = self.checks.marking(chunks)
        if not grouped:
            return self._stream.scored(chunks), None
        within_groups = self.gap is not None or bool(self.discarding)
        finder = BurstFinder(self._predictor.encoder.widths[-1], len(self.captures))
        scored = self._stream.scored(watched(chunks, finder, within_groups))
        found = finder.find(self.captures)
        units = find_units(scored, self.answering, self.classes, found, self.gap, self.discarding)
        return self._stream.replay(), units
