"""Learning which patches show the subject, from image labels alone.

A patch that an image's look-alikes lack is likely to be its subject. The most novel patches teach
a linear discriminant, which then needs no look-alike, and so works at a new camera too.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tailwise.arrays import (
    Floats,
    Indices,
    Mask,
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
_SHRINKAGE = 0.15
_LEAST_SEPARATION = 0.7  # as an AUROC
_AT_ONCE = 64
NO_LIMIT = -1e6


def learn_finder(
    encoder: Encoder, tokens: PatchTokens, images: ImageSet, background: int, most_share: float
) -> Finder:
    """`images` are in the sample of `tokens`. At most `most_share` of them get a second look."""
    block = tokens.blocks[-1]
    patches = _Patches(encoder, tokens, images)
    # Where a camera stands still, the subject is what moves. A flaw stays put in every photo of
    # its part, so there it is what the other classes lack. That needs a class with no subject.
    moving, lacking = (patches.direction(by_class) for by_class in (False, True))
    separations = [patches.separation(d, background) for d in (moving, lacking)]
    direction = lacking if separations[1] > max(separations[0], _LEAST_SEPARATION) else moving

    pooling = tokens.pooling(block, direction[None], np.zeros((1, patches.count), np.float32))
    finder = Finder(pooling, float((pooling.centre + patches.mean) @ direction), NO_LIMIT)
    some = slice(None, None, 1 + len(images) // _MOST_TEACHERS)
    subjects = [
        finder.locate(levels, size, encoder.resize)
        for levels, size in zip(
            tokens.levels(images[some], block), patches.sizes[some], strict=True
        )
    ]
    small = sorted((subject.evidence for subject in subjects if subject.crop), reverse=True)
    if len(small) <= (room := int(most_share * len(subjects))):
        return finder
    return replace(finder, least_evidence=(small[room - 1] + small[room]) / 2)


class _Patches:
    """The last block's patches of some images, along their main axes."""

    def __init__(self, encoder: Encoder, tokens: PatchTokens, images: ImageSet) -> None:
        block, places = tokens.blocks[-1], tokens.places(images)
        self._of: Callable[[Indices | slice], Floats] = lambda rows: tokens.components(
            block, places[rows]
        ).numpy()
        self._labels, self.count = images.labels, tokens.shape(block)[0]
        self.sizes = [s[:2] for s in picture_sizes(encoder, [e.path for e in images.entries])]
        side = math.isqrt(self.count)
        self._shown: Mask = np.stack(
            [shown_patches(size, encoder.resize, side).ravel() for size in self.sizes]
        )
        self._teachers = sample_per_class(self._labels, _MOST_TEACHERS)
        self._taught = self._of(self._teachers)
        few = self._taught[::3][self._shown[self._teachers][::3]]
        self.mean = few.mean(0)
        self._covariance = (few - self.mean).T @ (few - self.mean) / len(few)
        scenes = [
            self._of(s)[..., -_SCENE_COMPONENTS:].copy() for s in slices(len(images), _AT_ONCE)
        ]
        points = normalize(np.concatenate(scenes).reshape(len(images), -1))
        self._likeness = points[self._teachers] @ points.T

    def direction(self, by_class: bool) -> Floats:
        """Return the discriminant of the novel patches, scaled to give scores of unit variance."""
        novelty = np.where(self._shown[self._teachers], self._novelty(by_class), 0)
        values, best = top(novelty, min(BEST_PATCHES, self.count))
        weights = ranks_of(values.mean(1))  # many images have no subject
        subjects = np.take_along_axis(self._taught, best[..., None], 1).mean(1)
        sphere = np.eye(len(self.mean)) * (self._covariance.diagonal().mean() + 1e-6)
        shrunk = (1 - _SHRINKAGE) * self._covariance + _SHRINKAGE * sphere
        direction = np.linalg.solve(shrunk, weights @ subjects / weights.sum() - self.mean)
        spread = max(float(direction @ self._covariance @ direction), 1e-12) ** 0.5
        return np.asarray(direction / spread, np.float32)

    def separation(self, direction: Floats, background: int) -> float:
        """Return the AUROC with which the evidence tells the other classes from the background."""
        scores = np.where(self._shown[self._teachers], (self._taught - self.mean) @ direction, 0)
        ranks = ranks_of(evidence_of(scores))
        others = self._labels[self._teachers] != background
        return 0.5 + float(ranks[others].mean() - ranks[~others].mean()) / len(ranks)

    def _novelty(self, by_class: bool) -> Floats:
        """Measure each patch's distance from the same place in the image's look-alikes.

        With `by_class`, those are of other classes, and the nearest patch anywhere in them counts.
        """
        kinds = self._labels if by_class else np.arange(len(self._labels))
        likeness = np.where(kinds[self._teachers, None] == kinds, -np.inf, self._likeness)
        novelty = np.empty(self._taught.shape[:2], np.float32)
        for row, look_alikes in enumerate(top(likeness, min(_LOOK_ALIKES, len(kinds)))[1]):
            own, theirs = normalize(self._taught[row]), normalize(self._of(look_alikes))
            cosines = (theirs @ own.T).max(1) if by_class else np.vecdot(theirs, own)
            novelty[row] = 1 - cosines.mean(0)
        return novelty
