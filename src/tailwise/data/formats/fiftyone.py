"""The labels.json of FiftyOne's classification and detection data sets."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tailwise.data.formats.annotated import Annotated
from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark, box_of
from tailwise.data.manifest import clean_text
from tailwise.data.tables.json_stream import Shelf
from tailwise.data.tables.typed_tables import as_text


class FiftyOne(Annotated):
    def __init__(self, path: Path, document: Shelf, reading: Reading) -> None:
        self._classes = [name for name in document.get("classes") if name is not None]
        self._labels = document.first("labels")
        images = path.with_name("data")
        super().__init__(
            "a FiftyOne export", path, reading, "id", (), images if images.is_dir() else None
        )

    def images(self) -> Iterator[Mapping[str, Any]]:
        return ({"id": name, "": target} for name, target in self._labels.items())

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        return [*map(self._mark, image[""] if isinstance(image[""], list) else [image[""]])]

    def _mark(self, target: Any) -> Mark:
        """A class's number or its name, alone or among other fields."""
        fields = target if isinstance(target, dict) else {"label": target}
        label, box = fields.get("label"), fields.get("bounding_box")
        name = (
            self._classes[label] if self._classes and type(label) is int and label >= 0 else label
        )
        return Mark(clean_text(as_text(name)), box_of(box, True) if box else None)
