"""The bursts among a model's test images, and their near-copies among its training images."""

from dataclasses import replace

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import embed, share_in_store
from tailwise.collection.grouping.units import mark_units
from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.paths.identities import identities
from tailwise.runs.run import Run

_SAMPLED = 200
_ALWAYS_AFFORDABLE = 2000  # training images to put through the backbone again


def mark_near_copies(run: Run, images: ImageSet, encoder: Encoder) -> Manifest | None:
    """Give `images` their bursts. Returns them with the training images, if those were searched.

    Nothing is searched for a run that was trained without looking for bursts.
    """
    if run.has_config and not (run.options.find_bursts and run.options.pretrained):
        return None
    training = [replace(e) for e in run.entries if e.split == "train" and not e.reason]
    any_new = not {e.digest for e in training}.issuperset(e.digest for e in images.entries)
    if training and any_new and _affordable(encoder, training, len(images)):
        found = identities([entry.path for entry in training])
        training = [e for e in training if e.path in found and found[e.path].digest == e.digest]
        if len(training) > 1:
            together = embed(encoder, training, images.classes, "Looking for near-copies").joined(
                images
            )
            mark_units(together)
            return Manifest(list(together.entries))
    if len(images) > 1:
        mark_units(images)
    return None


def _affordable(encoder: Encoder, training: list[Entry], scored: int) -> bool:
    """The search may double the work of scoring, but must not repeat that of training."""
    sample = [entry.path for entry in training[:: 1 + len(training) // _SAMPLED]]
    if len(training) * (1 - share_in_store(encoder, sample)) <= max(_ALWAYS_AFFORDABLE, scored):
        return True
    console.note(
        "Not looking for near-copies of the training images, since their features are not in the "
        "store. `tailwise embed TRAINING_IMAGES --run RUN --out FILE.npz` puts them there."
    )
    return False
