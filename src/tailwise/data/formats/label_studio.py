"""Label Studio's full JSON export. Its CSV and JSON-MIN exports are tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tailwise.console import some_of
from tailwise.data.formats.annotated import Annotated, malformed
from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark, class_key, marks_of
from tailwise.data.tables.json_stream import Shelf
from tailwise.errors import TailwiseError

_FORMAT = "a Label Studio export"


class LabelStudio(Annotated):
    def __init__(self, path: Path, tasks: Shelf, reading: Reading) -> None:
        self._tasks, given = tasks, reading.options.label_column
        with malformed(path, _FORMAT):
            results = (r for image in self.images() for a in image[""] for r in _classes(a))
            asked = list(dict.fromkeys(result.get("from_name", "") for result in results))
        if given not in asked if given else reading.labelled and len(asked) > 1:
            raise TailwiseError(
                f"{path} has answers to {some_of(asked, 30)}. Name one with --label-column."
            )
        self._question = given or "".join(asked[:1])
        super().__init__(_FORMAT, path, reading, "image")
        self.remarks += [f"labels from '{self._question}'"] * bool(self._question)

    def images(self) -> Iterator[Mapping[str, Any]]:
        for task in self._tasks.get(""):
            # Its `predictions` are a model's guesses.
            made = task.get("annotations") or task.get("completions") or []
            kept = [annotation for annotation in made if not annotation.get("was_cancelled")]
            agreed = [annotation for annotation in kept if annotation.get("ground_truth")]
            yield {"id": task.get("id"), **task["data"], "": agreed or kept}

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        answers = [
            [
                mark
                for result in _classes(annotation)
                if result.get("from_name", "") == self._question
                for mark in marks_of(result | result["value"])
            ]
            for annotation in image[""]
        ]
        # Two people's boxes never match, so the last set stands. Their classes must agree.
        boxed = [marks for marks in answers if any(mark.box for mark in marks)]
        return boxed[-1] if boxed else [mark for marks in answers for mark in marks]


def _classes(annotation: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    return (r for r in annotation.get("result") or () if class_key(r.get("value") or {}))
