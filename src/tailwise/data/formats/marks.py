"""What an annotation says of an image: a class, and perhaps a box."""

import ast
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tailwise.data.formats.brush import painted
from tailwise.data.manifest import clean_text
from tailwise.data.paths.locations import Box

BAD_BOX = Box(0, 0, 0, 0)
# Label Studio's names for a result's classes.
_CLASS_KEYS = (
    *("choices", "taxonomy", "rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels"),
    *("keypointlabels", "bitmasklabels", "vectorlabels", "labels"),
)


class Mark(NamedTuple):
    label: str
    box: Box | None = None
    is_guess: bool = False  # as a tool's model made it, with no person to confirm it


def box_of(numbers: Iterable[Any], relative: bool | None, size: Sequence[Any] = ()) -> Box:
    """From x, y, width and height. With `relative` None, a box that small is in fractions."""
    try:
        x, y, width, height = values = [float(str(n).replace(",", ".")) for n in numbers]
    except (TypeError, ValueError):
        return BAD_BOX
    if not (width > 0 and height > 0 and all(map(math.isfinite, values))):
        return BAD_BOX
    relative = max(values) <= 1 if relative is None else relative
    sides = [round(float(side)) for side in size if str(side).replace(".", "", 1).isdecimal()]
    known = not relative and len(sides) == 2 and min(sides) > 0
    return Box(x, y, width, height, relative, (sides[0], sides[1]) if known else None)


def around(points: Iterable[Sequence[Any]]) -> tuple[float, ...]:
    """The x, y, width and height of the upright box that holds these points."""
    xs, ys = ([float(n) for n in axis] for axis in zip(*points, strict=True))
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def turned(box: Sequence[float], degrees: float, pivot: Sequence[float]) -> tuple[float, ...]:
    """The upright box around one that is turned clockwise."""
    x, y, width, height = box
    turn, centre = complex(math.cos(a := math.radians(degrees)), math.sin(a)), complex(*pivot)
    corners = (complex(x + dx, y + dy) for dx in (0, width) for dy in (0, height))
    return around((p.real, p.imag) for p in ((c - centre) * turn + centre for c in corners))


def marks_in(cell: str) -> list[Mark]:
    """A label cell: a class, a list of classes, or the JSON that Label Studio writes there."""
    text = clean_text(cell)
    if text.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(marks_of(parse(text)))
            except (ValueError, TypeError, SyntaxError, LookupError, ArithmeticError,
                    RecursionError, MemoryError):  # fmt: skip
                continue
    return [Mark(text)]


def marks_of(value: Any) -> Iterator[Mark]:
    if isinstance(value, str | int):
        yield Mark(clean_text(str(value)))
    elif isinstance(value, list):
        for item in value:
            yield from marks_of(item)
    elif isinstance(value, dict) and (key := class_key(value)):
        for chosen in value[key]:
            # A choice in a taxonomy is its whole path from the top.
            name = chosen[-1] if isinstance(chosen, list) else chosen
            yield Mark(clean_text(str(name)), _region(value))
    else:
        raise ValueError("it names no class")


def class_key(value: dict[str, Any]) -> str:
    return next((key for key in _CLASS_KEYS if isinstance(value.get(key), list)), "")


def _region(value: dict[str, Any]) -> Box | None:
    """Label Studio counts in percent, and turns a shape about its x and y. A point has no box."""
    if value.get("points"):
        return box_of((n / 100 for n in around(value["points"])), True)
    sides = [float(value.get(f"original_{side}") or 1) for side in ("width", "height")] * 2
    degrees = float(value.get("rotation") or 0)

    def pixels(*keys: str) -> list[float]:
        return [float(value[key]) * side / 100 for key, side in zip(keys, sides, strict=True)]

    if value.get("rle") and value.get("original_width"):
        upright = around([*painted(value["rle"], int(sides[0]))] or [(0, 0)])
    elif "radiusX" in value:
        # Its manual calls x and y a corner, but its editor draws around them.
        x, y, a, b = pixels("x", "y", "radiusX", "radiusY")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
        upright = (x - across, y - down, 2 * across, 2 * down)
    elif "height" in value:
        box = pixels("x", "y", "width", "height")
        upright = turned(box, degrees, box[:2])
    else:
        return None
    return box_of((n / side for n, side in zip(upright, sides, strict=True)), True)
