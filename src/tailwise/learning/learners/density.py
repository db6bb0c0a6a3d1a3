"""Fitting the density that says how familiar an image is.

Where features are whitened, every class has one kappa, and cosines are divided by a power of the
image's relative length, because whitening stretches what training never varied. Both constants
were chosen on images held out of the six benchmarks' training parts.
"""

import numpy as np
import torch

from tailwise.arrays import LOG_ZERO, Floats, Indices, lengths, normalize, slices, sums_by
from tailwise.collection.image_set import ImageSet
from tailwise.cores import side_by_side
from tailwise.model.scorer import Density, Head, Scorer
from tailwise.vmf import estimate_kappa, log_normalizer

# A class's own spread and the average class's count equally at this many images.
_POOLING_IMAGES = 10
# Whitening fits the training images, so they lie far closer to their class than new ones will. By
# each class's own kappa, a picture of nothing would then be likelier than an unusual member.
_WHITENED_KAPPA, _LENGTH_POWER = 100.0, 1.5
_ROWS_AT_ONCE = 512


def scorer_around(head: Head, images: ImageSet) -> Scorer:
    """Complete a trained head, from training images."""
    parts = slices(len(images), _ROWS_AT_ONCE)
    hidden = np.concatenate(side_by_side(lambda some: head.embed(images[some].features()), parts))
    return Scorer(head, fit_density(hidden, images.labels, head.spec.classes, head.spec.whitened))


def fit_density(hidden: Floats, labels: Indices, classes: int, whitened: bool) -> Density:
    """Fit for new images. Maximum likelihood would make a small class far too narrow."""
    counts = np.bincount(labels, minlength=classes)
    sums = sums_by(labels, normalize(hidden), classes)
    # The mean cosine between two images of a class estimates A_p(kappa)^2 without bias.
    own = (np.vecdot(sums, sums) - counts) / (counts * (counts - 1)).clip(1)
    pooled = own[counts > 1].mean() if (counts > 1).any() else 0.5
    trust = (counts - 1).clip(0) / (counts - 1 + _POOLING_IMAGES)
    pair = (pooled + trust * (own - pooled)).clip(1e-4, 1)
    dim = max(hidden.shape[1], 2)  # the distribution needs a circle at least
    # A new image's expected cosine with the class's estimated, not its true, direction.
    cosine = pair / np.sqrt(pair + (1 - pair) / counts.clip(1))
    own_kappa = estimate_kappa(torch.from_numpy(cosine), dim)
    kappa = torch.full_like(own_kappa, _WHITENED_KAPPA) if whitened else own_kappa
    bias = (log_normalizer(0.0, dim) - log_normalizer(kappa, dim)).numpy()
    radius = np.quantile(lengths(hidden), 0.5, method="lower") * whitened
    mixture = kappa.numpy()[:, None] * normalize(sums), np.where(counts > 0, bias, LOG_ZERO)
    parts = *mixture, radius, _LENGTH_POWER, own_kappa.numpy() * (counts > 0)
    return Density(*(np.asarray(part, np.float32) for part in parts))
