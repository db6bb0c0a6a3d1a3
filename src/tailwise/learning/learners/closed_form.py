"""The nearest class mean by cosine, after whitening. It is also where a trained head starts."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, lapack

from tailwise.arrays import LOG_ZERO, Floats, Indices, lengths, normalize, slices, sums_by
from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.model.scorer import Density, Head, HeadSpec, Scorer

_LEAST_SHRINKAGE = 0.2
_CLASSES_OF_FULL_STRENGTH, _LEAST_STRENGTH = 12, 0.15
_ROWS_AT_ONCE = 8192


class ClosedForm:
    """Fits in a moment, and scores a point or two below a trained head. Nothing is unfamiliar."""

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        some = images.sample()
        head = closed_form(some.features(), some.labels, len(images.classes))
        return Fit(Scorer(head, Density.uniform(head.spec)), np.zeros(len(images.classes)))


def closed_form(features: Floats, labels: Indices, classes: int) -> Head:
    spec = HeadSpec.of(LearningOptions(), features.shape[1], classes)
    return starting_head(features, labels, spec, mixed=True)


def centring_head(features: Floats, classes: int) -> Head:
    """Make a head that only takes away the images' mean, for use before there are classes."""
    spec, nothing = HeadSpec.of(LearningOptions(), features.shape[1], classes), features[:0]
    labels = np.empty(0, np.int64)
    return pointed(spec, features.mean(0), np.eye(spec.features), nothing, labels, nothing[:, 0])


def pooled_head(
    features: Floats, labels: Indices, classes: int, weights: Floats | None = None
) -> Head:
    """For pooled tokens. Telling more classes apart takes more of the faint directions."""
    spec = HeadSpec.of(LearningOptions(), features.shape[1], classes)
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    shrinkage_strength = float(np.clip(_CLASSES_OF_FULL_STRENGTH / classes, _LEAST_STRENGTH, 1))
    center, transform = _whitening(features, labels, classes, False, weights, shrinkage_strength)
    return pointed(spec, center, transform, features, labels, weights)


def starting_head(
    features: Floats,
    labels: Indices,
    spec: HeadSpec,
    mixed: bool,
    weights: Floats | None = None,
    embedded: Floats | None = None,
) -> Head:
    """`mixed` columns come from several blocks, so each is first brought to the same spread.

    `embedded`, if given, is filled with the head's embedding of the features.
    """
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    if spec.whitened:
        center, transform = _whitening(features, labels, spec.classes, mixed, weights)
    else:
        center, transform = features.mean(0), np.array(1 / (features.var(0).mean() ** 0.5 or 1))
    return pointed(spec, center, transform, features, labels, weights, embedded)


def pointed(
    spec: HeadSpec,
    center: Floats,
    transform: Floats,
    features: Floats,
    labels: Indices,
    weights: Floats,
    embedded: Floats | None = None,
) -> Head:
    """With no MLP. A cosine classifier points at the class means, and a linear one is zero."""
    absent = np.where(np.bincount(labels, weights, spec.classes) == 0, LOG_ZERO, 0)
    arrays = {"center": center, "transform": transform, "absent": absent}
    arrays["classifier.weight"] = np.zeros((spec.classes, spec.features))
    if spec.kind == "linear":
        arrays["classifier.bias"] = np.zeros(spec.classes)
    parts = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
    head, sums = Head(replace(spec, mlp_width=0), dict(parts)), parts["classifier.weight"]
    for rows in slices(len(labels), _ROWS_AT_ONCE) if spec.kind == "cosine" else ():
        hidden = head.embed(features[rows])
        if embedded is not None:
            embedded[rows] = hidden
        hidden *= weights[rows, None] / lengths(hidden)
        sums += sums_by(labels[rows], hidden, spec.classes)
    sums[:] = normalize(sums)
    return head


def _whitening(
    features: Floats,
    labels: Indices,
    classes: int,
    mixed: bool,
    weights: Floats,
    shrinkage_strength: float | None = None,
) -> tuple[Floats, Floats]:
    """The centre, and the inverse root of the within-class covariance, shrunk towards a sphere.

    With a `shrinkage_strength`, the sphere counts as that many images for each column.
    """
    width, parts = features.shape[1], slices(len(labels), _ROWS_AT_ONCE)
    counts = np.bincount(labels, weights, classes).astype(np.float32)
    sums = sum(sums_by(labels[r], features[r] * weights[r, None], classes) for r in parts)
    means = sums / np.where(counts > 0, counts, 1)[:, None]
    covariance = np.zeros((width, width), np.float32)
    squares, middle = np.zeros(width), features.mean(0)
    for rows in parts:
        residual = features[rows] - means[labels[rows]]
        residual *= np.sqrt(weights[rows, None])
        covariance += residual.T @ residual
        centred = np.subtract(features[rows], middle, out=residual)
        squares += np.einsum("ij,ij->j", centred, centred)
    freedom, spread = float(weights.sum()) - int((counts > 0).sum()), squares / len(labels)
    scales = (spread + 1e-3 * (spread.mean() or 1)) ** -0.5 if mixed else np.ones(width)
    column = scales.astype(np.float32)[:, None]
    covariance *= column / max(1, freedom)
    covariance *= column.T
    # Classes of copies or of one image have no spread of their own to go by.
    total = float((spread * scales**2).mean()) or 1.0
    sphere = max(float(covariance.diagonal().mean()), 1e-3 * total)
    prior_samples, least = (
        (shrinkage_strength * width, 0.05) if shrinkage_strength else (width, _LEAST_SHRINKAGE)
    )
    shrinkage = max(least, prior_samples / (prior_samples + freedom))
    covariance *= 1 - shrinkage
    covariance[np.diag_indices(width)] += shrinkage * sphere
    if mixed or shrinkage_strength:  # many times quicker on many columns, and cosines are the same
        whitening = lapack.strtri(
            cholesky(covariance.T, overwrite_a=True, check_finite=False), overwrite_c=True
        )[0]
    else:
        variances, axes = np.linalg.eigh(covariance.astype(np.float64))
        whitening = axes * variances**-0.5 @ axes.T
    return means[counts > 0].mean(0), column * whitening
