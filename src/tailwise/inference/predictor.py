"""Prediction on any number of images, in bounded memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from tailwise.data.images import Source, UnreadableImage
from tailwise.decisions.decision import Record
from tailwise.errors import TailwiseError
from tailwise.features.encoder import Encoder
from tailwise.features.extraction import Chunk, extract
from tailwise.features.store import Features
from tailwise.files import PathLike
from tailwise.inference.priors import PriorChoice, read_prior
from tailwise.inference.stream import Stream
from tailwise.models.hardware import pick_device
from tailwise.models.model import Model
from tailwise.models.model_file import load_model


def load(run: PathLike, *, device: str = "auto", precision: str | None = None) -> "Predictor":
    """Open a run folder or its model file. Needs no network and no cache.

    By default, features are computed as they were for the model's report: in int8 or in float32.
    """
    place, model = pick_device(device), load_model(run)
    return Predictor(model, Encoder.of(model, precision, place))


class Predictor:
    """A trained model. Get one from `tailwise.load`."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder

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
        stream = Stream(self._model, read_prior(self._model, prior, only), abstain)
        return list(stream.run(self._chunks(paths_or_images)))

    def embed(self, paths_or_images: Source | Iterable[Source]) -> Features:
        """The features that this model's classifier reads, one row for each file or PIL image.

        Raises:
            TailwiseError: if an image cannot be read.
        """
        width = self._model.scorer.head.spec.features
        rows = [np.empty((0, width), np.float32)]
        for chunk in self._chunks(paths_or_images):
            for fields, failure in zip(chunk.items, chunk.failures, strict=True):
                if failure:
                    raise UnreadableImage(fields["path"] or "an image", failure)
            rows.append(chunk.features[:, :width].numpy())
        return np.concatenate(rows)

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture, for a linear model on pixels; otherwise empty."""
        return self._model.templates()

    def _chunks(self, given: Source | Iterable[Source]) -> Iterator[Chunk[Record]]:
        sources: Any = [given] if isinstance(given, str | os.PathLike | Image.Image) else given
        return extract(self._encoder, ((source, {"path": _name(source)}) for source in sources))


def _name(source: object) -> str | None:
    if isinstance(source, Image.Image):
        return None
    if not isinstance(source, str | os.PathLike):
        raise TailwiseError(f"predict takes paths and PIL images, not {type(source).__name__}.")
    return str(os.fspath(source))
