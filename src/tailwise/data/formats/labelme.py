"""LabelMe's JSON, which AnyLabeling writes too."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from tailwise.data.formats.marks import Mark, around, box_of
from tailwise.data.formats.sidecar import Labels, SidecarFormat
from tailwise.data.manifest import clean_text
from tailwise.data.tables.json_stream import DECODER
from tailwise.data.tables.typed_tables import as_text

_NO_CLASS = ("__ignore__", "_background_")

_Points = list[tuple[float, float]]


class LabelMe(SidecarFormat):
    name, suffixes = "LabelMe", (".json",)

    def labels_in(self, file: Path) -> Labels:
        document = DECODER.decode(self.text_of(file))
        size = (document.get("imageWidth"), document.get("imageHeight"))
        # Shapes of one label and one group are the visible parts of one object.
        objects = defaultdict[tuple[str, str], _Points](list)
        for number, shape in enumerate(document["shapes"]):
            group = as_text(shape.get("group_id")) or f"shape {number}"
            objects[clean_text(as_text(shape["label"])), group] += _outline(shape)
        marks = [
            Mark(label, box_of(around(points), False, size) if points else None)
            for (label, _), points in objects.items()
            if label not in _NO_CLASS
        ]
        # A project that only classifies ticks a flag for the whole image.
        ticked = (name for name, on in (document.get("flags") or {}).items() if on is True)
        flags = [Mark(clean_text(name)) for name in ticked if name not in _NO_CLASS]
        return Labels(marks or flags, as_text(document.get("imagePath")))


def _outline(shape: dict[str, Any]) -> _Points:
    """Points whose box is the shape's. A point or a level line has none."""
    points, kind = [(float(x), float(y)) for x, y in shape["points"]], shape.get("shape_type")
    if kind == "circle":  # its centre, and a point of its rim
        (x, y), radius = points[0], math.dist(*points)
        return [(x - radius, y - radius), (x + radius, y + radius)]
    if kind in ("point", "points") or (kind in ("line", "linestrip") and 0 in around(points)[2:]):
        return []
    return points
