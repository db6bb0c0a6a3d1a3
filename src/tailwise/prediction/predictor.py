"""Prediction on any number of images, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack, cast

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.answers.answering import Answering
from tailwise.answers.drift import Drift
from tailwise.answers.records import FIELDS, SUBJECT_FIELDS, Prediction, Record
from tailwise.calling import takes
from tailwise.collection.features.extraction import Chunk, extract
from tailwise.collection.features.store import Features
from tailwise.config import DataOptions, data_options, taken_by
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.capture.times import time_cell
from tailwise.data.images import Source, UnreadableImage
from tailwise.data.pixel_arrays import ASSUMED, holds_pixels
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.keywords import AnswerKeywords, DataKeywords, LoadKeywords, RuleKeywords
from tailwise.model.model import Model
from tailwise.prediction.drift_watch import RECENT, DriftWatch
from tailwise.prediction.encoders import model_encoder
from tailwise.prediction.held_out_answers import HeldOutAnswers
from tailwise.prediction.jobs import Images, jobs_of
from tailwise.prediction.options import AnswerOptions, RuleOptions
from tailwise.prediction.rule import Rule, mark_discards
from tailwise.prediction.stream import Job, Stream
from tailwise.prediction.whole_frames import checked_for_boxes, needs_a_box, only_boxes
from tailwise.rows import Rows
from tailwise.runs.held_out_probabilities import check_unchanged, model_stamp
from tailwise.runs.run import Run


@takes(AnswerOptions)
def load(
    run: PathLike,
    *,
    device: str = "auto",
    precision: str | None = None,
    **options: Unpack[LoadKeywords],
) -> "Predictor":
    """Open a run folder or its model file. Needs no network and no cache.

    By default, features are computed as they were for the model's report: in int8 or in float32.
    The other keywords set how the model answers, wherever a call does not say otherwise.
    """
    opened = Run(run)
    return Predictor(
        opened.model(), precision, device, taken_by(AnswerOptions, {**options}), opened
    )


class Predictor:
    """A trained model, which threads may share. Get one from `tailwise.load`.

    Its methods take files, clips, folders, a table's path, a pandas or polars frame, PIL images,
    NumPy arrays and tensors. An array is one image or a batch, with its channels first or last. It
    is read as RGB, with whole numbers from 0 to 255 or floats from 0 to 1. OpenCV's frames are
    BGR, so give `frame[..., ::-1]`.
    """

    def __init__(
        self,
        model: Model,
        precision: str | None,
        device: str,
        options: AnswerOptions | None = None,
        run: Run | None = None,
    ) -> None:
        self.model, self._options = model, options or AnswerOptions()
        self._usual = self.answering(self._options)
        self.encoder = model_encoder(model, precision, device)
        self.model = model = model.read_in(self.encoder.precision)
        self._run, self._stamp = run, model_stamp(run) if run else None
        self._recent, self._has_seen_arrays = DriftWatch(model, self.encoder.widths[-1]), False

    def __repr__(self) -> str:
        return f"<tailwise model of {console.some_of(self.model.classes)}>"

    @property
    def classes(self) -> list[str]:
        return list(self.model.classes)

    @property
    def subject_fields(self) -> tuple[str, ...]:
        """The fields of the subject's box, if the model looks closer."""
        return SUBJECT_FIELDS if self.encoder.finds_subject else ()

    @takes(AnswerOptions, DataOptions)
    def predict(
        self, paths_or_images: Images, **options: Unpack[AnswerKeywords]
    ) -> Rows[Prediction]:
        """Return one record for each image, with the fields of predictions.csv.

        An unreadable file gets the status `error`, and stops nothing. `prior` and `costs` may also
        map class names to numbers.
        """
        answering, reading = self._asked(options)
        added = [*answering.fields, *self.subject_fields, *["discard"] * bool(answering.discarding)]
        chunks, scenes = self._chunks(paths_or_images, reading, added), list[Features]()
        if answering.discarding:
            chunks = self._keeping_scenes(chunks, scenes)
        rows, sure = list[tuple[Job, Record]](), list[bool]()
        with Stream(answering) as stream:
            for some in stream.scored(chunks):
                rows += stream.records([some])
                if answering.discarding:
                    sure += answering.discarding.is_sure(some.logits).tolist()
        captures = CaptureIndex.of(Shot(job.location, job.fields) for job, _ in rows)
        for image, (_, record) in enumerate(rows if captures.has_times else ()):
            record.setdefault("time", time_cell(captures[image].time))
        if answering.discarding and rows:
            mark_discards(rows, sure, np.concatenate(scenes), captures, self.model.background)
        return Rows(cast(Prediction, record) for _, record in rows)

    @takes(AnswerOptions, DataOptions)
    def predict_proba(self, paths_or_images: Images, **options: Unpack[AnswerKeywords]) -> Features:
        """Return the probability of each of `classes`, with a row for each record of `predict`.

        Of the rule, only `prior` and `only` change them. The row of an unreadable image is NaN.
        With no `prior`, they are true for the training mix, and `predict` may choose a rarer class.
        """
        answering, reading = self._asked(options)
        blocks = [np.empty((0, len(self.model.classes)), np.float32)]
        with Stream(answering) as stream:
            for some in stream.scored(self._chunks(paths_or_images, reading)):
                blocks.append(np.full((len(some.jobs), blocks[0].shape[1]), np.nan, np.float32))
                read = [not failure for failure in some.failures]
                blocks[-1][read] = np.exp(answering.prior.log_posterior(some.logits))
        probabilities = np.concatenate(blocks)
        if failed := int(np.isnan(probabilities[:, 0]).sum()):
            console.warn(f"{console.counted(failed, 'row')} of NaN: `predict` gives the reasons.")
        return probabilities

    @takes(DataOptions)
    def embed(self, paths_or_images: Images, **options: Unpack[DataKeywords]) -> Features:
        """The features that this model's classifier reads, one row for each image.

        Raises:
            TailwiseError: if an image cannot be read.
        """
        width = self.model.scorer.head.spec.features
        rows = [np.empty((0, width), np.float32)]
        for chunk in self.chunks(jobs_of(paths_or_images, data_options(options), [*FIELDS])):
            for job, failure in zip(chunk.items, chunk.failures, strict=True):
                if failure:
                    raise UnreadableImage(job.fields["path"] or "an image", failure)
            rows.append(chunk.features[:, :width])
        return np.concatenate(rows)

    @takes()
    def drift(self, last: int = RECENT) -> Drift:
        """Say whether the `last` images that it answered, up to 1,024, are unlike the held-out.

        `predict` and `predict_proba` also warn by themselves when drift begins.
        """
        if not (isinstance(last, Integral) and last > 0):
            raise TailwiseError(f"last must be a whole number of 1 or more, not {last!r}.")
        return self._recent.judge(last)

    @takes(RuleOptions)
    def held_out(self, **options: Unpack[RuleKeywords]) -> HeldOutAnswers:
        """Return every class's probability for each held-out image. It needs the run's folder."""
        assert self._run
        check_unchanged(self._run, self._stamp)
        rule = Rule.of(self.model, replace(self._options, **options))
        return HeldOutAnswers.of(self._run, self.model, rule)

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture, for a linear model on pixels; otherwise empty."""
        return self.model.templates()

    def answering(
        self, options: AnswerOptions, encoding: str = "", groups: bool = False
    ) -> Answering:
        if groups:  # only images are discarded
            options = replace(options, max_missed=None)
        prior, discarding = Rule.of(self.model, options, encoding)
        rules = options.abstain, options.min_confidence, options.coverage
        return Answering(self.model, prior, *rules, groups=groups, discarding=discarding)

    def chunks(
        self,
        jobs: Iterable[tuple[Source, Job]],
        advance: Callable[[int], None] = lambda _: None,
        boxes_only: bool = False,
        measured: float = 0.0,
    ) -> Iterator[Chunk[Job]]:
        chunks = extract(self.encoder, jobs, advance, measured=measured)
        return map(only_boxes, chunks) if boxes_only else chunks

    def _asked(self, keywords: Mapping[str, Any]) -> tuple[Answering, DataOptions]:
        own = {name: value for name, value in keywords.items() if hasattr(self._options, name)}
        reading = data_options({name: keywords[name] for name in keywords.keys() - own.keys()})
        if not own:  # a copy, since an estimated prior belongs to one input
            return copy(self._usual), reading
        return self.answering(replace(self._options, **own), reading.encoding), reading

    def _chunks(
        self, given: Any, reading: DataOptions, added: Sequence[str] = ()
    ) -> Iterator[Chunk[Job]]:
        first = given[0] if isinstance(given, list | tuple) and given else given
        if holds_pixels(first) and not self._has_seen_arrays:
            self._has_seen_arrays = True
            console.note(ASSUMED)
        jobs = checked_for_boxes(self.model, jobs_of(given, reading, [*FIELDS, *added]), reading)
        boxes_only, measured = needs_a_box(self.model, reading), self._recent.share_of(1)
        yield from self._recent.watching(
            self.chunks(jobs, boxes_only=boxes_only, measured=measured)
        )
        self._recent.warn_if_due()

    def _keeping_scenes(
        self, chunks: Iterable[Chunk[Job]], scenes: list[Features]
    ) -> Iterator[Chunk[Job]]:
        for chunk in chunks:
            scenes.append(chunk.features[:, -self.encoder.widths[-1] :].copy())
            yield chunk
