"""train --unlabelled: fit with and without the pool, and keep it only on a clear gain."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise import console
from tailwise.arrays import slices
from tailwise.collection.collection import Collection
from tailwise.collection.features.encodings import room_for_tokens
from tailwise.collection.image_set import UNLABELLED, ImageSet
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.errors import TailwiseError
from tailwise.files import write_text
from tailwise.labelling.picking import Bursts
from tailwise.labelling.pool_reader import PoolReader, unlabelled_of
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
_HEAD = "head"  # the view that a head reads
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
    views = {_HEAD: lambda features: features[:, : images.width]}
    reader = PoolReader(embedding.encoder, listing, manifest.entries, stride)
    reader.start(embedding.images, images.width, views=views)
    with console.progress("Computing features of the unlabelled images", reader.total) as advance:
        reader.read(advance)
    if reader.unreadable == reader.seen:
        raise TailwiseError(
            f"No image of --unlabelled {options.unlabelled} could be read "
            f"({reader.first_failure}). Check its paths."
        )
    reader.warn_of_failures()
    pool = _Pool(reader.collection, LabelsFile(options.labels).standing(setup.label_rows))
    facts["set_aside"] = reader.seen - reader.unreadable - len(pool.usable)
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
    """The unlabelled images that may be learnt from."""

    def __init__(self, collection: Collection, decisions: Sequence[Decision]) -> None:
        """Some fold holds out each labelled image, so none may have a relative in the pool."""
        self._collection, count = collection, len(collection)
        labels, groups = collection.given(count)[1], collection.groups[:count]
        bursts, related = Bursts(collection, labels), labels != UNLABELLED
        pool, known_groups = np.flatnonzero(~related), groups[related]
        for some in (pool[part] for part in slices(len(pool), _AT_ONCE)):
            related[some] = bursts.repeats(some, _NEAR_A_LABELLED_IMAGE)
        related |= (groups != 0) & np.isin(groups, known_groups)
        related[[*collection.under([d for d in decisions if not d.label]).decided]] = True
        for numbers in (bursts.numbers, collection.bursts(count)[0]):
            related |= np.isin(numbers, numbers[related])
        self.usable = np.flatnonzero(~related)
        self.checksum = zlib.crc32(collection.turns[pool].tobytes())

    def images(self, labelled: ImageSet) -> ImageSet:
        """The usable ones, with the columns and the classes of `labelled`."""
        images = ImageSet.of([self._collection[n] for n in self.usable.tolist()], labelled.classes)
        matrix = self._collection.features[_HEAD]
        return replace(images, matrix=matrix, rows=self.usable, widths=labelled.widths)


def _held_out_score(fitted: Fitted) -> float | None:
    if not fitted.held_out.scores:
        return None
    score: float | None = fitted.held_out.metrics(None)["balanced_accuracy"]
    return score
