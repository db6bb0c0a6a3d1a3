"""How often drift is found in altered test images, and in clean ones of two class mixes."""

import logging

import numpy as np
from PIL import ImageEnhance, ImageFilter

import tailwise
from benchmarks.common.data import labelled, spaced
from benchmarks.common.results import save
from benchmarks.common.runs import trained
from benchmarks.priors import mixes

SETS = ("cifar100-lt", "lesions", "signs", "cameras", "leaves")
IMAGES, DRAWS, POOL = 200, 20, 2000
CHANGES = {
    "30% darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "Blurred by 1 pixel": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
    "Grey": lambda image: image.convert("L"),
}


def drift_in(model, images):
    model.predict_proba(images)
    return model.drift(last=len(images))


def draw(labels, mix, seed):
    """Up to IMAGES rows in this mix, or as they come. A class that runs short gives what it has."""
    random = np.random.default_rng(seed)
    if mix is None:
        return np.sort(random.permutation(len(labels))[:IMAGES])
    sizes = enumerate(random.multinomial(IMAGES, mix / mix.sum()))
    rows = [random.permutation(np.flatnonzero(labels == label))[:size] for label, size in sizes]
    return np.sort(np.concatenate(rows))


def row_of(name):
    model = tailwise.load(trained(f"{name}-train", labelled(name) / "train", report=False))
    files = [f for f in sorted(labelled(name).glob("test/*/*")) if f.parent.name in model.classes]
    files = spaced(files, POOL)
    labels = np.array([model.classes.index(file.parent.name) for file in files])
    sample = [tailwise.load_image(files[row]) for row in draw(labels, None, 0)]
    found = [drift_in(model, [*map(change, sample)]) for change in CHANGES.values()]
    alarms = (
        sum(
            bool(drift_in(model, [files[row] for row in draw(labels, mix, seed)])["found"])
            for seed in range(DRAWS)
        )
        for mix in (None, mixes(np.array(model.model.counts))["Its reverse"])
    )
    return [name, *(", ".join(drift["differences"]) or "missed" for drift in found), *alarms]


def main():
    logging.getLogger("tailwise").setLevel(logging.ERROR)
    header = ["Data", *CHANGES, f"False alarms in {DRAWS}", "With the mix reversed"]
    save("drift", header, [row_of(name) for name in SETS])
