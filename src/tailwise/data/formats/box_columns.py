"""The columns in which a table gives a box."""

import math
import re
from itertools import chain, repeat

from tailwise.console import some_of
from tailwise.data.formats.listing import Listing, Row
from tailwise.data.formats.marks import BAD_BOX, around, box_of
from tailwise.data.images import UnreadableImage, decode
from tailwise.data.paths.locations import Box, parse

_SIZES = (("width", "height"), ("w", "h"))
_NAMES = {
    "corners": [
        *(("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1")),
        *(("left", "top", "right", "bottom"), ("xtl", "ytl", "xbr", "ybr")),
    ],
    "centre and size": [
        (*centre, *size)
        for centre in (("xcenter", "ycenter"), ("centerx", "centery"), ("cx", "cy"))
        for size in _SIZES
    ],
    "top left corner and size": [
        (*corner, *size)
        for corner in (("x", "y"), ("left", "top"), ("xmin", "ymin"))
        for size in _SIZES
    ],
}
_PREFIXES = ("bbox", "box", "roi", "")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e-?\d+)?")
_OUTLINE = "outline"  # BIIGLE's shapes, as x, y, x, y and so on
_KEY_FRAME = re.compile(r"\[([^\[\]]*)\]")  # in a clip, a shape is a list of such lists
_WHOLE_FRAME = Box(0, 0, 1, 1, True)
_WITHOUT_AREA = (
    "The column 'points' gives {labels} a point or a line, which has no box. Those are taken as "
    "labels of the whole image. To cut them out, give the columns xmin, ymin, xmax and ymax."
)
_IMAGES_CHECKED = 8
_OVERHANG = 1.1


class BoxColumns:
    def __init__(self, listing: Listing) -> None:
        self._listing, self._layout, self._columns = listing, "", list[str]()
        self._key_frames = ""  # the column of their times, in BIIGLE's reports on clips
        if not listing.reading.wants_boxes:
            return
        self._find()
        if self._columns and (doubt := self._doubt()):
            listing.warnings.append(f"Whole images are used: {doubt}, or give --boxes none.")
            self._columns = []
        if self._columns:
            listing.roles[f"box ({self._layout})"] = self._columns
        if self._columns and self._layout == _OUTLINE:
            drawn = (row for row in listing.table if _NUMBER.search(row[self._columns[0]]))
            listing.tallies[_WITHOUT_AREA] = sum(not self.of(row) for row in drawn)

    def all_of(self, row: Row) -> list[Box]:
        """Return the row's box, or one for each key frame of a shape that was drawn on a clip."""
        if not (self._columns and self._key_frames and _NUMBER.search(row[self._key_frames])):
            return [box] if (box := self.of(row)) else []
        points, shape = (row[column].strip() for column in self._columns)
        # A gap has `null` for its time. A label of whole frames has no points.
        times = (time.strip("[] ") for time in row[self._key_frames].split(","))
        return [
            ((drawn and _around_shape(drawn, shape)) or _WHOLE_FRAME)._replace(time=float(time))
            for time, drawn in zip(
                times, chain(_KEY_FRAME.findall(points), repeat("")), strict=False
            )
            if _NUMBER.fullmatch(time)
        ]

    def of(self, row: Row) -> Box | None:
        cells = [row[column].strip() for column in self._columns]
        if all(cell in ("", "NA", "NaN", "nan", "[]") for cell in cells):
            return None
        if self._layout == _OUTLINE:
            return _around_shape(next(iter(_KEY_FRAME.findall(cells[0])), cells[0]), cells[1])
        try:
            numbers = _NUMBER.findall(cells[0]) if len(cells) == 1 else cells
            x, y, a, b = (float(number.replace(",", ".")) for number in numbers)
        except ValueError:
            return BAD_BOX
        if self._layout == "corners":
            return box_of((x, y, a - x, b - y), max(a, b) <= 1)
        return box_of(
            (x - a / 2, y - b / 2, a, b) if "centre" in self._layout else (x, y, a, b), None
        )

    def _find(self) -> None:
        table = self._listing.table
        for prefix in _PREFIXES:
            for layout, spellings in _NAMES.items():
                for names in spellings:
                    if len(found := table.named(*(prefix + name for name in names))) == 4:
                        self._layout, self._columns = layout, found
                        return
        if len(found := table.named("points", "shapename")) == 2:
            self._layout, self._columns = _OUTLINE, found
            self._key_frames = "".join(table.named("frames"))
            return
        cells = ((c, row[c]) for c in table.named("bbox", "box") for row in self._listing.sample)
        listed = next((column for column, cell in cells if len(_NUMBER.findall(cell)) == 4), "")
        if listed:
            self._layout, self._columns = "top left corner and size", [listed]

    def _doubt(self) -> str:
        listing, names = self._listing, some_of(self._columns)
        boxed = [(row, box) for row in listing.sample if (box := self.of(row))]
        if boxed and all(box == BAD_BOX for _, box in boxed):
            return f"the columns {names} hold no boxes. Correct them"
        if len(self._columns) == 1 and all(b.width > b.x and b.height > b.y for _, b in boxed):
            return (
                f"{names} could hold two corners, or a corner and a size. Put its numbers in the "
                "columns xmin, ymin, xmax and ymax"
            )
        fits = []
        for row, box in boxed[:: 1 + len(boxed) // _IMAGES_CHECKED]:
            location = listing.location_of(row)
            try:
                if not (box.relative or parse(location).box):
                    side = _OVERHANG * max(decode(location, 1)[1])
                    fits.append(max(box.x + box.width, box.y + box.height) <= side)
            except UnreadableImage:
                continue
        # Tables of images that are already cut out often say where they were cut from.
        if 2 * sum(fits) < len(fits):
            return f"the boxes in {names} lie outside their images. List the uncut images"
        return ""


def _around_shape(points: str, shape: str) -> Box | None:
    numbers, shape = [float(number) for number in _NUMBER.findall(points)], shape.lower()
    xs, ys = numbers[::2], numbers[1::2]
    if shape == "circle" and len(numbers) == 3:
        x, y, across = numbers
        down = across
    elif shape == "ellipse" and len(numbers) == 8:  # the ends of its axes, in turn
        x, y = sum(xs) / 4, sum(ys) / 4
        across, down = (math.hypot(v[0] - v[2], v[1] - v[3]) / 2 for v in (xs, ys))
    elif shape in ("rectangle", "polygon") and len(xs) == len(ys) > 2:
        return box_of(around(zip(xs, ys, strict=True)), False)
    else:
        return None if shape in ("point", "linestring", "wholeframe") else BAD_BOX
    return box_of((x - across, y - down, 2 * across, 2 * down), False)
