"""Why a model answers as it does: where the evidence lies, and the nearest training images."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tailwise.answers.records import RANKS, Record, subject_fields
from tailwise.arrays import Floats, descending, logsumexp, normalize
from tailwise.collection.features.extraction import extract, share_in_store
from tailwise.data.images import UnreadableImage
from tailwise.data.manifest import Entry
from tailwise.data.taxonomy.tree import taxa_of
from tailwise.prediction.explain.evidence import Seen, evidence_map, features_of, parts
from tailwise.prediction.options import AnswerOptions
from tailwise.prediction.predictor import Predictor

_NEIGHBOURS = 4
# Of a class's training images: where their features are stored, and where they must be computed.
_MOST_LOOKED_UP, _MOST_COMPUTED = 2000, 40


@dataclass(frozen=True)
class Candidate:
    name: str
    confidence: float
    nearest: list[str]  # its training images that are most like this one, the nearest first
    taxa: dict[str, str]  # its taxon at each rank, if the model has a taxonomy


@dataclass(frozen=True)
class Explanation:
    record: Record  # as `predict` gives it
    candidates: list[Candidate]  # the answer, and its runner-up
    evidence: Floats  # a grid over the picture, in log-odds
    least_confidence: float  # in the answer, with any one part hidden
    trained_as: str  # its label, if the model learnt from this very image


class Explainer:
    def __init__(self, predictor: Predictor, entries: Iterable[Entry]) -> None:
        self.model, self.encoder = predictor.model, predictor.encoder
        self._answering = predictor.answering(AnswerOptions())
        self._training, self._labels = defaultdict[str, list[Entry]](list), {}
        for entry in entries:
            if entry.split == "train" and not entry.reason:
                self._training[entry.label].append(entry)
                self._labels[entry.digest] = entry.label

    def explain(self, location: str) -> Explanation:
        """Raises `UnreadableImage`."""
        seen = Seen.by(self.encoder, location)
        chunk = next(extract(self.encoder, [(location, None)]))
        if chunk.failures[0]:
            raise UnreadableImage(location, chunk.failures[0])
        features, digest = chunk.features, chunk.digests[0]
        record = next(self._answering.records(*self._scored(features))) | {"path": location}
        if chunk.boxes is not None:
            record |= subject_fields(chunk.boxes[0])
        point = normalize(self.model.scorer.head.embed(features))[0]
        taxonomy = self.model.taxonomy
        candidates = [
            Candidate(name, confidence, self._nearest(name, point, digest), taxa_of(taxonomy, name))
            for name, confidence in self._answer_and_rival(record)
        ]
        hidden = features_of(self.encoder, [*map(seen.hiding, parts())])
        odds = self.log_odds(np.concatenate([features, hidden]), record["predicted"])
        evidence, least = evidence_map(odds[0] - odds[1:]), 1 / (1 + math.exp(-odds.min()))
        return Explanation(record, candidates, evidence, least, self._labels.get(digest, ""))

    def log_odds(self, features: Floats, name: str) -> Floats:
        """Unlike a probability, these go on telling views apart when the model is sure."""
        logs = self._answering.prior.log_posterior(self._scored(features)[0])
        own = self.model.classes.index(name)
        return np.asarray(logs[:, own] - logsumexp(np.delete(logs, own, 1))).clip(-500)

    def _scored(self, features: Floats) -> tuple[Floats, Floats]:
        scores, familiarity = self.model.scorer(features)
        return self.model.calibration.balanced_logits(scores), familiarity

    def _answer_and_rival(self, record: Record) -> list[tuple[str, float]]:
        answer, *others = ((record[f"predicted{n}"], record[f"confidence{n}"]) for n in RANKS)
        taxonomy = self.model.taxonomy
        rivals = [o for o in others if o[0] and not (taxonomy and taxonomy.holds(o[0], answer[0]))]
        return [answer, *rivals[:1]]

    def _nearest(self, name: str, point: Floats, digest: str) -> list[str]:
        """By the angle in the space that the classifier reads. A burst is shown once."""
        entries = _spread([e for e in self._training[name] if e.digest != digest], _MOST_LOOKED_UP)
        stored = entries and share_in_store(self.encoder, [entry.path for entry in entries]) > 0.9
        if self.encoder.key and not stored:
            entries = _spread(entries, _MOST_COMPUTED)
        read, likeness = [], [np.zeros(0)]
        for chunk in extract(self.encoder, ((entry.path, entry) for entry in entries)):
            read += [e for e, failed in zip(chunk.items, chunk.failures, strict=True) if not failed]
            likeness.append(normalize(self.model.scorer.head.embed(chunk.features)) @ point)
        paths: dict[str, str] = {}
        for row in descending(np.concatenate(likeness)):
            paths.setdefault(read[row].burst or read[row].digest, read[row].path)
        return list(paths.values())[:_NEIGHBOURS]


def _spread(entries: list[Entry], most: int) -> list[Entry]:
    return entries[:: max(1, math.ceil(len(entries) / most))]
