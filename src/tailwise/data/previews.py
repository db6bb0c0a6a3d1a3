"""Small copies of large pictures, so that only the first step to need one decodes its file."""

import hashlib
import io
import os
import threading
from contextlib import suppress
from pathlib import Path

from PIL import Image

from tailwise.data.images import DECODER_VERSION, SMALLEST_DRAFT, decode
from tailwise.data.paths import locations
from tailwise.files import cache_folder

PREVIEW_SIDE = 320
_LEAST_PIXELS = 10**6  # a smaller image decodes in a moment
# Each location has one slot, which it shares with others, so the folder needs no clearing out.
_SLOTS = 2**14


def preview(location: str) -> Image.Image:
    """Return a small image whole, and a large one at PREVIEW_SIDE. Raises `UnreadableImage`."""
    stamp = locations.stamp(location)
    file, mark = _slot(location, stamp)
    with suppress(OSError), Image.open(file, formats=["JPEG"]) as kept:
        if kept.info.get("comment") == mark:
            return kept.convert("RGB")
    picture, full_size = decode(location, SMALLEST_DRAFT)
    made = keep_preview(location, stamp, picture, full_size)
    return Image.open(io.BytesIO(made)).convert("RGB") if made else picture


def keep_preview(
    location: str, stamp: str | None, picture: Image.Image, full_size: tuple[int, int]
) -> bytes | None:
    """`picture` was decoded at SMALLEST_DRAFT, and `stamp` taken before that."""
    if not stamp or full_size[0] * full_size[1] < _LEAST_PIXELS:
        return None
    (file, mark), scale = _slot(location, stamp), PREVIEW_SIDE / max(picture.size)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    small, made = picture.resize((width, height), Image.Resampling.BOX), io.BytesIO()
    small.save(made, "JPEG", quality=90, subsampling=0, comment=mark)
    # It is not flushed to the disk, since a damaged one is only made again.
    scratch = file.with_name(f".{os.getpid()}-{threading.get_ident()}")
    with suppress(OSError):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        scratch.write_bytes(made.getvalue())
        scratch.replace(file)
    return made.getvalue()


def _slot(location: str, stamp: str | None) -> tuple[Path, bytes]:
    place = os.fsencode(os.path.abspath(location))
    number = int.from_bytes(hashlib.sha256(place).digest()) % _SLOTS
    mark = hashlib.sha256(repr((place, stamp, DECODER_VERSION)).encode()).hexdigest().encode()
    return cache_folder() / "previews" / f"{number}.jpg", mark
