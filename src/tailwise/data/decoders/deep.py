"""Colour of more than 8 bits in the formats where Pillow would keep only the top 8."""

import sys
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps

from tailwise.data.decoders import tones
from tailwise.data.decoders.limits import check_size

_ORIENTATION = 0x0112
_BYTES_PER_PIXEL = 8


def decode(file: IO[bytes], kind: str) -> Image.Image:
    """A HEIF, AVIF or JPEG 2000 file, upright."""
    with Image.open(file, formats=[kind.upper()]) as header:
        check_size(header.width * header.height, _BYTES_PER_PIXEL)
        orientation = header.getexif().get(_ORIENTATION, 1) if kind == "avif" else 1
        frames = getattr(header, "n_frames", 1)
    file.seek(0)
    if kind == "heif":
        import pillow_heif

        return tones.from_deep(np.asarray(pillow_heif.open_heif(file, False)), 16)
    import imagecodecs

    if kind == "avif":
        samples = imagecodecs.avif_decode(file.read(), index=0 if frames > 1 else None)
    else:
        samples = imagecodecs.jpeg2k_decode(file.read())
    bits = max(10, int(np.atleast_3d(samples)[..., -1].max()).bit_length())
    return tones.upright(tones.from_deep(samples, bits), orientation)


def with_low_bytes(image: ImageFile.ImageFile, file: IO[bytes]) -> Image.Image | None:
    """A PNG or PPM of 16-bit colour, upright and stretched; None for any other image.

    Its high bytes alone leave 12-bit data almost black. Reading the file again in the opposite
    byte order gives the low ones.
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
    check_size(image.width * image.height, _BYTES_PER_PIXEL)
    ImageOps.exif_transpose(image, in_place=True)
    with Image.open(file, formats=[str(image.format)]) as again:
        again.tile = swapped
        ImageOps.exif_transpose(again, in_place=True)
        high, low = tones.rows_of(image), tones.rows_of(again)
        channels = slice(1, 2) if layout == "LA;16B" else slice(3)
        deep = tones.stretched(
            lambda rows: high(rows)[..., :3].astype(np.uint16) << 8 | low(rows)[..., channels],
            image.size,
        )
    if image.mode == "RGBA":
        deep.putalpha(image.getchannel("A"))
    return deep
