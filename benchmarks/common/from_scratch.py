"""The small data sets and the short training runs behind the `small-lt` recipe."""

from functools import cache

import numpy as np
import torch

from benchmarks.common.data import data
from benchmarks.common.runs import remembered
from tailwise.collection.image_set import ImageSet
from tailwise.commands.compare import METHODS
from tailwise.config import read_recipe, resolve
from tailwise.data.reading import read_training_data
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import uses_bf16
from tailwise.learning.learners.tuning import TunedBackbone

NAMES = {
    "cross-entropy": "Cross-entropy",
    "logit-adjusted": "Logit adjustment",
    "supcon": "SupCon",
    "proco": "ProCo",
}
# Each set's folder, and the step between the classes that are kept, in alphabetical order.
SETS = {"fashion-lt": ("fashion-lt", 1), "cifar20-lt": ("cifar100-lt", 5)}


@cache
def images_of(name):
    folder, step = SETS[name]
    entries = read_training_data(data(folder), resolve({})).used()
    classes = sorted({entry.label for entry in entries})[::step]
    return ImageSet.of([entry for entry in entries if entry.label in classes])


def options_of(method, changes):
    return resolve(read_recipe("small-lt") | METHODS[method] | changes)


def outcomes(name, options, split):
    """Says whether each image was named rightly, and is kept under every option that matters.

    `split` is `test`, or `train` to cross-validate with alternate images of each class as folds.
    """

    def measure():
        training = images_of(name).split("train")
        if split == "test":
            return _right(options, training, images_of(name).split("test")).tolist()
        odd, right = np.zeros(len(training), bool), np.zeros(len(training), int)
        odd[np.argsort(training.labels, kind="stable")[::2]] = True
        for fold in (odd, ~odd):
            right[fold] = _right(options, training[~fold], training[fold])
        return right.tolist()

    settings = (
        *(options.backbone, options.head, options.loss, options.contrastive, options.optimizer),
        *(f"{options.lr:.3g}", options.weight_decay, options.alpha, options.temperature),
        *(options.epochs, options.batch_size, *options.augment, *options.contrastive_augment),
    )
    return np.array(remembered("-".join(map(str, [name, split, *settings, options.seed])), measure))


def _right(options, training, scored):
    cpu = torch.device("cpu")
    fit = TunedBackbone(options, Engine.alone(cpu, uses_bf16("auto", cpu))).fit(training)
    scores = np.concatenate([scores for scores, _ in fit.answers(scored).scored()])
    return (scores.argmax(1) == scored.labels).astype(int)
