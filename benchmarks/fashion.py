"""Draw fashion-lt, or the demo's samples and pool, from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

from tailwise.metrics import long_tailed_subset

SOURCE = Path("/usr/share/datasets/fashion-mnist")
PACKAGE = Path(__file__).parents[1] / "src/tailwise/sample"
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat"]
CLASSES += ["sandal", "shirt", "sneaker", "bag", "ankle-boot"]


def draw(split, largest, imbalance_factor):
    """The images and class names of a subset of `train` or `test`."""
    stem = {"train": "train", "test": "t10k"}[split]
    images = gzip.decompress((SOURCE / f"{stem}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((SOURCE / f"{stem}-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    labels = np.frombuffer(labels, np.uint8, offset=8)
    rows = long_tailed_subset(labels, imbalance_factor, largest=largest)
    return images[rows], np.array(CLASSES)[labels[rows]]


def write_folders(out):
    for split, largest, factor in (("train", 1000, 100), ("test", 200, 1)):
        for number, (image, name) in enumerate(zip(*draw(split, largest, factor), strict=True)):
            (out / split / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(out / split / name / f"{number}.png")


def sample(most=150, imbalance_factor=30, tested=50):
    """Images by their paths."""
    splits = (("train", most, imbalance_factor), ("test", tested, 1))
    return {
        f"{split}/{name}/{number}.png": image
        for split, largest, factor in splits
        for number, (image, name) in enumerate(zip(*draw(split, largest, factor), strict=True))
    }


def pool():
    """Other images and their classes, by paths that give nothing away."""
    taken = {image.tobytes() for image in sample().values()}
    images, names = draw("train", 250, 1)
    new = []
    for rank, name in enumerate(CLASSES):
        unseen = [image for image in images[names == name] if image.tobytes() not in taken]
        new += [(image, name) for image in unseen[: int(60 * 0.86**rank)]]
    order = np.random.default_rng(0).permutation(len(new))
    return {f"{place:03}.png": new[row] for place, row in enumerate(order)}


def write_demo():
    unlabelled = {path: image for path, (image, _) in pool().items()}
    samples = {"lt": sample(), "pool": unlabelled, "scratch": sample(500, 100, 100)}
    for name, images in samples.items():
        target = PACKAGE / f"fashion-mnist-{name}.npz"
        np.savez_compressed(target, paths=list(images), images=list(images.values()))


def main(out: str):
    """
    Args:
        out: A folder for fashion-lt, or `demo` to draw what the package ships.
    """
    write_demo() if out == "demo" else write_folders(Path(out))
