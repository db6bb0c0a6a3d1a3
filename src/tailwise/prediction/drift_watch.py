"""A bounded sample of the images that a model sees, from which drift is judged."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from tailwise import console
from tailwise.answers.drift import Drift, judge, not_judged
from tailwise.arrays import Floats
from tailwise.collection.features.appearances import appearances
from tailwise.collection.features.extraction import Chunk
from tailwise.collection.features.store import Features
from tailwise.collection.grouping.finder import bursts_among
from tailwise.collection.image_set import ImageSet
from tailwise.model.baseline import monitored
from tailwise.model.classifier import Classifier

_T = TypeVar("_T")

SAMPLED = 512  # of a whole input
RECENT = 200  # of a loaded model's images
_KEPT, _FEWEST = 2 * SAMPLED, 10


class DriftWatch:
    """Keeps the latest images whose appearance was measured. Threads may share it."""

    def __init__(self, model: Classifier, scene_width: int) -> None:
        self._model, self._scene_width = model, scene_width
        self._rows, self._lock = deque[tuple[Floats, Features]](maxlen=_KEPT), threading.Lock()
        self._unjudged, self._warned = 0, False

    def share_of(self, images: int) -> float:
        """Return the share of an input of this size that is worth measuring."""
        return SAMPLED / max(SAMPLED, images) if self._model.baseline else 0.0

    def add(self, appearance: Floats, features: Features) -> None:
        measured = np.flatnonzero(np.isfinite(appearance).all(1))
        with self._lock:
            self._rows.extend((appearance[row].copy(), features[row].copy()) for row in measured)
            self._unjudged += len(measured)

    def add_sample(self, images: ImageSet) -> None:
        some = images[np.random.default_rng(0).random(len(images)) < self.share_of(len(images))]
        self.add(appearances([entry.path for entry in some.entries]), some.features())

    def watching(self, chunks: Iterable[Chunk[_T]]) -> Iterator[Chunk[_T]]:
        for chunk in chunks:
            if chunk.appearance is not None:
                self.add(chunk.appearance, chunk.features)
            yield chunk

    def warn_if_due(self) -> None:
        """Judge the recent images each time that half of them are new. Warn when drift begins."""
        with self._lock:
            if 2 * self._unjudged < RECENT:
                return
            self._unjudged = 0
        drift = self.judge(RECENT)
        if drift["found"] and not self._warned:
            console.warn(drift["sentence"])
        self._warned = bool(drift["found"])

    def judge(self, last: int = _KEPT) -> Drift:
        if (baseline := (model := self._model).baseline) is None:
            too_old = "is too old to know how its images looked, so train it again"
            cause = too_old if model.thresholds else "had no held-out images"
            return not_judged(f"this model {cause}")
        with self._lock:
            rows = list(self._rows)[-last:]
        if len(rows) < _FEWEST:
            return not_judged(f"that takes {_FEWEST} images or more")
        appearance, features = map(np.array, zip(*rows, strict=True))
        scenes = features[:, -self._scene_width :]
        logits = model.calibration.balanced_logits(model.scorer(features)[0])
        asked = baseline, monitored(appearance, scenes), logits
        # Bursts only add doubt, so they need be sought only if there is drift without them.
        drift = judge(*asked, np.arange(len(rows)))
        return judge(*asked, bursts_among(scenes)) if drift["found"] else drift
