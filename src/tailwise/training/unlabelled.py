"""train --unlabelled: fit with and without the pool, and keep it only on a clear gain."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise import console
from tailwise.arrays import slices
from tailwise.collection.collection import Gallery
from tailwise.collection.features.encodings import room_for_tokens
from tailwise.collection.features.store import Features, new_matrix
from tailwise.collection.image_set import ImageSet
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.manifest import Entry
from tailwise.errors import TailwiseError
from tailwise.files import write_text
from tailwise.labelling.picking import Bursts
from tailwise.labelling.pool_reader import PoolReader, gallery_of, unlabelled_of
from tailwise.learning.engine import Engine
from tailwise.learning.learners.learner import CachedLearner, Learner
from tailwise.runs.run import Run
from tailwise.runs.run_folder import FOLDS, HISTORY
from tailwise.runs.setup import Setup
from tailwise.training.fitting import Fitted, fit_and_score, learner_for
from tailwise.training.self_teaching import PerFoldFallback, SelfTaught, doubtful_folds
from tailwise.training.splitting import Embedding

_MOST_IMAGES = 50_000
_AT_ONCE = 2048
# In the units of `Closeness`. Losing an image costs little, and a leak would flatter the scores.
_NEAR_A_LABELLED_IMAGE = 0.6


def with_pool(
    learner: Learner,
    setup: Setup,
    embedding: Embedding,
    images: ImageSet,
    work: Path,
    engine: Engine,
) -> tuple[Fitted, dict[str, Any]]:
    """The model to keep, and what metrics.json says of the pool."""
    options, manifest = setup.options, setup.manifest
    plain = fit_and_score(learner := CachedLearner(learner), images, options)
    listing = unlabelled_of(options)
    listing.group_as(Run(work).group_rule)
    facts: dict[str, Any] = {"pool": options.unlabelled, "images": len(listing), "set_aside": 0}
    facts |= {"used": 0, "kept": False, "without": None, "with": None, "checked_on": None}
    if (before := _held_out_score(plain)) is None:
        return plain, facts

    most = _MOST_IMAGES
    if plain.fit.is_blend:  # each fold reads their tokens again
        most = int(np.clip(room_for_tokens(embedding.encoder) - len(images), _AT_ONCE, most))
    stride = -(-len(listing) // most)
    gallery = gallery_of(embedding.images, images.width, wanted := -(-len(listing) // stride))
    fill = PoolReader(gallery, embedding.encoder, listing, manifest.entries, stride)
    pool = _Pool(gallery, images.width, wanted)
    with console.progress("Computing features of the unlabelled images", wanted) as advance:
        fill(advance, keep=pool.keep)
    if gallery.unreadable == gallery.seen:
        raise TailwiseError(
            f"No image of --unlabelled {options.unlabelled} could be read ({fill.first_failure}). "
            "Check its paths."
        )
    fill.warn_of_failures()
    pool.set_aside(LabelsFile(options.labels).standing(setup.label_rows))
    facts["set_aside"] = gallery.seen - gallery.unreadable - len(pool.usable)
    facts["checked_on"] = "val" if manifest.used("val") else "cross-validation"
    facts["without"] = facts["with"] = before
    if not len(pool.usable):
        return plain, facts

    # Under a name that changes with the pool, so that --resume never continues on other images.
    own_work = work / FOLDS / f"unlabelled-{pool.checksum:08x}"
    quiet = replace(options, tensorboard=False)
    head = learner_for(quiet, images, own_work, engine)
    taught = CachedLearner(teacher := SelfTaught(learner, head, pool.images(images)))
    fitted = fit_and_score(taught, images, options)
    facts["with"] = _held_out_score(fitted)
    doubtful = doubtful_folds(plain.held_out, fitted.held_out, images.split("train"))
    if doubtful is None or not teacher.used:
        return plain, facts
    if doubtful:
        fair = fit_and_score(PerFoldFallback(learner, taught, doubtful), images, options)
        fitted = replace(fair, seconds=fitted.seconds)
    if not fitted.fit.only_pooled:
        write_text(work / HISTORY, (own_work / HISTORY).read_text(encoding="utf-8"))
    return fitted, facts | {"kept": True, "used": teacher.used, "with": _held_out_score(fitted)}


class _Pool:
    """The unlabelled images' features, and which of them may be learnt from."""

    def __init__(self, gallery: Gallery, width: int, room: int) -> None:
        self._gallery, self._matrix = gallery, new_matrix(room, width)
        self.usable = np.arange(0)  # by their numbers in the gallery
        self.checksum = 0

    def keep(self, numbers: slice, features: Features) -> None:
        rows = self._matrix[numbers.start - self._gallery.known :][: len(features)]
        rows[:] = features[:, : rows.shape[1]]
        self.checksum = zlib.crc32(rows.tobytes(), self.checksum)

    def set_aside(self, decisions: Sequence[Decision]) -> None:
        """Some fold holds out each labelled image, so none may have a relative in the pool."""
        gallery, count = self._gallery, len(self._gallery)
        bursts, groups = Bursts(gallery, gallery.labels(count)), gallery.groups(count)
        pool = np.arange(gallery.known, count)
        near = [
            bursts.repeats(pool[s], _NEAR_A_LABELLED_IMAGE) for s in slices(len(pool), _AT_ONCE)
        ]
        related = np.concatenate([np.ones(gallery.known, bool), *near])
        related |= (groups != 0) & np.isin(groups, groups[: gallery.known])
        left_out = gallery.subjects([d for d in decisions if not d.label], count)
        related[[number for number in left_out if number >= 0]] = True
        for numbers in (bursts.numbers, gallery.scenes.bursts(count)):
            related |= np.isin(numbers, numbers[related])
        self.usable = np.flatnonzero(~related)

    def images(self, labelled: ImageSet) -> ImageSet:
        """The usable ones, with the columns and the classes of `labelled`."""
        pictures = map(self._gallery.picture, self.usable.tolist())
        images = ImageSet.of(
            [Entry(p.path, "", digest=p.digest) for p in pictures], labelled.classes
        )
        rows = self.usable - self._gallery.known
        return replace(images, matrix=self._matrix, rows=rows, widths=labelled.widths)


def _held_out_score(fitted: Fitted) -> float | None:
    if not fitted.held_out.scores:
        return None
    score: float | None = fitted.held_out.metrics(None)["balanced_accuracy"]
    return score
