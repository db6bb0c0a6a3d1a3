"""The two learners of the closer look: one reads the subject, and one the evidence for it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve

from tailwise.arrays import Floats, Mask, normalize, ranks_of
from tailwise.collection.features.encoder import BOX_WIDTH, Encoder
from tailwise.collection.features.extraction import extract_again
from tailwise.collection.features.store import Features, new_matrix
from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.learners.closed_form import closed_form, pointed
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.model.closer_look import EVIDENCE_WIDTH
from tailwise.model.scorer import Density, Head, HeadSpec, Scorer

_USUAL_BACKGROUND = 0.75  # a quantile of the background's evidence, which counts neither way
_FULL_EVIDENCE = 2.0  # in standard deviations: beyond this, more evidence adds little
_RIDGE = 4.0  # in times the mean variance


class ViewColumns:
    """Some blocks of an encoder's columns, computed for each image when it is first asked for."""

    def __init__(self, encoder: Encoder, blocks: slice, title: str) -> None:
        self._encoder, self._widths, self._title = encoder, encoder.widths[blocks], title
        start = sum(encoder.widths[: blocks.start or 0])
        self._columns = slice(start, start + sum(self._widths))
        self._lock = threading.Lock()
        self._known: dict[str, tuple[Features, Features | None]] = {}

    def __call__(self, images: ImageSet) -> ImageSet:
        with self._lock:  # folds ask side by side
            new = [entry for entry in images.entries if entry.path not in self._known]
            for chunk in extract_again(self._encoder, new, self._title):
                for number, row in enumerate(chunk.features[:, self._columns].copy()):
                    box = None if chunk.boxes is None else chunk.boxes[number]
                    self._known[chunk.items[number].path] = row, box
        matrix, boxes = new_matrix(len(images), sum(self._widths)), None
        for number, entry in enumerate(images.entries):
            matrix[number] = self._known[entry.path][0]
        if self._encoder.finds_subject:
            found = [self._known[entry.path][1] for entry in images.entries]
            boxes = np.array(found, np.float32).reshape(-1, BOX_WIDTH)
        rows = np.arange(len(images))
        return replace(images, matrix=matrix, rows=rows, widths=self._widths, boxes=boxes)


@dataclass(frozen=True)
class SubjectHead:
    """The nearest class mean, in which an image counts by the evidence that it has a subject.

    A frame whose animal was not found shows only the place, and would teach that.
    """

    columns: Callable[[ImageSet], ImageSet]  # the evidence, and the subject's features
    sampled: Callable[[ImageSet], ImageSet]
    background: int | None

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        some = self.columns(self.sampled(images))
        head = weighted_head(
            some, some.matrix[:, EVIDENCE_WIDTH:], some.matrix[:, 0], self.background
        )
        return Fit(Scorer(head, Density.uniform(head.spec)), None, embed=self._embed)

    def _embed(self, images: ImageSet) -> ImageSet:
        some = self.columns(images)
        return replace(some, matrix=some.matrix[:, EVIDENCE_WIDTH:], widths=some.widths[1:])


@dataclass(frozen=True)
class EvidenceHead:
    """Scores only the background class, which is the less likely the more evidence there is."""

    columns: Callable[[ImageSet], ImageSet]
    sampled: Callable[[ImageSet], ImageSet]
    background: int

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        some, classes = self.columns(self.sampled(images)), len(images.classes)
        features, is_background = some.matrix[:, :EVIDENCE_WIDTH], some.labels == self.background
        evidence = features[:, 0]
        usual = np.quantile(evidence[is_background | ~is_background.any()], _USUAL_BACKGROUND)
        spec = HeadSpec.of(LearningOptions(), EVIDENCE_WIDTH, classes)
        transform = np.diag([1 / (evidence.std() or 1), _FULL_EVIDENCE])
        ones = np.ones(len(some), np.float32)
        head = pointed(spec, np.array([usual, 0]), transform, features, some.labels, ones)
        head.weights["classifier.weight"][:] = 0
        head.weights["classifier.weight"][self.background, 0] = -1
        return Fit(Scorer(head, Density.uniform(head.spec)), None, embed=self.columns)


def weighted_head(
    images: ImageSet, features: Features, evidence: Features, background: int | None
) -> Head:
    """Return the closed form, with class means that lean towards the images of most evidence.

    Each unit of a class counts once, since a long visit shows only one animal in one place.
    """
    labels = images.labels
    plain = closed_form(features, labels, len(images.classes))
    weights = (ranks_of(evidence) / len(evidence)) ** 2 + 0.01
    visits = np.unique(images.units * len(images.classes) + labels, return_inverse=True)[1]
    weights = (weights / np.bincount(visits, weights)[visits]).astype(np.float32)
    # The mean of all images is mostly scenery, which this takes away.
    center, transform = features.mean(0), plain.weights["transform"]
    hidden = np.empty(features.shape, np.float32)
    head = pointed(plain.spec, center, transform, features, labels, weights, hidden)
    if background is not None:  # it is no one thing with a mean, and is known by what it lacks
        direction = _discriminant(hidden, labels == background)
        head.weights["classifier.weight"][background] = direction
    return head


def _discriminant(hidden: Floats, is_member: Mask) -> Floats:
    """Return the direction that tells the members from all the others, by ridge regression."""
    points = normalize(hidden)
    points -= points.mean(0)
    scatter = points.T @ points
    scatter[np.diag_indices_from(scatter)] += _RIDGE * (scatter.diagonal().mean() or 1)
    return normalize(solve(scatter, points[is_member].sum(0), assume_a="pos"))
