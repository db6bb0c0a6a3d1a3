"""A linear classifier's weights on pixels, as pictures."""

from PIL import Image

from tailwise.arrays import Floats


def template_pictures(weight: Floats, side: int) -> list[Image.Image]:
    """Draws each row, of 3 x side x side, with zero as grey, at full contrast."""
    levels = 127.5 + 127.5 * weight / abs(weight).max(1, keepdims=True).clip(1e-12)
    pictures = levels.round().astype("uint8").reshape(-1, 3, side, side).transpose(0, 2, 3, 1)
    return [Image.fromarray(picture) for picture in pictures]
