"""What an image owes to how it was made, and not to what it shows."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from tailwise.data.cache.memo import Memo
from tailwise.data.images import UnreadableImage, read_ahead
from tailwise.data.manifest import Entry, clean_text
from tailwise.data.paths import locations
from tailwise.data.previews import preview

# For each property, the phrases that are true of an image. Each completes "It is ...".
Traits = dict[str, list[str]]

_POINTS = 64
_SAME_TONE, _SAME_HUE = 12, 3  # levels of 255: more than JPEG's noise
_SIZE_STEPS = [2**power for power in range(6, 14)]


def file_traits(entries: Sequence[Entry]) -> list[Traits]:
    """Those that need no decoding."""
    found = _remembered("file-traits", _of_file, entries)
    return [own | _of_time(entry.taken) for own, entry in zip(found, entries, strict=True)]


def pixel_traits(entries: Sequence[Entry]) -> list[Traits]:
    return _remembered("pixel-traits", _of_pixels, entries)


def _remembered(kind: str, read: Callable[[str], Traits], entries: Sequence[Entry]) -> list[Traits]:
    memo, stamps = Memo(kind), {entry.path: locations.stamp(entry.path) for entry in entries}
    known = memo.recall(stamps)
    new = [path for path in stamps if path not in known]
    known |= zip(new, read_ahead(read, new, 32), strict=True)
    memo.remember([(path, stamp, known[path]) for path in new if (stamp := stamps[path])])
    return [known[entry.path] for entry in entries]


def _of_file(location: str) -> Traits:
    place = locations.parse(location)
    with suppress(Exception), locations.open_image(place) as file, Image.open(file) as image:
        # Asked for its EXIF, a PNG that has none before its pixels would be decoded.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        tags = (exif.get(tag, "") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
        camera = clean_text(" ".join(str(tag).strip("\0 ") for tag in tags))
        return {
            "file type": [f"saved as {'JPEG' if image.format == 'MPO' else image.format}"],
            "camera": [f"from the camera '{camera}'" if camera else "without a camera's name"],
            "pixel size": [] if place.box else _of_size(max(image.size), min(image.size)),
        }
    return {"file type": ["saved in another format"]}


def _of_size(longer: int, shorter: int) -> list[str]:
    limits = (f"under {step:,} pixels long" for step in _SIZE_STEPS if longer < step)
    return [f"{longer} x {shorter} pixels", *limits]


def _of_time(taken: float | None) -> Traits:
    if taken is None:
        return {"capture date": ["without a capture date"]}
    day = str(np.datetime64(int(taken), "s"))[:10]
    return {"capture date": [f"taken on {day}", f"taken in {day[:7]}", f"taken in {day[:4]}"]}


def _of_pixels(location: str) -> Traits:
    try:
        image = preview(location)
    except UnreadableImage:
        return {}
    pixels = np.asarray(image)
    return {
        "greyscale": ["greyscale"] * _is_grey(pixels),
        "border": ["inside a plain border"] * _has_border(pixels),
    }


def _is_grey(pixels: NDArray[np.uint8]) -> bool:
    bar = len(pixels) // 12  # where a camera may print its logo in colour
    red, green, blue = _spread(_spread(pixels[bar : len(pixels) - bar]).swapaxes(0, 1)).T
    return bool((np.maximum(abs(red - green), abs(blue - green)) > _SAME_HUE).mean() < 0.001)


def _has_border(pixels: NDArray[np.uint8]) -> bool:
    """Plain bands on two sides or more, around a rectangle. A plain background has no such edge."""
    tone = pixels[0, 0].astype(np.int16)

    def unlike(lines: NDArray[np.uint8]) -> NDArray[np.float64]:
        red, green, blue = (abs(_spread(lines) - tone) > _SAME_TONE).transpose(2, 0, 1)
        return np.asarray((red | green | blue).mean(1))

    rows, columns = (np.flatnonzero(unlike(p) > 0.1) for p in (pixels, pixels.swapaxes(0, 1)))
    if min(len(rows), len(columns)) < 8:
        return False
    inner = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    bands = rows[0], columns[0], len(pixels) - 1 - rows[-1], pixels.shape[1] - 1 - columns[-1]
    if np.count_nonzero(bands) < 2 or 4 * inner.size < pixels.size:
        return False
    step = min(4, min(inner.shape[:2]) // 32)  # past the blur of the edge
    edges = [unlike(p[[step, -1 - step]]) for p in (inner, inner.swapaxes(0, 1))]
    return bool(np.mean(edges) > 0.8)


def _spread(lines: NDArray[np.uint8] | NDArray[np.int16]) -> NDArray[np.int16]:
    """Evenly spaced points of each line."""
    return lines[:, :: 1 + lines.shape[1] // (2 * _POINTS)].astype(np.int16)
