"""A few numbers that say how a picture was lit, focused and sized, whatever it shows."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# All but `saturation` are logarithms, so a change of light or scale shifts each image's alike.
MEASURES = ("brightness", "highlights", "sharpness", "saturation", "redness", "blueness", "size")

_SIDE, _SIDE_FOR_COLOUR = 224, 32  # finer detail than the first is lost on a usual backbone
_HIGHLIGHT = 200  # one pixel in this many is brighter
_BLACK = 4  # levels of 255 that are added, so that noise does not rule a dark picture's ratios


def appearance_of(picture: Image.Image, full_size: tuple[int, int]) -> NDArray[np.float32]:
    """Return the MEASURES of an RGB picture, which may have been decoded below its `full_size`."""
    grey = picture.convert("L")
    if (scale := _SIDE / max(grey.size)) < 1:
        width, height = (max(1, round(side * scale)) for side in grey.size)
        grey = grey.resize((width, height), Image.Resampling.HAMMING, reducing_gap=2)
    levels = np.asarray(grey, np.float32)
    brightness = levels.mean() + _BLACK
    points = picture.resize((_SIDE_FOR_COLOUR,) * 2, Image.Resampling.NEAREST)
    colours = np.ascontiguousarray(np.asarray(points).reshape(-1, 3).T, np.float32)
    red, green, blue = colours.mean(1) + _BLACK
    saturation = np.sqrt(np.ptp(colours, axis=0).mean() / brightness)
    # These vary less than the mean does, as between day and night.
    highlights = np.sort(levels[::2, ::2], None)[::-1][levels.size // 4 // _HIGHLIGHT] + _BLACK
    logs = np.log([brightness, highlights, _sharpness(levels), red / green, blue / green])
    return np.array([*logs[:3], saturation, *logs[3:], np.log(full_size).mean()], np.float32)


def _sharpness(levels: NDArray[np.float32]) -> float:
    """Compare the finest detail with coarser edges, which neither light nor contrast changes."""
    fine = coarse = 1.0
    for lines in (levels, levels.T):
        if len(lines) > 4:
            curvature, slope = lines[2:] + lines[:-2] - 2 * lines[1:-1], lines[4:] - lines[:-4]
            fine += float(np.square(curvature).mean())
            coarse += float(np.square(slope).mean())
    return float(np.sqrt(fine / coarse))
