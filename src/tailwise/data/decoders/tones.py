"""Deep samples into 8 bits, a strip at a time, so that no large image is ever copied whole."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Samples = NDArray[Any]
Rows = Callable[[slice], Samples]  # some rows of an image: height x width, or with channels last

_PERCENTILE = 0.1  # not the extremes: one hot pixel would blank the rest
_PIXELS_PER_STRIP = 1 << 21
_TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))


def stretched(rows: Rows, size: tuple[int, int]) -> Image.Image:
    """Black at the 0.1 percentile of all samples, and white at the 99.9."""
    low, high = _range(rows, size)
    return scaled(rows, size, low, high)


def scaled(rows: Rows, size: tuple[int, int], low: float, high: float) -> Image.Image:
    """Black at `low` and white at `high`, as a grey or an RGB image."""
    image = Image.new("L" if rows(slice(0, 1)).ndim == 2 else "RGB", size)
    for strip in _strips(size):
        values = _floats(rows(strip))
        np.nan_to_num(values, copy=False, nan=low, posinf=high, neginf=low)
        with np.errstate(over="ignore"):
            values -= low
            values *= 255 / (high - low)
        part = values.clip(0, 255, out=values).round().astype(np.uint8)
        image.paste(Image.fromarray(part), (0, strip.start))
    return image


def from_deep(samples: Samples, bits: int) -> Image.Image:
    """Grey or RGB samples, stretched. A second or fourth channel is opacity."""
    samples = np.atleast_3d(samples)
    height, width, channels = samples.shape
    colour = samples[..., :3] if channels > 2 else samples[..., 0]
    image = stretched(colour.__getitem__, (width, height))
    if channels in (2, 4):
        image.putalpha(scaled(samples[..., -1].__getitem__, image.size, 0, 2**bits - 1))
    return image


def rows_of(image: Image.Image) -> Rows:
    return lambda rows: np.asarray(
        image.crop((0, rows.start, image.width, min(rows.stop, image.height)))
    )


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _range(rows: Rows, size: tuple[int, int]) -> tuple[float, float]:
    """The exact percentiles, from the darkest and the brightest samples alone."""
    kept = int(rows(slice(0, 1)).size * size[1] * _PERCENTILE / 100) + 3
    ends, count = np.empty(0, np.float32), 0
    for strip in _strips(size):
        values = _floats(rows(strip))
        values = values[np.isfinite(values)]
        count += len(values)
        ends = np.concatenate([ends, values])
        if len(ends) > 2 * kept:
            ends.partition((kept, -kept))
            ends = np.concatenate([ends[:kept], ends[-kept:]])
    if not count:
        return 0.0, 1.0
    ends.sort()
    for rank in ((count - 1) * _PERCENTILE / 100, 0):
        low, high = np.interp([rank, len(ends) - 1 - rank], np.arange(len(ends)), ends).tolist()
        if low < high:
            return low, high
    # One value has no contrast to keep: place it in its likely range.
    return 0.0, (1.0 if high <= 1 else 65535.0)


def _strips(size: tuple[int, int]) -> Iterator[slice]:
    step = max(1, _PIXELS_PER_STRIP // size[0])
    return (slice(top, top + step) for top in range(0, size[1], step))


def _floats(samples: Samples) -> Samples:
    return samples.astype(np.result_type(samples.dtype, np.float32))
