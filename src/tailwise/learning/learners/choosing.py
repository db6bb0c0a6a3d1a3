"""How many of a backbone's features a head should read.

Inner blocks know shapes and textures that the output has forgotten. They help on images unlike the
backbone's own, and only add noise on everyday photos.
"""

from itertools import accumulate

import numpy as np

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.arrays import Floats
from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions
from tailwise.learning.learners.closed_form import ClosedForm
from tailwise.learning.learners.learner import cross_validate
from tailwise.metrics._scores import balanced_weights

_MOST_IMAGES, _PER_CLASS = 3000, 4
_MOST_WIDTH = 4096
# Tried in turn, since the nearest mean favours large classes, and more so in more dimensions.
_SIZE_PENALTIES = (0.0, 0.01, 0.02, 0.04)


def choose_width(images: ImageSet) -> int:
    """The first block, or all if they win in closed form by more than a standard error.

    One choice between two, and only on clear evidence, cannot flatter the folds' score by much.
    """
    narrow = images.widths[0]
    wide = max(end for end in accumulate(images.widths) if end <= max(_MOST_WIDTH, narrow))
    if narrow == wide:
        return narrow
    some = images.sample(max(_MOST_IMAGES, _PER_CLASS * len(images.classes)))
    tried = [cross_validate(ClosedForm(), some.narrowed(width)) for width in (narrow, wide)]
    if not len(tried[0]):
        return narrow
    weights = balanced_weights(tried[0].labels)
    before, after = (_right(scores, some, weights) for scores in tried)
    gain = weights @ (after - before)
    return wide if gain > np.linalg.norm(weights * (after - before)) else narrow


def closed_form_score(images: ImageSet) -> float:
    """The cross-validated balanced accuracy; 0 if no image is in a fold."""
    if not len(scores := cross_validate(ClosedForm(), images)):
        return 0.0
    weights = balanced_weights(scores.labels)
    return float(weights @ _right(scores, images, weights) / weights.sum())


def _right(scores: OutOfFold, images: ImageSet, weights: Floats) -> Floats:
    """1 for each scored image that is named correctly, and 0 for the others."""
    sizes = LearningOptions.scale * np.log(images.counts.clip(1))
    answers = [
        [(some - penalty * sizes).argmax(1) for penalty in _SIZE_PENALTIES]
        for some, _ in scores.scored()
    ]
    right: Floats = max(1.0 * (np.hstack(answers) == scores.labels), key=weights.dot)
    return right
