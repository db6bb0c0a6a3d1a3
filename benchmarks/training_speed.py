"""A `cifar-lt` epoch, augmentation included, against plain PyTorch in the same run."""

import os
import time
from functools import partial
from itertools import islice, tee

import torch
from torch.nn.functional import cross_entropy
from torchvision import transforms

from benchmarks.common.data import data
from benchmarks.common.plain import DirectProCo
from benchmarks.common.results import save
from tailwise import load_image, process
from tailwise.collection.image_set import ImageSet
from tailwise.config import resolve
from tailwise.data.reading import read_training_data
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.backbones.fused.build import kernels
from tailwise.learning.backbones.resnet32 import ResNet32
from tailwise.learning.engine import launch
from tailwise.learning.hardware import uses_bf16
from tailwise.learning.learners.tuning import image_trainer
from tailwise.learning.loop.head import TrainableHead
from tailwise.model.scorer import HeadSpec
from tailwise.runs.run import options_given

OPTIONS = resolve(options_given({"device": "cpu"}, "cifar-lt"))


def plain_epoch(training, steps):
    """float32, torchvision transforms one image at a time, and the direct formula."""
    ending = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.2] * 3)]
    flip, cutout = (
        transforms.RandomHorizontalFlip(),
        transforms.RandomErasing(1, (0.25, 0.25), (1, 1)),
    )
    auto = transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10, fill=128)
    jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    first = transforms.Compose([transforms.RandomCrop(32, 4), flip, auto, *ending, cutout])
    crop, grey = transforms.RandomResizedCrop(32), transforms.RandomGrayscale(0.2)
    other = transforms.Compose([crop, flip, jitter, grey, *ending])
    images, nn = [load_image(entry.path) for entry in training.entries], torch.nn
    labels = torch.from_numpy(training.labels)
    encoder, classifier = ResNet32(), nn.Linear(64, 100)
    projection = nn.Sequential(
        nn.Linear(64, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128)
    )
    everything = nn.ModuleList([encoder, classifier, projection])
    optimizer = torch.optim.SGD(everything.parameters(), 0.01, 0.9, weight_decay=2e-4)
    proco = DirectProCo(labels.bincount().float(), 128)

    started = time.perf_counter()
    for rows in torch.randperm(len(images)).split(256)[:steps]:
        views = torch.stack([view(images[i]) for view in (first, other, other) for i in rows])
        # Layer by layer, because the encoder's own pass would take the fused kernels.
        features, y = encoder.blocks(encoder.stem(views).relu_()).mean((2, 3)), labels[rows]
        loss = cross_entropy(classifier(features[:256]) + proco.log_prior, y)
        optimizer.zero_grad()
        (loss + proco(projection(features[256:]), y.repeat(2))).backward()
        optimizer.step()
    return time.perf_counter() - started


def our_epoch(training, steps, engine):
    """The epoch's seconds, and the part of them inside the encoder's two passes."""
    backbone, head = create_backbone(OPTIONS), TrainableHead(HeadSpec.of(OPTIONS, 64, 100))
    trainer, marks = image_trainer(backbone, head, training, OPTIONS, engine), []

    def mark(*_):
        marks.append(time.perf_counter())

    def after_forward(module, inputs, output):
        mark()
        output.register_hook(mark)

    backbone.register_forward_pre_hook(mark)
    backbone.register_forward_hook(after_forward)
    next(backbone.parameters()).register_hook(mark)  # the last gradient to be computed
    trainer.model.train()
    batches, ahead = tee(islice(trainer.plan.batches(0, 0, 1), steps))
    started = time.perf_counter()
    for batch, views in zip(batches, trainer.source.load(ahead), strict=True):
        trainer.step(batch, views)
    return time.perf_counter() - started, sum(marks[1::2]) - sum(marks[::2])


def main(*, steps: int = 42):
    training = ImageSet.of(read_training_data(data("cifar100-lt"), OPTIONS).used("train"))
    plain = plain_epoch(training, steps)  # first: training changes the allocator for good
    process.claim()
    switches = {"PyTorch's": "0"}
    bf16 = uses_bf16(OPTIONS.precision, torch.device("cpu"))
    if kernels(torch.bfloat16 if bf16 else torch.float32):
        switches["Fused kernels"] = "1"
    rows = []
    for layers, switch in switches.items():
        os.environ["TAILWISE_FUSED_KERNELS"] = switch
        ours, network = launch(OPTIONS, partial(our_epoch, training, steps))
        seconds = [f"{plain:.0f}", f"{ours:.0f}"]
        rows.append([layers, *seconds, f"{plain / ours:.1f}", f"{network / ours:.0%}"])
    header = ["Plain PyTorch, s", "tailwise, s", "Ratio", "Network's share of the step"]
    save("training-speed", ["tailwise's layers", *header], rows)
