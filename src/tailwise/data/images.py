"""The one decoder, for training, prediction and export checks."""

import io
import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from tailwise.cores import decoding_threads
from tailwise.data.decoders import deep, dicom, jpeg, tiff, tones, video
from tailwise.data.decoders.clip_reader import ClipReaders
from tailwise.data.decoders.kinds import kind_of
from tailwise.data.decoders.limits import MAX_PIXELS, TOO_MANY_PIXELS, Refused, check_size
from tailwise.data.paths.absent import START_BYTES, stand_in, why_missing
from tailwise.data.paths.locations import Box, Location, open_image, parse
from tailwise.errors import TailwiseError, first_line

# Part of every cache key. A change to one kind of file raises its entry in `kinds` instead.
DECODER_VERSION = 1
BACKGROUND = (128, 128, 128)
SMALLEST_DRAFT = 512
CENTER_CROP = 0.875  # of the shorter side, as in the ImageNet literature
AS_DECODED = "none"  # the `resize` of a model that cuts its own views from the picture
_ORIENTATION = 0x0112
_SHAPE_TOLERANCE = 0.05

_HEIF_SUFFIXES = (".heic", ".heif")
DICOM_SUFFIXES = (".dcm", ".dicom")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".apng", ".tif", ".tiff", ".bmp"),
    *(".webp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".avifs", *_HEIF_SUFFIXES),
    *DICOM_SUFFIXES,
    *video.SUFFIXES,
)
# Named, because Pillow would hand a PostScript file called x.jpg to Ghostscript.
PILLOW_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000"]

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    PILLOW_FORMATS.append("HEIF")

# Pillow's own limit is process-wide, and lower than what some phones now take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

Pixels = NDArray[np.uint8]
Source = str | os.PathLike[str] | Image.Image
_Size = tuple[int, int]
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
    Transparency is composited on mid-grey. Of several frames, the first is taken; `clip.mp4#t=1.5`
    names a clip's frame by its time. With `min_side`, a large JPEG is decoded at 1/2, 1/4 or 1/8
    size, so long as both sides keep that many pixels.

    Raises:
        TailwiseError: if the file is missing, damaged or above 250 megapixels.
    """
    return decode(path, min_side)[0]


def decode(
    source: Source, min_side: int | None, clips: ClipReaders | None = None
) -> tuple[Image.Image, _Size]:
    """The image at a location, and the size that it has when nothing is reduced.

    With `clips`, a clip's frames that are asked for in order share one pass through it.
    """
    try:
        if isinstance(source, Image.Image):
            return _to_rgb(_in_8_bits(ImageOps.exif_transpose(source))), source.size
        place = parse(os.fsdecode(source))
        # Given a path, Pillow maps a plain TIFF into memory and scrambles it if it is rotated.
        with open_image(place) as file:
            if not (start := file.read(START_BYTES)):
                raise Refused("empty file")
            if cause := stand_in(start):
                raise Refused(cause)
            if place.time is not None or video.is_clip(place.file):
                image, size = _frame(file, place, clips)
            else:
                image, size = _decoded(file, place.box, min_side)
        return _to_rgb(image), size
    # Damaged files make the libraries raise almost anything.
    except Exception as error:
        raise UnreadableImage(source, _reason(source, error)) from error


def open_with_pillow(file: IO[bytes]) -> ImageFile.ImageFile:
    """Reads only the header, and only of the formats that are safe to open."""
    return Image.open(file, formats=PILLOW_FORMATS)


def draft_side(size: int) -> int:
    """The `min_side` for a model that takes `size` pixels: enough to resize without loss."""
    return max(SMALLEST_DRAFT, 2 * size)


def load_pixels(source: Source, size: int, resize: str = "whole") -> Pixels:
    """What a model sees, as 3 x size x size."""
    return fitted(load_image(source, draft_side(size)), size, resize)


def fitted(image: Image.Image, size: int, resize: str) -> Pixels:
    """The whole image, centred on grey with its shape kept; or its centre, filling the square."""
    if resize == AS_DECODED:
        return np.asarray(image).transpose(2, 0, 1)
    if resize == "center-crop":
        x, y = (CENTER_CROP * min(image.size) / side / 2 for side in image.size)
        return cropped(image, size, (0.5 - x, 0.5 - y, 0.5 + x, 0.5 + y))
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), BACKGROUND)
    small = image.resize((width, height), Image.Resampling.BICUBIC)
    square.paste(small, ((size - width) // 2, (size - height) // 2))
    return np.asarray(square).transpose(2, 0, 1)


def cropped(image: Image.Image, size: int, box: Sequence[float]) -> Pixels:
    """`box` (left, top, right and bottom, as fractions) stretched over the square."""
    left, top, right, bottom = (f * side for f, side in zip(box, image.size * 2, strict=True))
    square = image.resize((size, size), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return np.asarray(square).transpose(2, 0, 1)


def read_ahead(load: Callable[[_In], _Out], items: Iterable[_In], depth: int) -> Iterator[_Out]:
    """`map` on threads, holding at most `depth` results. Pillow decodes without the GIL."""
    pending: deque[Future[_Out]] = deque()
    pool = ThreadPoolExecutor(decoding_threads())
    try:
        for item in items:
            pending.append(pool.submit(load, item))
            if len(pending) >= depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _decoded(file: IO[bytes], box: Box | None, min_side: int | None) -> tuple[Image.Image, _Size]:
    if kind := kind_of(file):
        whole = {"tiff": tiff.decode, "dicom": dicom.decode}.get(kind)
        image = whole(file) if whole else deep.decode(file, kind)
        image = _cut(image, _edges(box, image.size)) if box else image
        return image, image.size
    try:
        return _with_pillow(file, box, min_side)
    except OSError as error:
        file.seek(0)
        unended = "file is truncated" in str(error) or "broken data stream" in str(error)
        if (
            unended
            and file.read(2) == b"\xff\xd8"
            and (mended := jpeg.completed(b"\xff\xd8" + file.read()))
        ):
            return _with_pillow(io.BytesIO(mended), box, min_side)
        raise


def _frame(
    file: IO[bytes], place: Location, clips: ClipReaders | None
) -> tuple[Image.Image, _Size]:
    time = video.sample_times(file)[0] if place.time is None else place.time
    in_passing = clips.picture(place.file, time) if clips and place.row is None else None
    image = in_passing or video.frame_at(file, time)
    image = _cut(image, _edges(place.box, image.size)) if place.box else image
    return image, image.size


def _with_pillow(
    file: IO[bytes], box: Box | None, min_side: int | None
) -> tuple[Image.Image, _Size]:
    with open_with_pillow(file) as opened:
        size = opened.size
        check_size(opened.width * opened.height)
        if min_side and box:  # it is the box that must keep its pixels
            shortest = min(box.width, box.height) / max(box.size or size)
            share = min(box.width, box.height) if box.relative else shortest
            min_side = math.ceil(min_side / max(share, 1e-6))
        if min_side:
            opened.draft(None, (min_side, min_side))
        reduction = size[0] / opened.width
        is_photo = box and opened.format in ("JPEG", "MPO")
        orientation = opened.getexif().get(_ORIENTATION, 1) if is_photo else 1
        if not (image := deep.with_low_bytes(opened, file)):
            ImageOps.exif_transpose(opened, in_place=True)
            image = _in_8_bits(opened)
    if not box:
        return image, size
    full = size if (image.width > image.height) == (size[0] > size[1]) else (size[1], size[0])
    # Some labelling tools ignore the orientation. The size that they give tells.
    if orientation > 4 and box.size and not _same_shape(box.size, full):
        stored = tones.upright(image, {6: 8, 8: 6}.get(orientation, orientation))
        image = tones.upright(_cut(stored, _edges(box, size)), orientation)
    else:
        image = _cut(image, _edges(box, full))
    return image, (round(image.width * reduction), round(image.height * reduction))


def _edges(box: Box, size: _Size) -> list[float]:
    """Left, top, right and bottom as fractions, within an image of `size`."""
    if box.size and not _same_shape(box.size, size):
        shapes = "{}x{} image, and this one is {}x{}".format(*box.size, *size)
        raise Refused(f"its box was drawn on a {shapes}")
    if not box.width:
        raise Refused("no box is known for it")
    sides = (1, 1) if box.relative else box.size or size
    corners = (box.x, box.y, box.x + box.width, box.y + box.height)
    edges = [min(max(at / side, 0), 1) for at, side in zip(corners, sides * 2, strict=True)]
    if not (edges[0] < edges[2] and edges[1] < edges[3]):
        raise Refused("its box is empty or outside the image")
    return edges


def _cut(image: Image.Image, edges: list[float]) -> Image.Image:
    left, top, right, bottom = (round(f * n) for f, n in zip(edges, image.size * 2, strict=True))
    left, top = min(left, image.width - 1), min(top, image.height - 1)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def _same_shape(one: _Size, other: _Size) -> bool:
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=_SHAPE_TOLERANCE)


def _in_8_bits(image: Image.Image) -> Image.Image:
    if not (image.mode in ("I", "F") or image.mode.startswith("I;16")):
        return image
    rows = tones.rows_of(image)
    grey = tones.stretched(lambda strip: rows(strip).astype(np.float32), image.size)
    if (hidden := image.info.get("transparency")) is not None:
        grey.putalpha(tones.scaled(lambda strip: rows(strip) != hidden, image.size, 0, 1))
    return grey


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKGROUND)
        image.paste(layer, mask=layer)
        return image
    return image.convert("RGB")


def _reason(source: Source, error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return TOO_MANY_PIXELS
    if isinstance(error, FileNotFoundError):
        return why_missing(parse(str(source)).file)
    if isinstance(error, MemoryError):
        return "too large for the memory available"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    if isinstance(error, UnidentifiedImageError):
        if str(source).lower().endswith(_HEIF_SUFFIXES) and "HEIF" not in PILLOW_FORMATS:
            return "HEIC needs the 'heic' extra: pip install pillow-heif"
        return "not an image in a known format"
    return f"damaged ({first_line(error)})"


# Such a file is refused with its reason, so the warning would only say it twice.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
