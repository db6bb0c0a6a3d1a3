"""The one decoder, for training, prediction and export checks."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from tailwise.errors import TailwiseError, first_line
from tailwise.files import PathLike

# Part of every cache key: raise it when any file would decode to other pixels.
DECODER_VERSION = 1
MAX_PIXELS = 250_000_000
BACKGROUND = (128, 128, 128)
SMALLEST_DRAFT = 512
_STRETCHED_PERCENTILES = (0.1, 99.9)  # not the extremes: one hot pixel would blank the rest
CENTER_CROP = 0.875  # of the shorter side, as in the ImageNet literature

_HEIF_SUFFIXES = (".heic", ".heif")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".apng", ".tif", ".tiff", ".bmp"),
    *(".webp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".avifs", *_HEIF_SUFFIXES),
)
# Named, because Pillow would hand a PostScript file called x.jpg to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000"]

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")

# Pillow's own limit is process-wide, and lower than what some phones now take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

Pixels = NDArray[np.uint8]
Source = PathLike | Image.Image
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class UnreadableImage(TailwiseError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(source, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.reason}."


def load_image(path: Source, min_side: int | None = None) -> Image.Image:
    """Decode an image file, or take a PIL image, into upright 8-bit RGB.

    Images deeper than 8 bits are stretched between their 0.1 and 99.9 percentiles.
    Transparency is composited on mid-grey. Of several frames, the first is taken. With `min_side`,
    a large JPEG is decoded at 1/2, 1/4 or 1/8 size, so long as both sides keep that many pixels.

    Raises:
        TailwiseError: if the file is missing, damaged or above 250 megapixels.
    """
    return decode(path, min_side)[0]


def decode(source: Source, min_side: int | None) -> tuple[Image.Image, tuple[int, int]]:
    """The image, and the size that its file declares."""
    try:
        if isinstance(source, Image.Image):
            return _to_rgb(ImageOps.exif_transpose(source)), source.size
        # Given a path, Pillow maps a plain TIFF into memory and scrambles it if it is rotated.
        with open(source, "rb") as file, Image.open(file, formats=_FORMATS) as image:
            size = image.size
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if min_side:
                image.draft(None, (min_side, min_side))
            low_bytes = _low_bytes(image, source)
            ImageOps.exif_transpose(image, in_place=True)
            if low_bytes is None:
                return _to_rgb(image), size
            deep = _stretch(np.asarray(image, np.uint16)[..., :3] << 8 | low_bytes)
            if image.mode == "RGBA":
                deep.putalpha(image.getchannel("A"))
            return _to_rgb(deep), size
    # Damaged files make Pillow's plugins raise almost anything.
    except Exception as error:
        raise UnreadableImage(source, _reason(source, error)) from error


def draft_side(size: int) -> int:
    """The `min_side` for a model that takes `size` pixels: enough to resize without loss."""
    return max(SMALLEST_DRAFT, 2 * size)


def load_pixels(source: Source, size: int, resize: str = "whole") -> Pixels:
    """What a model sees, as 3 x size x size."""
    return fitted(load_image(source, draft_side(size)), size, resize)


def fitted(image: Image.Image, size: int, resize: str) -> Pixels:
    """The whole image, centred on grey with its shape kept; or its centre, filling the square."""
    if resize == "center-crop":
        x, y = (CENTER_CROP * min(image.size) / side / 2 for side in image.size)
        return cropped(image, size, (0.5 - x, 0.5 - y, 0.5 + x, 0.5 + y))
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), BACKGROUND)
    small = image.resize((width, height), Image.Resampling.BICUBIC)
    square.paste(small, ((size - width) // 2, (size - height) // 2))
    return np.asarray(square).transpose(2, 0, 1)


def cropped(image: Image.Image, size: int, box: tuple[float, ...]) -> Pixels:
    """`box` (left, top, right and bottom, as fractions) stretched over the square."""
    left, top, right, bottom = (f * side for f, side in zip(box, image.size * 2, strict=True))
    square = image.resize((size, size), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return np.asarray(square).transpose(2, 0, 1)


def read_ahead(load: Callable[[_In], _Out], items: Iterable[_In], depth: int) -> Iterator[_Out]:
    """`map` on threads, holding at most `depth` results. Pillow decodes without the GIL."""
    pending: deque[Future[_Out]] = deque()
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        for item in items:
            pending.append(pool.submit(load, item))
            if len(pending) >= depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        values = np.array(image, np.float32)
        if "transparency" not in image.info:
            return _stretch(values)
        hidden = values == image.info["transparency"]
        image = _stretch(values)
        image.putalpha(Image.fromarray(~hidden))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKGROUND)
        image.paste(layer, mask=layer)
        return image
    return image.convert("RGB")


def _stretch(deep: NDArray[Any]) -> Image.Image:
    values = deep.astype(np.float32, copy=False)
    finite = np.isfinite(values)
    low, high = 0.0, 0.0
    for ends in (_STRETCHED_PERCENTILES, (0, 100)):
        if finite.any() and not low < high:
            low, high = np.percentile(values[finite], ends, overwrite_input=True).tolist()
    if not low < high:  # one value has no contrast to keep: place it in its likely range
        low, high = 0.0, (1.0 if high <= 1 else 65535.0)
    np.nan_to_num(values, copy=False, nan=low, posinf=high, neginf=low)
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(values.clip(0, 255, out=values).round().astype(np.uint8)).convert("RGB")


def _low_bytes(image: ImageFile.ImageFile, path: PathLike) -> Pixels | None:
    """Pillow keeps only the high bytes of 16-bit colour, which leaves 12-bit data almost black.

    Reading the file again in the opposite byte order gives the low bytes.
    """
    if image.format == "PPM" and image.tile[0][::3] == ("ppm", ("RGB", 65535)):
        image.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]
    orders = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    opposite = {f"{m};16{a}": f"{m};16{b}" for m in ("RGB", "RGBA") for a, b in orders.items()}
    opposite["LA;16B"] = "RGBA"  # which puts the grey's low byte in the second channel
    swapped = []
    for tile in image.tile:
        layout, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if layout not in tuple(opposite) or "transparency" in image.info:
            return None
        other = opposite[str(layout)]
        swapped.append(tile._replace(args=(other, *rest) if rest else other))
    if not swapped:
        return None
    with open(path, "rb") as file, Image.open(file, formats=_FORMATS) as again:
        again.tile = swapped
        low = np.asarray(ImageOps.exif_transpose(again))
    return low[..., 1:2] if layout == "LA;16B" else low[..., :3]


def _reason(source: Source, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"more than the limit of {MAX_PIXELS // 10**6} megapixels; shrink or tile it"
    if isinstance(error, FileNotFoundError):
        return "file not found"
    if isinstance(error, MemoryError):
        return "too large for the memory available"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, UnidentifiedImageError) and not isinstance(source, Image.Image):
        if not Path(source).stat().st_size:
            return "empty file"
        if str(source).lower().endswith(_HEIF_SUFFIXES) and "HEIF" not in _FORMATS:
            return "HEIC needs the 'heic' extra: pip install pillow-heif"
        return "not an image in a known format"
    return f"damaged ({first_line(error)})"


# Such a file is refused with its reason, so the warning would only say it twice.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
