"""The ways in which a collection sees its images, each made from an encoder's features."""

from collections.abc import Callable

import numpy as np

from tailwise.arrays import Floats

View = Callable[[Floats], Floats]

SUBJECT, SCENE = "subject", "scene"  # what tells classes apart, and what tells moments apart
# With wider features, a large pool would take too long to refresh.
_MOST_WIDTH, _NARROWED = 512, 384


def subject_view(sample: Floats, width: int) -> View:
    """Take the first `width` columns, or the main directions among them if they are many."""
    if (axes := main_axes(sample[:, :width])) is None:
        return lambda features: features[:, :width]
    return lambda features: features[:, :width] @ axes


def main_axes(sample: Floats) -> Floats | None:
    """The directions in which the sample varies most, made up to their number by random ones."""
    if sample.shape[1] <= _MOST_WIDTH:
        return None
    centred = sample - sample.mean(0)
    probes = np.random.default_rng(0).standard_normal((sample.shape[1], _NARROWED), np.float32)
    spanned = centred.T @ (centred @ probes)
    return np.linalg.qr(spanned + 1e-4 * (float(spanned.std()) or 1) * probes).Q
