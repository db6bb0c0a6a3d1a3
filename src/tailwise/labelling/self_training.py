"""Labels for unlabelled images, from the labelled ones. Arrays only.

Every class takes its own surest images, up to a quota. One threshold for all would feed only the
common classes, and shares of the pool would assume that it has the labelled mix.
"""

import torch
from torch import Tensor

from tailwise.labelling.survey import Survey

_PER_LABEL = (2, 4, 6)  # in each round, the most that a class takes for each real label
_MOST_PER_CLASS = 60
_SUREST_SHARE = 0.8
_LEAST_FIT = 0.5  # of a labelled image's usual cosine with its class


def pseudo_labels(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """A class for some of the images whose label is negative, and -1 for all the others."""
    known = labels >= 0
    counts = torch.bincount(labels[known], minlength=classes)
    guessed = torch.full_like(labels, -1)
    for multiple in _PER_LABEL:
        survey = Survey(features, labels.where(known, guessed), classes)
        familiar = survey.fit > _LEAST_FIT * survey.fit[known].median()
        guessed.fill_(-1)
        for number, queue in enumerate(survey.by_class((~known & familiar).nonzero()[:, 0])):
            quota = min(_SUREST_SHARE * len(queue), multiple * int(counts[number]), _MOST_PER_CLASS)
            guessed[queue[: round(quota)]] = number
    return guessed
