"""The demo's images, unpacked into the cache from the Fashion-MNIST samples in the package."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tailwise.files import cache_folder, replacing

_SAMPLES = Path(__file__).parents[1] / "sample"
_SCENE, _GARMENT, _SHAPES = 112, 42, 10


def scenes_folder() -> Path:
    """Gives the labelled images of the first part, in which a garment is a small part of each."""
    return _unpacked("lt", "demo-scenes", _in_a_scene)


def pool_folder() -> Path:
    """Gives more scenes, with no labels, for `review`."""
    return _unpacked("pool", "demo-scenes-pool", _in_a_scene)


def garments_folder() -> Path:
    """Gives the larger, unchanged sample from which the second part trains its networks."""
    return _unpacked("scratch", "demo-garments", lambda garment: garment)


def _unpacked(sample: str, name: str, draw: Callable[[Image.Image], Image.Image]) -> Path:
    folder = cache_folder() / name
    with np.load(_SAMPLES / f"fashion-mnist-{sample}.npz") as archive:
        for path, pixels in zip(archive["paths"], archive["images"], strict=True):
            if not (folder / path).exists():
                with replacing(folder / path) as scratch:
                    draw(Image.fromarray(pixels)).save(scratch, "PNG")
    return folder


def _in_a_scene(garment: Image.Image) -> Image.Image:
    """Lays the garment anywhere on a dark, cluttered ground that says nothing of its class."""
    random = np.random.default_rng(zlib.crc32(garment.tobytes()))
    patches = Image.fromarray(random.integers(0, 110, (4, 4, 3), np.uint8))
    scene = patches.resize((_SCENE, _SCENE), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(scene)
    for number in range(_SHAPES):
        corner, size = random.integers(-10, _SCENE, 2), random.integers(6, 36, 2)
        shape = pen.ellipse if number % 2 else pen.rectangle
        shape([*corner, *(corner + size)], tuple(random.integers(0, 160, 3).tolist()))
    garment = garment.resize((_GARMENT, _GARMENT), Image.Resampling.BICUBIC)
    outline = garment.point(lambda level: min(255, 12 * level)).filter(ImageFilter.SMOOTH)
    left, top = random.integers(0, _SCENE - _GARMENT + 1, 2).tolist()
    scene.paste(garment, (left, top), outline)
    return scene
