"""Where the subject is in a picture, from one linear score for each patch of the first look."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, Mask
from tailwise.collection.features.views import Crop
from tailwise.data.images import CENTER_CROP
from tailwise.model.pooling import Pooling

BEST_PATCHES = 4
# As shares of the side of the first look: the smallest crop, and the largest box that gets one.
LEAST_CROP, WIDEST_BOX = 5 / 16, 0.45
HALF = 0.5 + 1e-6  # rounds a tie upwards, in whichever way it was computed
TIE = 1e-4  # scores this close are equal, so that rounding never moves a box
_BLUR = 0.5  # in patches


class Subject(NamedTuple):
    box: Crop
    evidence: float  # in standard deviations of the training patches' scores
    crop: Crop | None  # a square around the box; None if the subject is large already


@dataclass(frozen=True)
class Finder:
    """The one query of `pooling` scores the patches, and so also pools those of the subject."""

    pooling: Pooling
    offset: float  # the mean training patch's score
    least_evidence: float  # with less, an image gets no second look

    def scores(self, tokens: NDArray[np.uint8]) -> Floats:
        return np.asarray(tokens.astype(np.float32) @ self.pooling.queries[0] - self.offset)

    def locate(self, tokens: NDArray[np.uint8], size: tuple[int, int], resize: str) -> Subject:
        """`tokens` are of a picture of that width and height, fitted to a square by `resize`."""
        side, picture = math.isqrt(len(tokens)), np.array(size, np.float64)
        shown, scores = shown_patches(size, resize, side), self.scores(tokens).reshape(side, side)
        mean = scores[shown].mean()
        scores = np.where(shown, scores, mean)
        blurred = blurring(side) @ scores @ blurring(side).T
        rows, columns = np.nonzero(_around_the_peak(blurred, mean, shown))

        # A subject reaches into the patches around those that show it, so half of each is added.
        cells = np.array([[columns.min(), rows.min()], [columns.max(), rows.max()]])
        span = span_of(size, resize)
        edges = ((cells + np.array([[-0.5], [1.5]])) / side - 0.5) * span + picture / 2
        low, high = edges.clip(0, picture)
        longer = (high - low).max()
        sides = np.minimum(max(longer, LEAST_CROP * span), picture)
        start = ((low + high - sides) / 2).clip(0, picture - sides)
        crop = _rounded(start, start + sides) if longer <= WIDEST_BOX * span else None
        return Subject(_rounded(low, high), float(evidence_of(scores.ravel())), crop)


def evidence_of(scores: Floats) -> Floats:
    """Return the mean of the best few scores along the last axis."""
    return np.asarray(np.sort(scores)[..., -BEST_PATCHES:].mean(-1))


def span_of(size: tuple[int, int], resize: str) -> float:
    """Return how many of a picture's pixels the side of the first look covers."""
    return CENTER_CROP * min(size) if resize == "center-crop" else max(size)


def shown_patches(size: tuple[int, int], resize: str, side: int) -> Mask:
    """Return a grid of the patches whose centres are not padding."""
    span = span_of(size, resize)
    across, down = (off_centre(side) * span <= length for length in size)
    return np.asarray(down[:, None] & across)


def off_centre(side: int) -> Floats:
    """Return the share of the side that a picture must fill to reach each patch's centre."""
    distances = np.abs(2 * np.arange(side) + 1 - side)
    return np.asarray(np.where(distances > 1, distances / side, 0))  # the middle always counts


def blurring(side: int) -> Floats:
    """Return the matrix that smooths a grid along one axis."""
    weights = np.exp(-0.5 * (np.subtract.outer(*[np.arange(side)] * 2) / _BLUR) ** 2)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _around_the_peak(scores: Floats, mean: Floats, shown: Mask) -> Mask:
    """Grow the best patch by its neighbours that are at least halfway to it from the mean."""
    scores = np.where(shown, scores, -np.inf)
    high, region = scores >= (scores.max() + mean) / 2 - TIE, np.zeros(scores.shape, bool)
    region.flat[(scores >= scores.max() - TIE).argmax()] = True
    for _ in range(len(scores)):
        grown = region.copy()
        for along in (grown, grown.T):
            before = along.copy()
            along[1:] |= before[:-1]
            along[:-1] |= before[1:]
        if not (new := grown & high & ~region).any():
            break
        region |= new
    return region


def _rounded(low: Floats, high: Floats) -> Crop:
    left, top, right, bottom = np.floor(np.concatenate([low, high]) + HALF).astype(int).tolist()
    return left, top, right, bottom
