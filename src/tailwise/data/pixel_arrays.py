"""Images that a program holds as NumPy arrays or PyTorch tensors."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tailwise.errors import TailwiseError

ASSUMED = (
    "Arrays are read as RGB, with whole numbers from 0 to 255 or floats from 0 to 1. "
    "For OpenCV's BGR, give frame[..., ::-1]."
)
_LAST, _FIRST = (1, 3, 4), (1, 3)  # how many channels there may be on that side
_ROUNDING = 1e-3


class PixelArray(Protocol):
    """A NumPy array or a PyTorch tensor."""

    @property
    def ndim(self) -> int: ...

    def __array__(self) -> NDArray[Any]: ...


def holds_pixels(given: object) -> bool:
    """Tell an array or a tensor from a column of paths, which has text or objects."""
    if isinstance(given, np.ndarray):
        return given.dtype.kind not in "OSTU"
    return hasattr(given, "detach") and hasattr(given, "ndim")


def pictures_in(given: Any) -> Iterator[Image.Image]:
    """Yield one image or each of a batch. The channels may come first or last."""
    if not isinstance(given, np.ndarray):
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    for image in _channels_last(given):
        levels = _in_levels(image)
        yield Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)


def _channels_last(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view of the shape images x height x width x channels."""
    batch = array[None, ..., None] if array.ndim == 2 else array[None] if array.ndim == 3 else array
    if batch.ndim == 4 and all(batch.shape[1:]):
        last, first = batch.shape[3] in _LAST, batch.shape[1] in _FIRST and array.ndim > 2
        if last != first:
            return batch if last else batch.transpose(0, 2, 3, 1)
    raise TailwiseError(
        f"Cannot tell the images in an array of the shape {tuple(array.shape)}. Give height x "
        "width, height x width x channels or channels x height x width, with 1 or 3 channels. A "
        "batch has one more axis in front, so for grey images give batch[..., None]."
    )


def _in_levels(image: NDArray[Any]) -> NDArray[Any]:
    """Return 8 bits, or the 16 of a grey image, which is then stretched as a file's would be."""
    kind = image.dtype.kind
    if image.dtype == np.uint8 or (image.dtype == np.uint16 and image.shape[-1] == 1):
        return image.copy()  # a camera may reuse its buffer
    if kind not in "iuf":
        raise TailwiseError(f"Cannot read an array of {image.dtype} as an image. {ASSUMED}")
    low, high = float(image.min()), float(image.max())
    if kind == "f" and low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return np.asarray(np.rint(255 * image.astype(np.float32).clip(0, 1)), np.uint8)
    if kind != "f" and low >= 0 and high <= 255:
        return image.astype(np.uint8)
    raise TailwiseError(
        f"Cannot read an array of {image.dtype} with values from {low:g} to {high:g}. Give whole "
        "numbers from 0 to 255, or floats from 0 to 1 that have not been normalised."
    )
