"""What a trained network has learnt, reduced to what a page can draw."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from tailwise import vmf
from tailwise.arrays import Floats, Indices, normalize, sample_per_class
from tailwise.collection.image_set import ImageSet
from tailwise.data.images import load_pixels, read_ahead
from tailwise.model.scorer import Head
from tailwise.model.templates import template_pictures

_MOST_CLASSES, _MOST_DOTS, _MOST_IMAGES = 10, 400, 1000
_TEMPLATE_SIDE = 32


class ClassOnSphere(NamedTuple):
    """Holds a class's unit vectors in three dimensions, and their von Mises-Fisher distribution."""

    dots: list[list[float]]
    mean: list[float]
    kappa: float


def shown_classes(labels: Indices, training_counts: list[int]) -> list[int]:
    """Picks a few of the labelled classes, evenly spaced from the largest to the smallest."""
    ranked = sorted(np.unique(labels).tolist(), key=lambda label: -training_counts[label])
    places = np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_CLASSES))
    return [ranked[round(place)] for place in places]


def on_sphere(head: Head, images: ImageSet, classes: list[int]) -> list[ClassOnSphere]:
    """Projects unit features on the three principal axes of the class means, and normalises them.

    The distributions are fitted after that, so they describe the dots that are drawn.
    """
    shown = images[np.isin(images.labels, classes)].sample(_MOST_DOTS)
    features = normalize(head.embed(shown.features()))
    means = np.stack([features[shown.labels == label].mean(0) for label in classes])
    centred = features - means.mean(0)
    # Fewer than four classes span fewer than three axes, so the images' spread settles the rest.
    rows = np.vstack([means - means.mean(0), 0.01 * centred / len(centred) ** 0.5])
    axes = np.linalg.eigh(rows.T @ rows).eigenvectors[:, :-4:-1]
    # An axis's sign is arbitrary. Choosing it by skew lets similar networks give similar maps.
    axes = axes * np.copysign(1, ((rows @ axes) ** 3).sum(0))
    dots, found = normalize(centred @ axes).astype(float), []
    for label in classes:
        own = dots[shown.labels == label]
        fitted = vmf.fit(torch.from_numpy(own), exact=True)
        mean, kappa = fitted.mode.tolist(), float(fitted.concentration)
        found.append(ClassOnSphere(own.round(3).tolist(), mean, kappa))
    return found


def linear_templates(
    head: Head, images: ImageSet, classes: list[int], resize: str
) -> list[Image.Image]:
    """Draws the weights of the linear classifier on pixels that best imitates the class scores."""
    sample = images[sample_per_class(images.labels, _MOST_IMAGES)]
    load = partial(load_pixels, size=_TEMPLATE_SIDE, resize=resize)
    loaded = read_ahead(load, (entry.path for entry in sample.entries), 64)
    pixels = np.stack([image.ravel() for image in loaded]).astype(np.float32) / 255
    scores = head(sample.features())
    relative = (scores - scores.mean(1, keepdims=True))[:, classes]
    return template_pictures(_ridge(pixels, relative), _TEMPLATE_SIDE)


def _ridge(inputs: Floats, targets: Floats) -> Floats:
    """Solves the dual form, with a penalty that damps what holds under 5% of the variance."""
    inputs = inputs - inputs.mean(0)
    gram = inputs @ inputs.T
    gram[np.diag_indices_from(gram)] += 0.05 * gram.trace() + 1e-6
    return np.asarray(np.linalg.solve(gram, targets - targets.mean(0)).T @ inputs)
