"""Learning which patches show the subject, from image labels alone.

A patch that an image's look-alikes lack is likely to be its subject. The most novel patches teach
a linear discriminant, which then needs no look-alike, and so works at a new camera too.
"""

import math
from dataclasses import replace

import numpy as np

from tailwise.arrays import (
    Floats,
    Indices,
    descending,
    normalize,
    ranks_of,
    sample_per_class,
    slices,
    top,
)
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import picture_sizes
from tailwise.collection.image_set import ImageSet
from tailwise.learning.learners.patch_tokens import PatchTokens
from tailwise.model.subject import BEST_PATCHES, Finder, evidence_of, shown_patches

_MOST_TEACHERS, _LOOK_ALIKES = 600, 4
_SCENE_COMPONENTS = 16
_SHRINKAGE = 0.2
_LEAST_SEPARATION = 0.7  # as an AUROC
_AT_ONCE = 64
NO_LIMIT = -1e6


def learn_finder(
    encoder: Encoder, tokens: PatchTokens, images: ImageSet, background: int, most_share: float
) -> Finder:
    """`images` are in the sample of `tokens`. At most `most_share` of them get a second look."""
    patches = _Patches(encoder, tokens, images)
    # Where a camera stands still, the subject is what moves. A flaw stays put in every photo of
    # its part, so there it is what the other classes lack. That needs a class with no subject.
    moving, lacking = (patches.direction(by_class) for by_class in (False, True))
    separations = [patches.separation(d, background) for d in (moving, lacking)]
    direction = lacking if separations[1] > max(separations[0], _LEAST_SEPARATION) else moving

    count, width = tokens.shape(patches.block)
    blank = (np.zeros((1, size), np.float32) for size in (width, count))
    pooling = replace(tokens.pooling(patches.block, *blank), queries=direction[None])
    finder = Finder(pooling, float(patches.mean @ direction), NO_LIMIT)
    subjects = [
        finder.locate(levels, size, encoder.resize)
        for levels, size in zip(patches.levels, patches.sizes, strict=True)
    ]
    # The teachers have fewer of the common classes, so each stands for its share of its class.
    counts = images.counts[patches.labels] / np.bincount(patches.labels)[patches.labels]
    evidence = np.array([subject.evidence if subject.crop else NO_LIMIT for subject in subjects])
    order = descending(evidence)
    left_out = evidence[order][counts[order].cumsum() > most_share * len(images) + 1e-6]
    return replace(finder, least_evidence=float(left_out[0]) + 1e-3) if len(left_out) else finder


class _Patches:
    """The last block's patches of the images that teach the finder."""

    def __init__(self, encoder: Encoder, tokens: PatchTokens, images: ImageSet) -> None:
        self.block, self._tokens, self._places = tokens.blocks[-1], tokens, tokens.places(images)
        self._all_labels, self._rows = (
            images.labels,
            sample_per_class(images.labels, _MOST_TEACHERS),
        )
        teachers = images[self._rows]
        self.labels, self.levels = teachers.labels, np.stack([*tokens.levels(teachers, self.block)])
        self.sizes = [s[:2] for s in picture_sizes(encoder, [e.path for e in teachers.entries])]
        side = math.isqrt(self.levels.shape[1])
        self._shown = np.stack([shown_patches(s, encoder.resize, side).ravel() for s in self.sizes])
        few = self.levels[::3][self._shown[::3]].astype(np.float32)
        self.mean = few.mean(0)
        few -= self.mean
        self._covariance = few.T @ few / len(few)
        scenes = [
            self._components(some)[..., -_SCENE_COMPONENTS:].copy()
            for some in slices(len(images), _AT_ONCE)
        ]
        points = normalize(np.concatenate(scenes).reshape(len(images), -1))
        self._likeness = points[self._rows] @ points.T

    def direction(self, by_class: bool) -> Floats:
        """Return the discriminant of the novel patches, scaled to give scores of unit variance."""
        values, best = top(np.where(self._shown, self._novelty(by_class), 0), BEST_PATCHES)
        subjects = np.take_along_axis(self.levels, best[..., None], 1).mean(1)
        # An image with no subject lacks nothing of the other classes, and should teach little.
        weights = ranks_of(values.mean(1)) if by_class else None
        sphere = np.eye(len(self.mean)) * (self._covariance.diagonal().mean() + 1e-6)
        shrunk = (1 - _SHRINKAGE) * self._covariance + _SHRINKAGE * sphere
        direction = np.linalg.solve(shrunk, np.average(subjects, 0, weights) - self.mean)
        spread = max(float(direction @ self._covariance @ direction), 1e-12) ** 0.5
        return np.asarray(direction / spread, np.float32)

    def separation(self, direction: Floats, background: int) -> float:
        """Return the AUROC with which the evidence tells the other classes from the background."""
        scores = np.stack([(own - self.mean) @ direction for own in self.levels])
        ranks, others = ranks_of(evidence_of(scores * self._shown)), self.labels != background
        if others.all():
            return 0.5
        return 0.5 + float(ranks[others].mean() - ranks[~others].mean()) / len(ranks)

    def _novelty(self, by_class: bool) -> Floats:
        """Measure each patch's distance from the same place in the image's look-alikes.

        With `by_class`, those are of other classes, and the nearest patch anywhere in them counts.
        """
        kinds = self._all_labels if by_class else np.arange(len(self._places))
        likeness = np.where(kinds[self._rows, None] == kinds, -np.inf, self._likeness)
        novelty = np.empty(self._shown.shape, np.float32)
        for number, look_alikes in enumerate(top(likeness, min(_LOOK_ALIKES, len(kinds)))[1]):
            points = normalize(self._components(np.append(self._rows[number], look_alikes)))
            own, theirs = points[0], points[1:]
            cosines = (theirs @ own.T).max(1) if by_class else np.vecdot(theirs, own)
            novelty[number] = 1 - cosines.mean(0)
        return novelty

    def _components(self, rows: Indices | slice) -> Floats:
        return self._tokens.components(self.block, self._places[rows]).numpy()
