"""Prediction on any number of images, in bounded memory."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tailwise.data.images import Pixels, Source, UnreadableImage, load_pixels, read_ahead
from tailwise.decisions.decision import (
    MOST_SCORES,
    Record,
    blank_record,
    decide,
    thresholds_of,
)
from tailwise.decisions.priors import Prior
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.inference.priors import PriorChoice, read_prior
from tailwise.models.hardware import inference_batch_size, pick_device, uses_bf16
from tailwise.models.model import Model
from tailwise.models.model_file import load_model

Job = tuple[Source, Record]  # an image, and the fields to carry into its record
# Per image, the carried fields and why it is unreadable; then the readable images' features.
_Batch = tuple[list[tuple[Record, str]], Tensor]


def load(run: PathLike, *, device: str = "auto", precision: str = "float32") -> "Predictor":
    """Open a run folder or its model file. Needs no network and no cache.

    float32 gives the same answers, to rounding, on every machine;
    `precision="auto"` is faster on some.
    """
    place = pick_device(device)
    return Predictor(load_model(run), place, uses_bf16(precision, place))


class Predictor:
    """A trained model. Get one from `tailwise.load`."""

    def __init__(self, model: Model, device: torch.device, bf16: bool) -> None:
        self._model, self._bf16 = model, bf16
        self._batch_size = inference_batch_size(model.backbone.spec.image_size, device)
        model.backbone.to(device)

    @property
    def classes(self) -> list[str]:
        return list(self._model.classes)

    def predict(
        self,
        paths_or_images: Source | Iterable[Source],
        *,
        prior: PriorChoice = "balanced",
        only: Sequence[str] | None = None,
        abstain: bool = False,
    ) -> list[Record]:
        """One record per file or PIL image, with the fields of predictions.csv.

        Args:
            paths_or_images: an unreadable one gets the status `error`, and stops nothing.
            prior: `balanced`, `train`, `estimate`, a table's path, or class names to frequencies.
            only: the classes that may be predicted.
            abstain: give no answer for an image that is doubtful or unlike every class.
        """
        single = isinstance(paths_or_images, str | os.PathLike | Image.Image)
        sources: Any = [paths_or_images] if single else paths_or_images
        jobs = ((source, {"path": _name(source)}) for source in sources)
        return list(Stream(self, read_prior(self._model, prior, only), abstain).run(jobs))

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture, for a linear model on pixels; otherwise empty."""
        return self._model.templates()


class Stream:
    """One pass of a predictor over its input, with running totals per class."""

    def __init__(self, predictor: Predictor, prior: Prior, abstain: bool) -> None:
        self._predictor, self._model = predictor, predictor._model
        self._prior, self._abstain = prior, abstain
        if abstain:
            thresholds_of(self._model)
        self.expected, self.nearest, self.refused = np.zeros((3, len(self._model.classes)))

    def run(
        self, jobs: Iterable[Job], advance: Callable[[int], None] = lambda _: None
    ) -> Iterator[Record]:
        batches = self._batches(jobs, advance)
        for carried, features in (
            self._after_estimating(batches) if self._prior.pending else batches
        ):
            found, log_posterior = decide(self._model, self._prior, *self._model.scorer(features))
            self.expected += log_posterior.exp().sum(0).numpy()
            np.add.at(self.nearest, found.best[:, 0], 1)
            if self._abstain:
                np.add.at(
                    self.refused, found.best[:, 0], np.logical_or(*found.refusals(self._model))
                )
            answers = found.records(self._model, self._abstain)
            for fields, failure in carried:
                yield (blank_record("error", failure) if failure else next(answers)) | fields

    def _batches(self, jobs: Iterable[Job], advance: Callable[[int], None]) -> Iterator[_Batch]:
        size = self._predictor._batch_size
        decoded = read_ahead(self._decode, jobs, 2 * size)
        while batch := list(islice(decoded, size)):
            pixels = [image for image, _, _ in batch if image is not None]
            features = torch.zeros(0, self._model.scorer.head.spec.features)
            if pixels:
                features = self._model.backbone.embed(pixels, self._predictor._bf16)
            advance(len(batch))
            yield [(fields, failure) for _, fields, failure in batch], features

    def _decode(self, job: Job) -> tuple[Pixels | None, Record, str]:
        spec = self._model.backbone.spec
        try:
            return load_pixels(job[0], spec.image_size, spec.resize), job[1], ""
        except UnreadableImage as error:
            return None, job[1], error.reason

    def _after_estimating(self, batches: Iterator[_Batch]) -> Iterator[_Batch]:
        """The mix depends on all of the input, so the batches wait in a temporary file."""
        model = self._model
        with tempfile.TemporaryFile() as spool:
            sizes = []
            for carried, features in batches:
                pickle.dump((carried, features.numpy()), spool)
                sizes.append(len(features))

            def replay() -> Iterator[_Batch]:
                spool.seek(0)
                for _ in sizes:
                    carried, features = pickle.load(spool)
                    yield carried, torch.from_numpy(features)

            if sum(sizes):
                # A quarter of the usual sample: EM makes copies, and memory should stay flat.
                every = 1 + 4 * sum(sizes) * len(model.classes) // MOST_SCORES
                starts = -np.cumsum([0, *sizes[:-1]]) % every
                each = zip(starts, replay(), strict=True)
                scores = torch.cat([model.scorer(rows[i::every])[0] for i, (_, rows) in each])
                self._prior = self._prior.estimated_from(model, scores)
            yield from replay()


def _name(source: object) -> str | None:
    if isinstance(source, Image.Image):
        return None
    if not isinstance(source, str | os.PathLike):
        raise TailwiseError(f"predict takes paths and PIL images, not {type(source).__name__}.")
    return str(os.fspath(source))
