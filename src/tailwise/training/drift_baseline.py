"""Recording how a run's images look, so that its model can notice drift."""

import numpy as np

from tailwise.answers.drift import fit_baseline
from tailwise.collection.features.appearances import appearances
from tailwise.collection.features.extraction import extract_again
from tailwise.collection.image_set import ImageSet
from tailwise.model.baseline import Baseline, monitored
from tailwise.model.model import Model
from tailwise.prediction.encoders import encoder_of
from tailwise.training.fitting import Fitted
from tailwise.training.splitting import Embedding

_MOST_IMAGES, _MOST_TO_ENCODE_AGAIN = 4000, 1000


def baseline_of(
    model: Model, fitted: Fitted, embedding: Embedding | None, device: str
) -> Baseline | None:
    """Use only images that the backbone did not train on, and never the test split."""
    if not model.thresholds:
        return None
    if embedding and not fitted.fit.backbone:
        images = embedding.images.split("train", "val").sample(_MOST_IMAGES)
        scenes = images.scenes[images.rows]
    else:
        held_out = list(fitted.held_out.entries)
        images = ImageSet.of(held_out, model.classes).sample(_MOST_TO_ENCODE_AGAIN)
        encoder = fitted.fit.encoder or encoder_of(model.network, None, device)
        chunks = extract_again(encoder, images.entries, "Recording how the images look")
        scenes = np.concatenate([chunk.features[:, -encoder.widths[-1] :] for chunk in chunks])
    values = monitored(appearances([entry.path for entry in images.entries]), scenes)
    read = np.isfinite(values).all(1) & (images.labels >= 0)  # a file may have gone meanwhile
    if not read.any():
        return None
    return fit_baseline(values[read], images.labels[read], images.units[read], len(model.classes))
