"""COCO, and the variants of it that camera traps and iNaturalist use."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tailwise.console import some_of
from tailwise.data.formats.annotated import Annotated, malformed
from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark, box_of
from tailwise.data.manifest import clean_text
from tailwise.data.tables.json_stream import Shelf
from tailwise.data.tables.typed_tables import as_text
from tailwise.data.taxonomy.lineages import coco_lineages
from tailwise.errors import TailwiseError


class Coco(Annotated):
    def __init__(self, path: Path, document: Shelf, reading: Reading) -> None:
        self._document = document
        from_traps = {"location", "seq_id"} & document.first("images").keys()
        format = "COCO Camera Traps" if from_traps else "COCO"
        with malformed(path, format):
            categories = {as_text(c["id"]): c for c in document.get("categories")}
            # iNaturalist gives each rank of a category, so --label-column may choose `family`.
            field = reading.options.label_column or "name"
            if categories and not any(field in category for category in categories.values()):
                raise TailwiseError(
                    f"The categories of {path} have no '{field}'. Give --label-column one of "
                    f"{some_of(list(next(iter(categories.values()))), 30)}."
                )
            self._names = {i: clean_text(as_text(c.get(field))) for i, c in categories.items()}
        # COCO keeps `annotations/` beside the folders of images.
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        super().__init__(format, path, reading, "file_name", ("location", "seq_id"), root)
        self.remarks.append(f"labels from each category's '{field}'")
        with self.explained():
            listed = {str(image["id"]) for image in self.images()}
        stray = sum(n for image, n in document.sizes("annotations") if image not in listed)
        self.ignored.add("an annotation of no listed image", self.root, stray)
        self.lineages = coco_lineages(categories.values(), field)

    def images(self) -> Iterator[Mapping[str, Any]]:
        return self._document.get("images")

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        size, marks = (image.get("width"), image.get("height")), []
        for annotation in self._document.get("annotations", str(image["id"])):
            box = None
            if annotation.get("bbox_relative"):
                box = box_of(annotation["bbox_relative"], True)
            # Some tools give a label of the whole image a box of zeros.
            elif any(float(number or 0) for number in annotation.get("bbox") or ()):
                box = box_of(annotation["bbox"], None, size)
            category = as_text(annotation["category_id"])
            if category not in self._names:
                raise KeyError(f"the category {category}")
            marks.append(Mark(self._names[category], box))
        return marks
