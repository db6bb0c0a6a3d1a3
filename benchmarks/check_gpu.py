"""Check that tailwise works on this machine's GPU, by holding its results against the CPU's.

It makes up its own images, and downloads only the default backbone.
"""

import copy
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

import tailwise
from tailwise.config import Options, resolve
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.hardware import exact_convolutions, memory_format, pick_device, uses_bf16
from tailwise.learning.loop.training_loop import Trainer
from tailwise.learning.torch_encoder import TorchEncoder, usual_readout
from tailwise.losses._registry import CLASSIFIER_LOSSES, CONTRASTIVE_LOSSES, Setting
from tailwise.runs.run import options_given

CPU = torch.device("cpu")
COUNTS = {"train": [60, 20, 8], "test": [10, 10, 10]}


def write_images(folder):
    """Each class is a pattern of coloured blocks, under noise."""
    random = np.random.default_rng(0)
    patterns = random.uniform(40, 215, (3, 4, 4, 3))
    for split, counts in COUNTS.items():
        for label, count in enumerate(counts):
            (home := folder / split / f"class-{label}").mkdir(parents=True)
            for number in range(count):
                blocks = (patterns[label] + random.normal(0, 20, (4, 4, 3))).clip(0, 255)
                Image.fromarray(blocks.astype(np.uint8)).resize((64, 64)).save(
                    home / f"{number}.png"
                )
    return folder


def assert_close(ours, cpus, share):
    gap = float((ours.cpu() - cpus).norm() / cpus.norm())
    assert gap <= share, f"differs from the CPU by {gap:.1e}"


def losses(device):
    x, y = torch.randn(64, 8), torch.randint(8, (64,))
    setting = Setting([500, 200, 80, 30, 10, 5, 2, 1], 1, 20, 8, 0.1)
    for build in (CLASSIFIER_LOSSES | CONTRASTIVE_LOSSES).values():
        gradients = []
        for place in (device, CPU):
            rows = x.to(place, copy=True).requires_grad_()
            gradients += torch.autograd.grad(build(setting).to(place)(rows, y.to(place)), rows)
        assert_close(*gradients, 1e-3)


def batchnorm_gradients(device):
    backbone = create_backbone(resolve(options_given({"image_size": 24}, "cifar-lt")))
    gradients = []
    pixels, errors = 255 * torch.rand(16, 3, 24, 24), torch.randn(16, 64)
    for place in (device, CPU):
        moved = copy.deepcopy(backbone).to(place, memory_format=memory_format(place)).train()
        with exact_convolutions():
            moved(pixels.to(place)).backward(errors.to(place))
        gradients.append(torch.cat([p.grad.flatten() for p in moved.parameters()]))
    assert_close(*gradients, 0.05)  # rounding moves a few of the ReLUs' inputs across zero


def features(device, network):
    def encoded(place, bf16):
        encoder = TorchEncoder(usual_readout(backbone), bf16, place, stored=False)
        return torch.from_numpy(np.stack([*encoder.encode(lambda image: image, pixels)]))

    backbone = create_backbone(resolve(network))
    pixels = [*np.random.default_rng(0).integers(0, 256, backbone.blank_batch().shape, np.uint8)]
    cpus = encoded(CPU, False)
    assert_close(encoded(device, False), cpus, 1e-3)
    if uses_bf16("auto", device):
        assert_close(encoded(device, True), cpus, 0.1)


def learns(data, out, **options):
    """A run finds the classes, and its model answers alike on the device and on the CPU."""
    assert tailwise.train(data, out, **options)["balanced_accuracy"] > 0.8, "it did not learn"
    images = sorted(data.glob("test/*/*.png"))[::4]
    ours, cpus = (
        torch.tensor([r["confidence"] for r in tailwise.load(out, device=place).predict(images)])
        for place in (options["device"], "cpu")
    )
    assert_close(ours, cpus, 0.01)


def resumes(data, out, **options):
    def interrupted(trainer, *arguments):
        if trainer._step == 2:
            signal.raise_signal(signal.SIGINT)
        step(trainer, *arguments)

    step = Trainer.step
    with mock.patch.object(Trainer, "step", interrupted), suppress(KeyboardInterrupt):
        tailwise.train(data, out, **options)
    assert (out / "checkpoint.pt").exists(), "it left no checkpoint"
    learns(data, out, resume=True, **options)


def checks(device, network, folder):
    data = write_images(folder / "data")
    trained = network | {"device": str(device), "batch_size": 16, "epochs": 2}
    recipe = {"recipe": "cifar-lt", "image_size": 16, "batch_size": 16, "epochs": 20, "lr": 0.02}
    runs = {
        "Frozen mode": network | {"device": str(device)},
        "Adapter mode": trained | {"mode": "adapter"},
        "Full mode": trained | {"mode": "full", "rare_augment": True},
        "ResNet-32 from scratch": recipe | {"device": str(device), "augment": ["crop"]},
    }
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        runs["The second GPU"] = trained | {"mode": "adapter", "device": "cuda:1"}
        runs["Two GPUs"] = trained | {"mode": "adapter", "device": "cuda", "devices": 2}
    yield "Every loss's gradient", partial(losses, device)
    yield "BatchNorm's gradients", partial(batchnorm_gradients, device)
    yield "The backbone's features", partial(features, device, network)
    for name, options in runs.items():
        yield name, partial(learns, data, folder / name, **options)
    yield "Ctrl-C and --resume", partial(resumes, data, folder / "resumed", **runs["Adapter mode"])


def main(*, device: str = "auto", backbone: str = Options.backbone, image_size: int = 224):
    network, asked = {"backbone": backbone, "image_size": image_size}, device
    if (device := pick_device(asked)) == CPU and asked == "auto":
        sys.exit("torch sees no GPU. docs/devices.md says how to install a build that does.")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"tailwise {tailwise.__version__}, torch {torch.__version__}, {sys.platform}, {name}")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for title, check in checks(device, network, Path(folder)):
            started, outcome = time.monotonic(), "ok"
            torch.manual_seed(0)
            try:
                check()
            except Exception:
                traceback.print_exc()
                failures, outcome = failures + 1, "FAILED"
            print(f"{outcome:6} {time.monotonic() - started:4.0f} s  {title}", flush=True)
    sys.exit(bool(failures))
