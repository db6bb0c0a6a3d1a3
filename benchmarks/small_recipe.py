"""Choose the settings of the `small-lt` recipe, by two-fold cross-validation on training images.

The shared design is chosen with logit adjustment alone, so it cannot favour a second branch. Each
method then tries four settings, and keeps the one with the best mean over the data sets.
"""

from functools import cache

import numpy as np

from benchmarks.common.from_scratch import NAMES, SETS, images_of, options_of, outcomes
from benchmarks.common.results import percent, save

TUNING_SEED = 100
START = {
    "backbone": "resnet8",
    "epochs": 30,
    "head": "linear",
    "optimizer": "adamw",
    "lr": 0.01,
    "weight_decay": 0.05,
    "augment": ["crop", "flip"],
    "alpha": 1.0,
    "temperature": 0.1,
}
# Each costs about the same time.
DESIGNS = [
    {},
    {"optimizer": "sgd", "lr": 0.1, "weight_decay": 5e-4},
    {"augment": ["flip"]},
    {"backbone": "resnet32", "epochs": 8},
    {"head": "cosine"},
]
RATE_FACTORS = (0.3, 1, 2, 4)
SECOND_BRANCHES = [{"alpha": a, "temperature": t} for a in (1.0, 3.0) for t in (0.1, 0.3)]


def scores(method, setting):
    """Gives the cross-validated balanced accuracy on each data set."""
    options, found = options_of(method, START | setting | {"seed": TUNING_SEED}), []
    for name in SETS:
        right, labels = outcomes(name, options, "train"), images_of(name).split("train").labels
        found.append(np.mean(np.bincount(labels, right) / np.bincount(labels)))
    return found


def best(method, settings):
    return max(settings, key=lambda setting: np.mean(scores(method, setting)))


def settings_of(method):
    """Lists a method's four tries. A second branch trains at logit adjustment's best rate."""
    if method in ("supcon", "proco"):
        return [tuned("logit-adjusted") | branch for branch in SECOND_BRANCHES]
    design = best("logit-adjusted", DESIGNS)
    return [design | {"lr": round((START | design)["lr"] * factor, 6)} for factor in RATE_FACTORS]


@cache
def tuned(method):
    return best(method, settings_of(method))


def main():
    tries = [("Design", "logit-adjusted", design) for design in DESIGNS]
    tries += [(NAMES[name], name, setting) for name in NAMES for setting in settings_of(name)]
    rows = []
    for title, method, setting in tries:
        found = scores(method, setting)
        described = ", ".join(f"{name} {value}" for name, value in setting.items())
        rows.append([title, described, *map(percent, [*found, np.mean(found)])])
    save("small-recipe", ["Step", "Changes from the start", *SETS, "Mean"], rows)
