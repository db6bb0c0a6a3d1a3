"""train --thorough: say what it will take, fetch the networks, and add a second stage."""

from collections.abc import Callable
from functools import partial

from tailwise import console
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options
from tailwise.learning.engine import Engine
from tailwise.learning.learners.candidates import announce, candidates, load
from tailwise.learning.learners.learner import Learner
from tailwise.learning.learners.members import background_number, held_out_count
from tailwise.learning.learners.thorough import Thorough, trial_sample
from tailwise.training.splitting import Embedding

_LEAST_HELD_OUT = 20


def prepare_thorough(
    options: Options, embedding: Embedding | None, engine: Engine
) -> Callable[[Learner, ImageSet], Thorough] | None:
    """Return what wraps the default learner. A failed download then costs no training."""
    if not (options.thorough and embedding):
        return None
    if held_out_count(embedding.images) < _LEAST_HELD_OUT:
        console.warn(
            f"--thorough is left out: judging it takes {_LEAST_HELD_OUT} held-out images. "
            "Add images from more groups, or a val split."
        )
        return None
    encoder, training = embedding.encoder, embedding.images.split("train")
    tried = candidates(options, encoder, training)
    announce(tried, encoder, len(trial_sample(training)), len(embedding.images))
    loaded = [load(one, options, engine.device) for one in tried]
    return partial(Thorough, encoder, loaded, background_number(options, training))
