"""What the run's saved model can say of an image: its taxon, and why it answers as it does."""

import threading
from pathlib import Path

import numpy as np

from tailwise.answers.taxa import USUAL_CONFIDENCE, Taxa
from tailwise.errors import TailwiseError
from tailwise.model.model import Model
from tailwise.prediction.explain.explainer import Explainer
from tailwise.prediction.predictor import Predictor
from tailwise.report.explanations import view_of
from tailwise.review_page.messages import Json
from tailwise.review_page.results import NO_MODEL, model_id
from tailwise.runs.run import Run


class Explaining:
    """The model is read when it is first needed, and again once the run has been retrained."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.RLock()
        self._read: tuple[str, Model] | None = None
        self._explainer: Explainer | None = None

    def view(self, location: str) -> Json:
        with self._lock:
            model = self._model()
            if not (explainer := self._explainer) or explainer.model is not model:
                predictor = Predictor(model, None, "cpu")
                explainer = self._explainer = Explainer(predictor, Run(self._folder).entries)
        return view_of(explainer.explain(location), explainer.encoder.resize)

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
