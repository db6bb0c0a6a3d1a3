"""Classes, paths and boxes, as the camera trappers' formats write them."""

import os
from pathlib import Path

from tailwise.data.images import SMALLEST_DRAFT, decode
from tailwise.data.paths.locations import parse, with_box

KINDS = ("animal", "person", "vehicle")
_NOT_ANIMALS = {
    **dict.fromkeys(("human", "person", "people", "homosapiens"), "person"),
    **dict.fromkeys(("vehicle", "car", "truck"), "vehicle"),
}


def kind_of(subject: str) -> str:
    return _NOT_ANIMALS.get("".join(filter(str.isalpha, subject.casefold())), "animal")


def path_below(path: str, root: str) -> str:
    """With forward slashes. One that lies elsewhere stays absolute."""
    inside = Path(path).is_relative_to(root)
    return (os.path.relpath(path, root) if inside else path).replace(os.sep, "/")


def relative_box(location: str) -> tuple[float, float, float, float] | None:
    """Left, top, width and height as shares of a readable image's sides, cut off at its edges."""
    if not (box := parse(location).box):
        return None
    whole = with_box(location, None)
    width, height = (1, 1) if box.relative else box.size or decode(whole, SMALLEST_DRAFT)[1]
    left, right = (min(1.0, max(0.0, x / width)) for x in (box.x, box.x + box.width))
    top, bottom = (min(1.0, max(0.0, y / height)) for y in (box.y, box.y + box.height))
    return round(left, 6), round(top, 6), round(right - left, 6), round(bottom - top, 6)
