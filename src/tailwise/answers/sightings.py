"""Which subjects each group shows, and how many of each, from the answers for its images."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Indices, Mask

# A subject is clearly shown if two images are confident of it, or if one leaves no doubt.
_CONFIDENT, _CERTAIN = 0.8, 0.99
NO_CLASS = NO_FRAME = -1
LEFT_OUT = -2  # the label of an image that a person saw, and gave no class


class ImageAnswers(NamedTuple):
    """Each array has a value for each image. Classes are numbers, or NO_CLASS."""

    answers: Indices  # the model's
    confidence: Floats  # 0 where the answer is withheld
    labels: Indices  # a person's, or LEFT_OUT
    frames: Indices  # shared by the boxes of one picture; NO_FRAME for a whole picture


@dataclass(frozen=True)
class Sightings:
    """Each array has a value for each subject that any image of a group shows, sorted by group."""

    groups: Indices
    classes: Indices
    checked: Mask  # a person named it
    clear: Mask  # a person named it, or the model is sure of it and nobody has disagreed
    main: Mask  # the one that people named most often, or else that has the most confidence
    individuals: Indices  # the most boxes of it in one picture

    def of_group(self, group: int) -> range:
        return range(*self.groups.searchsorted([group, group + 1]))


def find_sightings(
    groups: Indices, images: ImageAnswers, background: int | None
) -> tuple[Sightings, Indices]:
    """Return the sightings, and each image's place among them, which is -1 if it has no subject."""
    answers, confidence, labels, frames = images
    checked = labels != NO_CLASS
    classes = np.where(checked, labels, answers)
    rows = np.flatnonzero((classes >= 0) & (classes != background))
    width = int(max(classes.max(), answers.max())) + 2
    keys, firsts, places = np.unique(
        (groups * width + classes)[rows], return_index=True, return_inverse=True
    )

    sure = np.where(checked, 0, confidence)[rows]
    named, votes, evidence = (
        np.bincount(places, values, len(keys))
        for values in (checked[rows], sure, 1.0 * (sure >= _CONFIDENT) + (sure >= _CERTAIN))
    )
    overruled = np.isin(keys, (groups * width + answers)[(labels >= 0) & (labels != answers)])
    own_groups, own_classes = np.divmod(keys, width)
    best_first = np.lexsort((firsts, np.where(named > 0, 0, -votes), -named, own_groups))
    main = np.zeros(len(keys), bool)
    main[best_first[np.unique(own_groups, return_index=True)[1]]] = True

    individuals, boxed = np.zeros(len(keys), np.int64), frames[rows] != NO_FRAME
    pairs, boxes = np.unique([places[boxed], frames[rows][boxed]], axis=1, return_counts=True)
    np.maximum.at(individuals, pairs[0], boxes)

    clear = (named > 0) | ((evidence >= 2) & ~overruled)
    of_images = np.full(len(groups), -1)
    of_images[rows] = places
    return Sightings(own_groups, own_classes, named > 0, clear, main, individuals), of_images
