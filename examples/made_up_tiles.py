"""Draw tiles with a few defects, for trying the inspection examples without photos of your own."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

COUNTS = {"good": 90, "stain": 30, "chip": 14, "crack": 10}


def tile(kind: str, seed: int) -> NDArray[np.uint8]:
    """Return height x width x RGB bytes, as a camera's driver would."""
    random = np.random.default_rng([seed, list(COUNTS).index(kind)])
    glaze = Image.fromarray(random.normal(0, 7, (6, 6)).astype(np.float32)).resize((112, 112))
    grain = np.asarray(glaze) + random.normal(random.normal(0, 6), 5, (112, 112))
    image = Image.fromarray((grain[..., None] + (190, 170, 140)).clip(0, 255).astype(np.uint8))
    pen, (x, y) = ImageDraw.Draw(image, "RGBA"), random.integers(25, 87, 2).tolist()
    strength = int(random.integers(15, 140))
    if kind == "stain":
        pen.ellipse((x - 12, y - 8, x + 12, y + 8), (110, 70, 30, strength))
    elif kind == "chip":
        pen.polygon([(x - 9, 0), (x + 9, 0), (x, 12)], (255, 255, 255, strength + 40))
    elif kind == "crack":
        path = np.add(random.normal(2, 4, (7, 2)).cumsum(0), (x, y))
        pen.line(path.ravel().tolist(), (0, 0, 0, strength))
    return np.asarray(image)


def write_tiles(folder: Path) -> None:
    for kind, count in COUNTS.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for seed in range(count):
            Image.fromarray(tile(kind, seed)).save(folder / kind / f"{seed}.png")
