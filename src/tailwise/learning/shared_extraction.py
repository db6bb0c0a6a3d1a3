"""The one extraction loop, with its work shared between the processes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import extract
from tailwise.collection.features.store import Features
from tailwise.collection.image_set import ImageSet
from tailwise.console import progress
from tailwise.data.images import Pixels, UnreadableImage
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.readout import Readout
from tailwise.learning.engine import Engine
from tailwise.learning.torch_encoder import TorchEncoder


def fill_store(encoder: Encoder, paths: Iterable[str], total: int, engine: Engine) -> None:
    """Each process computes its share, so that the first then finds every image in the store."""
    if engine.world > 1 and encoder.key:
        share = islice(paths, engine.rank, None, engine.world)
        with progress("Computing features", len(range(engine.rank, total, engine.world))) as step:
            for _ in extract(encoder, ((path, None) for path in share), step):
                pass
        engine.any(True)  # wait for the slowest


def embedded_by(
    backbone: Backbone,
    images: ImageSet,
    engine: Engine,
    exact: bool = False,
    pixels: Pixels | None = None,
) -> ImageSet:
    """With a training backbone's output as features, in every process. No share is padded.

    `pixels` are those of the images, if they have been decoded already.
    """
    encoder = TorchEncoder(Readout(backbone, ()), engine.bf16 and not exact, engine.device, False)
    share = slice(engine.rank, None, engine.world)
    if pixels is None:
        mine = list(_rows(encoder, [entry.path for entry in images.entries[share]]))
    else:
        mine = list(encoder.encode(np.asarray, list(pixels[share])))
    matrix = np.empty((len(images), encoder.width), np.float32)
    for rank, rows in enumerate(engine.gather_objects(np.array(mine, np.float32))):
        matrix[rank :: engine.world] = rows.reshape(-1, encoder.width)
    return replace(images, matrix=matrix, rows=np.arange(len(images)), widths=encoder.widths)


def _rows(encoder: Encoder, paths: list[str]) -> Iterator[Features | None]:
    with progress("Scoring images", len(paths)) as advance:
        for chunk in extract(encoder, ((path, path) for path in paths), advance):
            for path, failure in zip(chunk.items, chunk.failures, strict=True):
                if failure:
                    raise UnreadableImage(path, failure)
            yield from chunk.features
