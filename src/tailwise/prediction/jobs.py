"""The images that a program hands to a loaded model, each with what its record carries."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import Image

from tailwise.config import DataOptions
from tailwise.data.decoders import video
from tailwise.data.formats.by_suffix import SUFFIXES as TABLE_SUFFIXES
from tailwise.data.images import Source
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Frame, is_frame
from tailwise.data.paths.locations import clip_of
from tailwise.data.pixel_arrays import PixelArray, holds_pixels, pictures_in
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.prediction.stream import Job

Images = Source | PixelArray | Frame | Iterable[Source | PixelArray]


def jobs_of(given: Any, reading: DataOptions, taken: list[str]) -> Iterator[tuple[Source, Job]]:
    """`taken` are the fields that a table's own columns must not replace."""
    alone = is_frame(given) or holds_pixels(given) or isinstance(given, str | bytes | os.PathLike)
    for source in given if isinstance(given, Iterable) and not alone else [given]:
        if isinstance(source, Image.Image):
            yield source, Job({"path": None})
        elif holds_pixels(source):
            yield from ((picture, Job({"path": None})) for picture in pictures_in(source))
        elif not (is_frame(source) or isinstance(source, str | os.PathLike)):
            raise TailwiseError(
                "A model takes paths, PIL images, NumPy arrays, tensors and data frames, not "
                f"{type(source).__name__}."
            )
        elif is_frame(source) or _lists_images(source) or reading.boxes.lower() not in ("", "none"):
            listing = Inputs(source, reading)
            for place, fields in listing.jobs(taken):
                wanted = "discard" in taken
                group = listing.group_of(place, fields) or clip_of(place) if wanted else ""
                yield place, Job(fields, place, group)
        else:
            yield source, Job({"path": os.fsdecode(source)}, os.fsdecode(source))


def _lists_images(path: PathLike) -> bool:
    holds_several = os.fspath(path).lower().endswith((*TABLE_SUFFIXES, *video.SUFFIXES))
    return os.path.isdir(path) or (holds_several and os.path.isfile(path))
