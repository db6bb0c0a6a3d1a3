"""Write a long-tailed Fashion-MNIST as class folders, from Debian's dataset-fashion-mnist.

    python benchmarks/fashion_lt.py OUT

Classes fall from 1,000 training images to 10 in label order; each has 200 test images.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tailwise.metrics import long_tailed_subset

SOURCE = Path("/usr/share/datasets/fashion-mnist")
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


def write(out):
    for split, largest, factor in (("train", 1000, 100), ("test", 200, 1)):
        for number, (image, name) in enumerate(zip(*draw(split, largest, factor), strict=True)):
            (out / split / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(out / split / name / f"{number}.png")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
