"""Features, bursts and splits: what train and compare need before they fit anything."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import embed
from tailwise.collection.grouping.name_ids import guess_name_id
from tailwise.collection.grouping.units import mark_units
from tailwise.collection.image_set import UNLABELLED, ImageSet
from tailwise.config import Options, sized
from tailwise.cores import single_threaded
from tailwise.data.groups.found_groups import announcement
from tailwise.data.reading import UNKNOWN_CLASS
from tailwise.data.split import assign_folds, hold_out
from tailwise.errors import TailwiseError
from tailwise.learning.engine import Engine
from tailwise.learning.frozen_backbone import frozen_backbone
from tailwise.learning.learners.members import reads_patches
from tailwise.learning.shared_extraction import fill_store
from tailwise.learning.torch_encoder import new_backbone
from tailwise.model.network import Network
from tailwise.runs.setup import Setup

_SIDE_FOR_PIXEL_BURSTS = 16


@dataclass(frozen=True)
class Embedding:
    """A run's images, and the backbone as it was when it gave their features."""

    images: ImageSet
    network: Callable[[], Network]
    encoder: Encoder


def searches_bursts(options: Options) -> bool:
    """The published recipes make no split and start from no weights, so they do not."""
    return options.find_bursts and bool(options.pretrained or options.holdout)


def embed_images(setup: Setup, engine: Engine) -> Embedding | None:
    """Call in every process. Only the first gets features, and only if the run needs any."""
    options, entries = setup.options, setup.manifest.used()
    if options.mode != "frozen" and (setup.work or not searches_bursts(options)):
        new_backbone(options)  # a bad one is refused before anything is written
        return None
    if not options.pretrained:  # a random network's features say less than the pixels do
        size = min(options.image_size, _SIDE_FOR_PIXEL_BURSTS)
        options = replace(options, backbone="pixels", image_size=size, precision="float32")
    encoder, network = frozen_backbone(options, engine.device)
    if not reads_patches(options):
        encoder = encoder.with_tokens_of(())
    fill_store(encoder, (entry.path for entry in entries), len(entries), engine)
    if engine.rank:
        return None
    images = embed(encoder, entries)
    if len(images) < len(entries):
        if setup.work or len(images.classes) < 2:
            raise TailwiseError("Images changed or went while they were being read. Try again.")
        for row in np.flatnonzero(images.labels == UNLABELLED):
            images.entries[row].reason = UNKNOWN_CLASS
    return Embedding(images[images.labels != UNLABELLED], network, encoder)


def split(setup: Setup, embedding: Embedding | None, engine: Engine) -> Setup:
    """Find the bursts, make the folds or the hold-out, and suit the options to what is left."""
    options, manifest = setup.options, setup.manifest
    if setup.work:
        return setup

    def decide() -> Setup:
        if embedding and searches_bursts(options):
            if rule := None if options.group_column else guess_name_id(embedding.images):
                rule.name_groups(manifest)
                console.note(announcement(rule, manifest.used()))
            mark_units(embedding.images, within_groups=bool(rule))
        if options.mode == "frozen":
            assign_folds(manifest.used("train"), options.seed)
        elif options.holdout and not manifest.used("val"):
            hold_out(manifest.used("train"), options.holdout, options.seed)
        return replace(setup, options=sized(options, len(manifest.used("train")), engine.world))

    decided = engine.on_first(decide)
    return decided if engine.rank else replace(decided, manifest=manifest)


def holds_out(setup: Setup, *splits: str) -> bool:
    """Whether some image is in a fold, or in one of these splits."""
    return any(e.split in splits or e.fold is not None for e in setup.manifest.used())


def threads_for(options: Options) -> AbstractContextManager[None]:
    """Fits on fixed features are small, so they run side by side with one thread each."""
    return single_threaded() if options.mode == "frozen" else nullcontext()
