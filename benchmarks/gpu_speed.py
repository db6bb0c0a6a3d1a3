"""How well a GPU is kept busy, in training by `cifar-lt` and in computing features of photos.

It makes up its own images, and downloads only the default backbone.
"""

import os
import sys
import tempfile
import time
from itertools import tee
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from benchmarks.common.results import save
from tailwise.collection.features.extraction import extract
from tailwise.collection.image_set import ImageSet
from tailwise.config import resolve
from tailwise.data.manifest import Entry
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import pick_device, tuned_convolutions, uses_bf16
from tailwise.learning.learners.tuning import image_trainer
from tailwise.learning.loop import replay, sources
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.torch_encoder import TorchEncoder, new_backbone, usual_readout
from tailwise.model.scorer import HeadSpec
from tailwise.runs.run import options_given


def write_images(folder, count, size, suffix):
    """Write smooth noise, which compresses about as a photo does."""
    folder.mkdir()
    random, paths = np.random.default_rng(0), [f"{folder}/{n}{suffix}" for n in range(count)]
    for path in paths:
        Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).resize(size).save(path)
    return paths


def per_second(count, action):
    torch.cuda.synchronize()
    started = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return count / (time.perf_counter() - started)


def training(paths, device):
    options = resolve(options_given({}, "cifar-lt"))
    images = ImageSet.of([Entry(path, str(number % 100)) for number, path in enumerate(paths)])
    head, engine = TrainableHead(HeadSpec.of(options, 64, 100)), Engine.alone(device)
    engine.bf16 = uses_bf16("auto", device)
    trainer = image_trainer(new_backbone(options), head, images, options, engine)
    trainer.model.train()

    def epoch():
        batches, ahead = tee(trainer.plan.batches(0, 0, 1))
        for batch, views in zip(batches, trainer.source.load(ahead), strict=True):
            trainer.step(batch, views)

    with tuned_convolutions(device):
        epoch()
        return np.median([per_second(len(paths), epoch) for _ in range(3)])


def features(paths, device):
    """Return the speed from files to the store, and that of the network alone."""
    readout = usual_readout(new_backbone(resolve({})))
    encoder = TorchEncoder(readout, False, device, stored=True)
    blank = [np.random.default_rng(0).integers(0, 256, (3, 224, 224), np.uint8)] * len(paths)

    def alone():
        for _ in encoder.run(np.asarray, blank):
            pass

    def from_files():
        for _ in extract(encoder, ((path, None) for path in paths)):
            pass

    alone()
    return per_second(len(paths), from_files), per_second(len(paths), alone)


def main(*, photos: int = 3000):
    if (device := pick_device("auto")).type != "cuda":
        sys.exit("Skipped: torch sees no NVIDIA GPU.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TAILWISE_CACHE"] = f"{scratch}/cache"
        small = write_images(Path(scratch, "small"), 32 * 256, (32, 32), ".png")
        with (
            mock.patch.object(replay, "_PLAIN_CALLS", sys.maxsize),
            mock.patch.object(sources, "_PIXELS_AT_ONCE", 0),
        ):
            plain = training(small, device)
        rows = [["`cifar-lt`, against plain steps", training(small, device), plain]]
        large = write_images(Path(scratch, "large"), photos, (448, 336), ".jpg")
        rows.append(["Features of photos, against decoded pixels", *features(large, device)])
    cells = [[name, f"{ours:,.0f}", f"{ours / other:.2f}"] for name, ours, other in rows]
    save("gpu-speed", ["Work", "Images a second", "Ratio"], cells, on_gpu=True)
