"""Small pictures that travel inside a page."""

import base64
import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from tailwise.data.images import UnreadableImage, load_image

_SIDE, _SMALLEST = 160, 16
_QUALITY = 80
_CHARACTERS_PER_PIXEL = 0.4  # of a small photograph, to guess the side that will fit


def thumbnails(paths: Iterable[str], side: int, budget: int) -> dict[str, str]:
    """Pictures of up to `side` pixels, and smaller if they would pass `budget` characters in all.

    A file that has gone since training is left out.
    """
    wanted = list(dict.fromkeys(paths))
    allowance = budget // max(1, len(wanted))
    side = max(_SMALLEST, min(side, int((allowance / _CHARACTERS_PER_PIXEL) ** 0.5)))

    def fitted(path: str) -> str | None:
        try:
            image, size = load_image(path, side), side
        except UnreadableImage:
            return None
        while len(source := data_uri(image, size)) > allowance and size > _SMALLEST:
            size = int(0.8 * size)
        return source

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        made = zip(wanted, pool.map(fitted, wanted), strict=True)
        return {path: source for path, source in made if source}


def data_uri(image: Image.Image, side: int = _SIDE) -> str:
    small, encoded = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(encoded, "JPEG", quality=_QUALITY, optimize=True, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
