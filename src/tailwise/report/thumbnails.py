"""Small pictures that travel inside a page."""

import base64
import io
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tailwise.answers.records import SUBJECT_FIELDS
from tailwise.cores import decoding_threads
from tailwise.data.images import UnreadableImage, decode, load_image
from tailwise.data.previews import PREVIEW_SIDE, preview

_SIDE, _SMALLEST = 160, 16
_QUALITY = 80
_CHARACTERS_PER_PIXEL = 0.4  # of a small photograph, to guess the side that will fit
_MARGIN, _LARGEST_SUBJECT, _INSET = 1.4, 0.7, 0.33
_OUTLINE = (255, 170, 0)


def thumbnails(
    paths: Iterable[str], side: int, budget: int, rows: Iterable[Mapping[str, Any]] = ()
) -> dict[str, str]:
    """Pictures of up to `side` pixels, and smaller if they would pass `budget` characters in all.

    A file that has gone since training is left out. One whose answer in `rows` has a subject's box
    shows that enlarged.
    """
    boxes = {row["path"]: box for row in rows if (box := subject_box(row))}
    wanted = list(dict.fromkeys(paths))
    allowance = budget // max(1, len(wanted))
    side = max(_SMALLEST, min(side, int((allowance / _CHARACTERS_PER_PIXEL) ** 0.5)))

    whole = preview if side <= PREVIEW_SIDE else partial(load_image, min_side=side)

    def fitted(path: str) -> str | None:
        try:
            image = close_up(path, boxes[path], side) if path in boxes else whole(path)
        except UnreadableImage:
            return None
        size = side
        while len(source := data_uri(image, size)) > allowance and size > _SMALLEST:
            size = int(0.8 * size)
        return source

    with ThreadPoolExecutor(decoding_threads()) as pool:
        made = zip(wanted, pool.map(fitted, wanted), strict=True)
        return {path: source for path, source in made if source}


def subject_box(row: Mapping[str, Any]) -> list[int] | None:
    """Return the x, y, width and height of the subject of a record or a table's row."""
    values = [row.get(field) for field in SUBJECT_FIELDS]
    return [int(value or 0) for value in values] if all(values[2:]) else None


def is_small(box: list[int], size: tuple[int, int]) -> bool:
    """Return whether a subject is worth enlarging, in an image of this size."""
    return _MARGIN * max(box[2:]) <= _LARGEST_SUBJECT * max(size)


def close_up(path: str, box: list[int], side: int) -> Image.Image:
    """Return the subject enlarged, with the whole image and the subject's place in a corner."""
    image, size = decode(path, 4 * side)
    low, sides = np.reshape(box, (2, 2)) * image.width / size[0]
    if not is_small(box, size):
        return image
    length = min(_MARGIN * sides.max(), *image.size)
    start = (low + (sides - length) / 2).clip(0, np.subtract(image.size, length))
    near = image.resize((side, side), Image.Resampling.BICUBIC, (*start, *(start + length)))
    shrinking = _INSET * side / max(image.size)
    image.thumbnail((_INSET * side,) * 2)
    draw = ImageDraw.Draw(image)
    draw.rectangle([*(start * shrinking), *((start + length) * shrinking)], outline=_OUTLINE)
    draw.rectangle((0, 0, image.width - 1, image.height - 1), outline="white")
    near.paste(image)
    return near


def data_uri(image: Image.Image, side: int = _SIDE) -> str:
    small, encoded = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(encoded, "JPEG", quality=_QUALITY, optimize=True, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
