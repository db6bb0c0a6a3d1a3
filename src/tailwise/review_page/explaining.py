"""What the run's saved model can say of an image: its taxon, its subject's place, and why."""

import threading
from pathlib import Path

import numpy as np

from tailwise.answers.taxa import USUAL_CONFIDENCE, Taxa
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import extract
from tailwise.errors import TailwiseError
from tailwise.model.model import Model
from tailwise.prediction.encoders import encoder_of
from tailwise.prediction.explain.explainer import Explainer
from tailwise.prediction.predictor import Predictor
from tailwise.report.explanations import view_of
from tailwise.report.thumbnails import is_small
from tailwise.review_page.messages import Json
from tailwise.review_page.run_results import NO_MODEL, model_id
from tailwise.runs.run import Run


class Explaining:
    """The model is read when it is first needed, and again once the run has been retrained."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.RLock()
        self._read: tuple[str, Model] | None = None
        self._first_stage: tuple[Model, Encoder] | None = None
        self._explainer: Explainer | None = None

    def view(self, location: str) -> Json:
        with self._lock:
            model = self._model()
            if not (explainer := self._explainer) or explainer.model is not model:
                predictor = Predictor(model, None, "cpu")
                explainer = self._explainer = Explainer(predictor, Run(self._folder).entries)
        return view_of(explainer.explain(location), explainer.encoder.resize)

    def subject(self, location: str) -> list[int] | None:
        """Return the box at which the model looks closer, if it finds a small subject there.

        Only the first stage is asked, since a thorough model's second takes seconds for an image.
        """
        with self._lock:
            if not self._first_stage or self._first_stage[0] is not self._model():
                self._first_stage = self._model(), encoder_of(self._model().network, None, "cpu")
            model, encoder = self._first_stage
        (chunk,) = extract(encoder, [(location, None)])
        if chunk.boxes is None or chunk.failures[0]:
            return None
        scores, second = model.scorer.head(chunk.features), model.scorer.second
        logits = model.calibration.balanced_logits(second.alone(scores) if second else scores)
        *box, width, height = chunk.boxes[0].astype(int).tolist()
        is_subject = logits.argmax() != model.background_number
        return box if is_subject and is_small(box, (width, height)) else None

    def taxon(self, guesses: list[Json]) -> Json | None:
        """Where the page's guesses are sure of a wider taxon, but not of one class."""
        if not (guesses and model_id(self._folder) and (taxonomy := self._model().taxonomy)):
            return None
        names = [guess["name"] for guess in guesses]
        taxa, first = Taxa(taxonomy.of_classes(names), names), np.zeros(1, np.int64)
        summed = taxa.probabilities(np.array([[guess["confidence"] for guess in guesses]]), first)
        (fields,) = taxa.fields(summed, first, USUAL_CONFIDENCE)
        return fields if fields["taxon"] not in (None, names[0]) else None

    def _model(self) -> Model:
        with self._lock:
            if not ((now := model_id(self._folder)) or self._read):
                raise TailwiseError(NO_MODEL)
            if not self._read or (now and now != self._read[0]):
                self._read = now, Run(self._folder).model()
            return self._read[1]
