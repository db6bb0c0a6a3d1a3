"""Small pictures that travel inside a page."""

import base64
import io

from PIL import Image

from tailwise.data.images import UnreadableImage, load_image

_SIDE = 160


def thumbnail(path: str) -> str | None:
    """None if the file has gone since training."""
    try:
        return data_uri(load_image(path, _SIDE))
    except UnreadableImage:
        return None


def data_uri(image: Image.Image) -> str:
    small, encoded = image.copy(), io.BytesIO()
    small.thumbnail((_SIDE, _SIDE))
    small.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
