"""Draw the sample and the pool that `tailwise demo` ships, from Debian's dataset-fashion-mnist."""

from pathlib import Path

import numpy as np
from fashion_lt import CLASSES, draw

FOLDER = Path(__file__).parents[1] / "src/tailwise/sample"


def sample():
    """Images by their paths."""
    return {
        f"{split}/{name}/{number}.png": image
        for split, largest, factor in (("train", 150, 30), ("test", 20, 1))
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


if __name__ == "__main__":
    unlabelled = {path: image for path, (image, _) in pool().items()}
    for name, images in (("lt", sample()), ("pool", unlabelled)):
        target = FOLDER / f"fashion-mnist-{name}.npz"
        np.savez_compressed(target, paths=list(images), images=list(images.values()))
