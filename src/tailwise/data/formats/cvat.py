"""The XML of "CVAT for images". CVAT's ImageNet and COCO exports have readers of their own."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from defusedxml.ElementTree import iterparse

from tailwise.data.formats.annotated import Annotated
from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark, around, box_of, turned
from tailwise.data.manifest import clean_text
from tailwise.data.paths.locations import Box
from tailwise.data.tables import text_tables as tables
from tailwise.data.tables.xml_text import BadXml, checked_xml
from tailwise.errors import TailwiseError


class Cvat(Annotated):
    def __init__(self, path: Path, reading: Reading) -> None:
        if path.stat().st_size > tables.MAX_BYTES:
            raise tables.too_large(path)
        self._path, self._attribute = path, reading.options.label_column
        super().__init__("a CVAT export", path, reading, "name")

    def images(self) -> Iterator[Mapping[str, Any]]:
        try:
            with self._path.open("rb") as file, checked_xml():
                events = iterparse(file, ("start", "end"))
                top = next(events)[1]
                if top.tag == "annotation":
                    advice = (
                        f"{self._path} labels one image. For Pascal VOC, give the whole folder."
                    )
                    raise tables.NoColumn(advice, "path")
                if top.tag != "annotations":
                    raise tables.NoColumn(self._refusal("is not CVAT's XML"), "path")
                for event, element in events:
                    if element.tag == "track":
                        raise TailwiseError(self._refusal("annotates a video"))
                    if event == "end" and element.tag == "image":
                        yield {**element.attrib, "": list(element)}
                        top.clear()
        except BadXml as error:
            raise TailwiseError(self._refusal(str(error))) from error

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        size = (image.get("width"), image.get("height"))
        return [Mark(self._label(shape), _box(shape, size)) for shape in image[""]]

    def _label(self, shape: ElementTree.Element) -> str:
        """With --label-column, the value of that attribute."""
        values = {a.get("name"): a.text or "" for a in shape.findall("attribute")}
        return clean_text(
            values.get(self._attribute, "") if self._attribute else shape.attrib["label"]
        )

    def _refusal(self, cause: str) -> str:
        return f"{self._path} {cause}. Export it as 'CVAT for images', or give a table."


def _box(shape: ElementTree.Element, size: tuple[Any, Any]) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        return box_of(around(p.split(",") for p in shape.attrib["points"].split(";")), False, size)
    if shape.tag == "mask":
        return box_of(numbers("left", "top", "width", "height"), False, size)
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        left, top, right, bottom = x - across, y - down, x + across, y + down
    else:
        return None
    centre, degrees = ((left + right) / 2, (top + bottom) / 2), float(shape.get("rotation", 0))
    return box_of(turned((left, top, right - left, bottom - top), degrees, centre), False, size)
