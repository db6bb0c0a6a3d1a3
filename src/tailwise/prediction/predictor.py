"""Prediction on any number of images, in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.answers.answering import Answering
from tailwise.answers.records import FIELDS, SUBJECT_FIELDS, Record
from tailwise.collection.features.extraction import Chunk, extract
from tailwise.collection.features.store import Features
from tailwise.config import DataOptions, data_options, taken_by
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.capture.times import time_cell
from tailwise.data.decoders import video
from tailwise.data.formats.by_suffix import SUFFIXES as TABLE_SUFFIXES
from tailwise.data.images import Source, UnreadableImage
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Frame, is_frame
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.model.model import Model
from tailwise.prediction.encoders import model_encoder
from tailwise.prediction.given_priors import read_prior
from tailwise.prediction.options import AnswerOptions
from tailwise.prediction.stream import Job, Stream
from tailwise.prediction.whole_frames import checked_for_boxes, needs_a_box, only_boxes
from tailwise.runs.run import Run

Images = Source | Iterable[Source] | Frame


def load(run: PathLike, *, device: str = "auto", precision: str | None = None) -> "Predictor":
    """Open a run folder or its model file. Needs no network and no cache.

    By default, features are computed as they were for the model's report: in int8 or in float32.
    """
    return Predictor(Run(run).model(), precision, device)


class Predictor:
    """A trained model. Get one from `tailwise.load`.

    Its methods take files, clips, PIL images, folders, a table's path, or a pandas or polars frame.
    Further keywords are the reading options, such as `path_column` and `root`.
    """

    def __init__(self, model: Model, precision: str | None, device: str) -> None:
        self.model, self.encoder = model, model_encoder(model, precision, device)

    @property
    def classes(self) -> list[str]:
        return list(self.model.classes)

    @property
    def subject_fields(self) -> tuple[str, ...]:
        """The fields of the subject's box, if the model looks closer."""
        return SUBJECT_FIELDS if self.encoder.finds_subject else ()

    def predict(self, paths_or_images: Images, **options: Any) -> list[Record]:
        """One record for each image, with the fields of predictions.csv.

        Args:
            paths_or_images: an unreadable one gets the status `error`, and stops nothing.
            prior: `balanced`, `train`, `estimate`, a table's path, or class names to frequencies.
                Without it, every class has the same chance, and confidence is for the training mix.
            only: the classes that may be predicted.
            abstain: give no answer for an image that is doubtful or unlike every class.
            min_confidence: give no answer below this confidence.
            coverage: add `candidates`, a list that holds the true class this often.
        """
        answering = self.answering(taken_by(AnswerOptions, options))
        chunks = self._chunks(paths_or_images, options, [*answering.fields, *self.subject_fields])
        with Stream(answering) as stream:
            rows = [*stream.records(stream.scored(chunks))]
        captures = CaptureIndex.of(Shot(job.location, job.fields) for job, _ in rows)
        for image, (_, record) in enumerate(rows if captures.has_times else ()):
            record.setdefault("time", time_cell(captures[image].time))
        return [record for _, record in rows]

    def predict_proba(self, paths_or_images: Images, **options: Any) -> Features:
        """The probability of each of `classes`, with a row for each record of `predict`.

        It takes `prior` and `only` too. The row of an unreadable image is NaN. With no `prior`,
        these are true for the training mix, and `predict` may choose a less likely, rarer class.
        """
        answering = self.answering(taken_by(AnswerOptions, options))
        blocks = [np.empty((0, len(self.model.classes)), np.float32)]
        with Stream(answering) as stream:
            for some in stream.scored(self._chunks(paths_or_images, options)):
                blocks.append(np.full((len(some.jobs), blocks[0].shape[1]), np.nan, np.float32))
                read = [not failure for failure in some.failures]
                blocks[-1][read] = np.exp(answering.prior.log_posterior(some.logits))
        probabilities = np.concatenate(blocks)
        if failed := int(np.isnan(probabilities[:, 0]).sum()):
            console.warn(f"{console.counted(failed, 'row')} of NaN: `predict` gives the reasons.")
        return probabilities

    def embed(self, paths_or_images: Images, **options: Any) -> Features:
        """The features that this model's classifier reads, one row for each image.

        Raises:
            TailwiseError: if an image cannot be read.
        """
        width = self.model.scorer.head.spec.features
        rows = [np.empty((0, width), np.float32)]
        for chunk in self.chunks(_jobs(paths_or_images, data_options(options), [*FIELDS])):
            for job, failure in zip(chunk.items, chunk.failures, strict=True):
                if failure:
                    raise UnreadableImage(job.fields["path"] or "an image", failure)
            rows.append(chunk.features[:, :width])
        return np.concatenate(rows)

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture, for a linear model on pixels; otherwise empty."""
        return self.model.templates()

    def answering(
        self, options: AnswerOptions, encoding: str = "", groups: bool = False
    ) -> Answering:
        prior = read_prior(self.model, options.prior, options.only, encoding)
        rules = options.abstain, options.min_confidence, options.coverage
        return Answering(self.model, prior, *rules, groups=groups)

    def chunks(
        self,
        jobs: Iterable[tuple[Source, Job]],
        advance: Callable[[int], None] = lambda _: None,
        boxes_only: bool = False,
    ) -> Iterator[Chunk[Job]]:
        chunks = extract(self.encoder, jobs, advance)
        return map(only_boxes, chunks) if boxes_only else chunks

    def _chunks(
        self, given: Any, options: dict[str, Any], added: Sequence[str] = ()
    ) -> Iterator[Chunk[Job]]:
        reading = data_options(options)
        jobs = checked_for_boxes(self.model, _jobs(given, reading, [*FIELDS, *added]), reading)
        return self.chunks(jobs, boxes_only=needs_a_box(self.model, reading))


def _jobs(given: Any, reading: DataOptions, taken: list[str]) -> Iterator[tuple[Source, Job]]:
    alone = is_frame(given) or isinstance(given, str | os.PathLike | Image.Image)
    for source in [given] if alone else given:
        if isinstance(source, Image.Image):
            yield source, Job({"path": None})
        elif not (is_frame(source) or isinstance(source, str | os.PathLike)):
            raise TailwiseError(
                f"predict takes paths, PIL images and data frames, not {type(source).__name__}."
            )
        elif is_frame(source) or _lists_images(source) or reading.boxes.lower() not in ("", "none"):
            listing = Inputs(source, reading)
            yield from ((place, Job(fields, place)) for place, fields in listing.jobs(taken))
        else:
            yield source, Job({"path": os.fsdecode(source)}, os.fsdecode(source))


def _lists_images(path: PathLike) -> bool:
    holds_several = os.fspath(path).lower().endswith((*TABLE_SUFFIXES, *video.SUFFIXES))
    return os.path.isdir(path) or (holds_several and os.path.isfile(path))
