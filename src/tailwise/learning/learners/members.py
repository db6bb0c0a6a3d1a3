"""Which members a run tries beside its head. This is the one place that decides it.

The costly ones of `--thorough` are listed in `candidates`.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import picture_sizes
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options
from tailwise.learning.learners.attention_pooling import LearntPooling, PoolingTrainer
from tailwise.learning.learners.closed_form import ClosedForm
from tailwise.learning.learners.learner import CachedLearner, Learner, folds_of
from tailwise.learning.learners.patch_tokens import PatchTokens
from tailwise.learning.learners.stacking import held_out_stack
from tailwise.learning.learners.subject_finding import learn_finder
from tailwise.learning.learners.subject_heads import EvidenceHead, SubjectHead, ViewColumns
from tailwise.model.background import background_among
from tailwise.model.boxes import boxes_in
from tailwise.model.closer_look import CloserEncoder
from tailwise.model.pooling import Pooling
from tailwise.model.subject import Finder

LEAST_HELD_OUT = 100  # on fewer images, no gain could be told from luck
_LEAST_PATCHES = 64  # a coarser grid cannot place a small subject
_SECOND_LOOKS = 0.45  # the share of images that get one, which bounds the cost of predicting
_SIZES_SAMPLED = 50
_TRIAL_SHARE, _LEAST_IN_TRIAL, _MOST_IN_TRIAL = 0.2, 400, 2000
_PROMISING_GAIN = 0.02  # in log-likelihood


class Member(NamedTuple):
    """A learner in a blend, by the view that it reads."""

    view: str
    block: int | None = None  # whose patches it pools


HEAD, SUBJECT, EVIDENCE = Member("whole"), Member("subject"), Member("evidence")
CLOSER = EVIDENCE, SUBJECT  # which are kept or dropped together


def reads_patches(options: Options) -> bool:
    """Say whether the options allow any member beside the head."""
    return options.pretrained and options.pooling and options.head == "cosine"


def tries_members(options: Options, images: ImageSet) -> bool:
    """Say whether the options allow members, and enough images are held out to judge them."""
    return reads_patches(options) and held_out_count(images) >= LEAST_HELD_OUT


def held_out_count(images: ImageSet) -> int:
    """Count the images that members are judged on: those of the folds, or else of val."""
    folded = sum(len(fold.scored) for fold in folds_of(images.split("train")))
    return folded or len(images.split("val"))


def background_number(options: Options, images: ImageSet) -> int | None:
    named = background_among(images.classes, options.background)
    return images.classes.index(named) if named else None


class Members:
    """The closer look, and a pooling for each block. Fits are kept, for blends with other heads."""

    def __init__(self, encoder: Encoder, images: ImageSet, options: Options) -> None:
        self.tokens, self.images = PatchTokens(encoder, images), images
        self.finder: Finder | None = None
        self.background = background_number(options, images)
        learners = self._closer_look(encoder, 1 if options.thorough else _SECOND_LOOKS)
        self.learners = {member: CachedLearner(learner) for member, learner in learners.items()}
        self._pool_under(options)

    def under(self, options: Options) -> "Members":
        """Return the members of another loss or seed, which share all that those leave the same."""
        other = copy(self)
        other._pool_under(options)
        return other

    def _pool_under(self, options: Options) -> None:
        self.pooling_trainer = PoolingTrainer(options, self.tokens)
        self.learners = self.learners | {
            Member(HEAD.view, block): CachedLearner(LearntPooling(self.pooling_trainer, block))
            for block in self.tokens.blocks
        }

    def embedded(
        self, closer: bool, poolings: Sequence[Pooling], width: int, images: ImageSet
    ) -> ImageSet:
        """Return the images with a blend's columns, which end with the first `width` of theirs."""
        pooled = self.tokens.pooled(images, poolings, width)
        return self._subjects(images).beside(pooled) if closer else pooled

    def _closer_look(self, encoder: Encoder, most_share: float) -> dict[Member, Learner]:
        training = self.tokens.sampled(self.images.split("train"))
        if not _has_more_to_see(encoder, training):
            return {}
        # With no class for nothing, the commonest is the likeliest to be one, such as `good`.
        commonest = int(self.images.split("train").counts.argmax())
        background = commonest if self.background is None else self.background
        self.finder = learn_finder(encoder, self.tokens, training, background, most_share)
        closer = CloserEncoder(encoder, self.finder)
        self._subjects = ViewColumns(closer, slice(len(CLOSER)), "Looking closer")
        learners: dict[Member, Learner] = {
            EVIDENCE: EvidenceHead(self._subjects, self.tokens.sampled, background),
            SUBJECT: SubjectHead(self._subjects, self.tokens.sampled, self.background),
        }
        if not _is_promising([*learners.values()], training):
            return {}
        self._subjects(training)  # here, with every core and a progress bar
        return learners


def _has_more_to_see(encoder: Encoder, training: ImageSet) -> bool:
    """A crop shows nothing new of an image that is cut out already, or was enlarged to fit."""
    if (
        encoder.grids[max(encoder.grids)][0] < _LEAST_PATCHES
        or boxes_in(training.entries) != "none"
    ):
        return False
    return usual_side(encoder, training) > encoder.image_size


def usual_side(encoder: Encoder, images: ImageSet) -> float:
    """Return the median of the longer side of the pictures, as they are decoded."""
    some = images.entries[:: 1 + len(images) // _SIZES_SAMPLED]
    return float(np.median([max(s[:2]) for s in picture_sizes(encoder, [e.path for e in some])]))


def _is_promising(closer: Sequence[Learner], training: ImageSet) -> bool:
    """Try it in closed form on a sample, before most images have paid for a second look."""
    wanted = np.clip(_TRIAL_SHARE * len(training), _LEAST_IN_TRIAL, _MOST_IN_TRIAL)
    some = training.sample(int(wanted))
    if len(some) == len(training) or not (folds := list(folds_of(some))):
        return True
    stack = held_out_stack([*closer, ClosedForm()], some, folds, some[:0], first=1)
    return stack.likelihood() - stack.only([len(closer)]).likelihood() > _PROMISING_GAIN
