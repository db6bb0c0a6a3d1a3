"""Draw the sample that `tailwise demo` ships, from Debian's dataset-fashion-mnist."""

from pathlib import Path

import numpy as np
from fashion_lt import draw

paths, images = [], []
for split, largest, factor in (("train", 150, 30), ("test", 20, 1)):
    for number, (image, name) in enumerate(zip(*draw(split, largest, factor), strict=True)):
        paths.append(f"{split}/{name}/{number}.png")
        images.append(image)
target = Path(__file__).parents[1] / "src/tailwise/sample/fashion-mnist-lt.npz"
np.savez_compressed(target, paths=paths, images=images)
