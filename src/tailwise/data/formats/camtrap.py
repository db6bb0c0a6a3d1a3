"""Camtrap DP: a package of tables of deployments, media and observations."""

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tailwise.data.formats.annotated import Annotated, malformed
from tailwise.data.formats.base import Reading
from tailwise.data.formats.listing import Row
from tailwise.data.formats.marks import Mark, box_of
from tailwise.data.manifest import clean_text
from tailwise.data.paths.finding import ADDRESS
from tailwise.data.paths.locations import Box
from tailwise.data.tables.json_stream import Shelf
from tailwise.data.tables.text_tables import Role, Table, plain
from tailwise.data.taxonomy.lineages import camtrap_lineages
from tailwise.errors import TailwiseError

_FORMAT = "Camtrap DP"
_MISSING = ("NA", "NaN", "nan")
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_WITHOUT_SPECIES = ("blank", "human", "vehicle")
_BY_MACHINES = (
    "Left out {images} that only a machine has classified. To train on those too, empty the "
    "observations' column classificationMethod."
)
# Those that are used, under any spelling that a spreadsheet may have given them.
_FIELDS = {
    plain(name): name
    for name in (
        *("deploymentID", "locationID", "mediaID", "eventID", "sequenceID", "timestamp"),
        *("filePath", "fileName", "fileMediatype", "eventStart", "eventEnd", "observationLevel"),
        *("observationType", "scientificName", "classificationMethod", *_BOX),
    )
}


class Camtrap(Annotated):
    def __init__(self, path: Path, package: Shelf, reading: Reading) -> None:
        self._path, self._options = path, reading.options
        self._label = reading.options.label_column
        self._has_machines, self._recordings = False, 0
        with malformed(path, _FORMAT):
            self._resources = {
                r["name"]: r["path"] for r in package.get("resources") if "path" in r
            }
            self._places = {row["deploymentID"]: row for row in self._rows("deployments")}
            self._shelf = Shelf(self._joined())
        placed = self._places and all(row.get("locationID") for row in self._places.values())
        groups = ("locationID",) if placed else ("deploymentID",)
        super().__init__(_FORMAT, path, reading, "filePath", groups)
        self.remarks.append(f"labels from the observations' '{self._label or 'scientificName'}'")
        self.lineages = camtrap_lineages(package.get("taxonomic"))
        self.ignored.add("sound", self.root, self._recordings)
        if reading.labelled and self._has_machines:
            with self.explained():
                believed = (self._believed(image)[0] for image in self.images())
                self.tallies[_BY_MACHINES] = sum(any(map(_by_machine, b)) for b in believed)

    def name_in(self, row: Row) -> str:
        """--root says where the hosted files were downloaded. The others are in the package."""
        name = super().name_in(row)
        if self._options.root and not os.path.isfile(os.path.join(self.root, name)):
            return own if os.path.isfile(own := os.path.abspath(self._path.parent / name)) else name
        return name

    def aliases_in(self, row: Row) -> tuple[str, ...]:
        """A file that is hosted elsewhere is downloaded under its name, or its id."""
        if not ADDRESS.match(row.get("filePath", "")):
            return ()
        name, medium = row.get("fileName", ""), row["mediaID"]
        folders = filter(None, map(row.get, ("deploymentID", "locationID", "locationName")))
        return (medium, f"{medium}_{name}", *(f"{f}/{name}" for f in folders if name), name)

    def images(self) -> Iterator[Mapping[str, Any]]:
        for medium in self._shelf.get("media"):
            place = self._places.get(medium["deploymentID"], {})
            yield {k: place[k] for k in ("locationID", "locationName") if k in place} | medium

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        believed, own = self._believed(image)
        is_guess = self.reading.labelled and any(map(_by_machine, believed))
        if believed and believed[0] in own:
            return [Mark(self._name(seen), _box(seen), is_guess) for seen in believed]
        names, boxes = [*map(self._name, believed)] or [""], [*map(_box, own)] or [None]
        return [Mark(name, box, is_guess) for name in names for box in boxes]

    def _believed(self, image: Mapping[str, Any]) -> tuple[list[Row], list[Row]]:
        """The observations that give its classes, and all those of the image itself.

        People overrule machines. Among either, the image's own overrule those of its event.
        """
        own = list(self._shelf.get("image", image["mediaID"]))
        named = [observation for observation in own if self._name(observation)]
        if by_people := _by_people(named):
            return by_people, own
        of_event = [observation for observation in self._events(image) if self._name(observation)]
        return _by_people(of_event) or named or of_event, own

    def _name(self, observation: Row) -> str:
        kind = observation.get("observationType", "")
        name = clean_text(observation.get(self._label or "scientificName", ""))
        return name or (kind if kind in _WITHOUT_SPECIES else "")

    def _events(self, image: Mapping[str, Any]) -> Iterator[Row]:
        if event := image.get("eventID") or image.get("sequenceID"):
            yield from self._shelf.get("event", event)
        elif image.get("timestamp"):
            taken = _time(image["timestamp"])
            for key in (f"{image['deploymentID']} {taken.date()}", f"{image['deploymentID']} "):
                for start, end, observation in self._shelf.get("period", key):
                    if start <= taken <= end:
                        yield observation

    def _joined(self) -> Iterator[tuple[str, str, Any]]:
        for medium in self._rows("media"):
            if not medium.get("fileMediatype", "").startswith("audio"):
                yield "media", "", medium
            else:
                self._recordings += 1
        for row in self._rows("observations"):
            self._has_machines |= _by_machine(row)
            if row.get("mediaID") and row.get("observationLevel") != "event":
                yield "image", row["mediaID"], row
                continue
            yield "event", row.get("eventID") or row.get("sequenceID", ""), row
            if row.get("eventStart") and row.get("eventEnd"):
                start, end = _time(row["eventStart"]), _time(row["eventEnd"])
                day = start.date() if start.date() == end.date() else ""
                yield "period", f"{row['deploymentID']} {day}", (start, end, row)

    def _rows(self, resource: str) -> Iterator[Row]:
        if resource == "deployments" and resource not in self._resources:
            return
        files = self._resources[resource]
        for file in [files] if isinstance(files, str) else files:
            roles = {"deployment": Role(("deploymentid",), "Export the package again")}
            if resource == "observations" and self._label:
                roles["label"] = Role((), "Name one with --label-column", self._label)
            if not (self._path.parent / file).is_file():
                raise TailwiseError(f"{self._path} lists {file}. Put that table beside it.")
            table = Table(self._path.parent / file, self._options.encoding, roles)
            table.column("deployment")
            if "label" in roles:
                self._label = table.column("label")
            names = [_FIELDS.get(plain(column), column) for column in table.columns]
            self._label = _FIELDS.get(plain(self._label), self._label)
            for row in table:
                cells = ("" if c in _MISSING else c for c in map(str.strip, row.values()))
                yield dict(zip(names, cells, strict=True))


def _by_machine(observation: Row) -> bool:
    return observation.get("classificationMethod") == "machine"


def _by_people(observations: list[Row]) -> list[Row]:
    return [observation for observation in observations if not _by_machine(observation)]


def _box(observation: Row) -> Box | None:
    cells = [observation.get(name, "") for name in _BOX]
    return box_of(cells, True) if any(cells[2:]) else None  # x and y alone are a position


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
