"""A detector's results: a pool of boxes, or the boxes for images that something else lists.

SpeciesNet writes MegaDetector's detections under other names.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise.console import counted
from tailwise.data import clips
from tailwise.data.decoders.video import is_clip
from tailwise.data.formats.annotated import Annotated, malformed
from tailwise.data.formats.base import Listed, Reader, Reading, common_folder
from tailwise.data.formats.marks import BAD_BOX, Mark, box_of
from tailwise.data.paths.file_index import loose, parts_of
from tailwise.data.paths.finding import Finder, Mention
from tailwise.data.paths.locations import Box, with_box
from tailwise.data.tables.json_stream import Shelf, read_document
from tailwise.errors import TailwiseError

# What its authors advise since version 5, and before.
_THRESHOLD, _OLDER_THRESHOLD = 0.2, 0.8
_OLDER = re.compile(r"(md|megadetector)[ _]?v?[234](?!\d)|^v[234](?!\d)", re.IGNORECASE)
_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_FAILED = "the detector failed on it"
_FAILURES = (
    "The detector failed on {images}, so what they show is not known and they get no class. "
    "Run it on them again, or classify whole images with --boxes none."
)


def is_results(document: Shelf) -> bool:
    image, prediction = document.first("images"), document.first("predictions")
    if isinstance(prediction, dict) and "filepath" in prediction:
        return True
    return isinstance(image, dict) and "file" in image and "file_name" not in image


class _Results:
    def __init__(self, path: Path, document: Shelf) -> None:
        self._document, ours = document, document.first("images") is not None
        self.format = "MegaDetector results" if ours else "SpeciesNet results"
        self._section, self.path_field = ("images", "file") if ours else ("predictions", "filepath")
        with malformed(path, self.format):
            self._threshold = _threshold(document.first("info"))
            self._kinds = document.first("detection_categories") or _CATEGORIES
        self.remark = f"boxes of confidence {self._threshold:g} or more"

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return self._document.get(self._section)

    def boxes(self, image: Mapping[str, Any], file: str) -> list[Box]:
        """The animals in a file; where there are none, the people and vehicles."""
        sure = [
            detection
            for detection in image.get("detections") or ()
            # By the format, a category that it does not list is no detection.
            # AddaxAI marks those that a person has verified, whatever their confidence.
            if (float(detection["conf"]) >= self._threshold or detection.get("verified") is True)
            and str(detection["category"]) in self._kinds
        ]
        animals = [d for d in sure if self._kinds[str(d["category"])] == "animal"]
        times = clips.frame_times(file) if sure else []
        boxes = (_box(detection, image, times) for detection in animals or sure)
        return list(dict.fromkeys(boxes))


def _box(detection: Mapping[str, Any], image: Mapping[str, Any], times: Sequence[float]) -> Box:
    """`times` are those of a clip's frames, which know better than a mean rate."""
    box = box_of(detection["bbox"], True)
    if (frame := detection.get("frame_number")) is None:
        return box
    if 0 <= int(frame) < len(times):
        return box._replace(time=times[int(frame)])
    if (rate := float(image.get("frame_rate") or 0)) <= 0:
        return BAD_BOX  # its frame cannot be found
    return box._replace(time=int(frame) / rate)


def _threshold(info: Mapping[str, Any] | None) -> float:
    if info is None:
        return _THRESHOLD
    advice = info.get("detector_metadata") or {}
    if (typical := advice.get("typical_detection_threshold")) is not None:
        return float(typical)
    named = info.get("detector") or (info.get("addaxai") or {}).get("detection_model")
    # The format says that a file which names no detector is from version 4.
    detector = advice.get("megadetector_version") or named or ("v5" if "addaxai" in info else "v4")
    return _OLDER_THRESHOLD if _OLDER.search(str(detector)) else _THRESHOLD


def _has_failed(image: Mapping[str, Any]) -> bool:
    return bool(image.get("failure")) or "DETECTOR" in (image.get("failures") or ())


def _failed(record: Listed) -> Listed:
    """Taken whole, it would pass for an empty frame. No picture can be cut from this box."""
    location = with_box(record.location, BAD_BOX)
    return replace(record, location=location, reason=record.reason or _FAILED)


class MegaDetector(Annotated):
    def __init__(self, path: Path, document: Shelf, reading: Reading) -> None:
        self._results = results = _Results(path, document)
        if reading.labelled:
            raise TailwiseError(
                f"{path} holds {results.format}, which have boxes but no labels by a person. Give "
                f"the labelled folder or table as DATA, and add --boxes {path}."
            )
        super().__init__(results.format, path, reading, results.path_field)
        self.remarks.append(results.remark)
        with self.explained():
            failed = (image[results.path_field] for image in results if _has_failed(image))
            self._failures = set(failed) if reading.wants_boxes else set()
        self.tallies[_FAILURES] = len(self._failures)

    def images(self) -> Iterator[Mapping[str, Any]]:
        for image in self._results:
            yield {name: v for name, v in image.items() if name != "detections"} | {"": image}

    def marks(self, image: Mapping[str, Any]) -> list[Mark]:
        name = str(image[self._results.path_field])
        file = self.finder(name) if is_clip(name) else ""
        return [Mark("", box) for box in self._results.boxes(image[""], file)]

    def __iter__(self) -> Iterator[Listed]:
        return (_failed(r) if r.name in self._failures else r for r in super().__iter__())


class Detected(Reader):
    """Another reader's images, each replaced by its detections. One that has none stays whole."""

    def __init__(self, images: Reader, reading: Reading) -> None:
        self._images, self._path = images, Path(reading.options.boxes)
        remedy = "Give --boxes the JSON file that MegaDetector or SpeciesNet wrote, or none."
        if not self._path.is_file():
            raise TailwiseError(f"{self._path} does not exist. {remedy}")
        if not is_results(document := read_document(self._path, "")):
            raise TailwiseError(f"{self._path} does not hold a detector's results. {remedy}")
        results = _Results(self._path, document)
        with malformed(self._path, results.format):
            find = self._finder(results)
            files = ((find(image[results.path_field]), image) for image in results)
            self._boxes = Shelf(
                ("", file, None if _has_failed(image) else results.boxes(image, file))
                for file, image in files
            )
        found = [next(self._boxes.get("", record.location), False) for record in images]
        if (unlisted := found.count(False)) == len(found):
            raise self._misfit("name none of them")
        vars(self).update(vars(images))  # now that it has been gone through, and knows it all
        self.remarks = [*images.remarks, f"{results.remark} from {self._path.name}", *find.remarks]
        self.warnings, self.tallies = [*images.warnings, *find.warnings], images.tallies.copy()
        self.tallies[_FAILURES] = found.count(None)
        if unlisted:
            self.warnings.append(
                f"{self._path.name} does not list {counted(unlisted, 'image')}. "
                "Those are classified whole."
            )

    def __iter__(self) -> Iterator[Listed]:
        for record in self._images:
            boxes: list[Box] | None = next(self._boxes.get("", record.location), [])
            for box in boxes or ():
                location, name = with_box(record.location, box), with_box(record.name, box)
                yield replace(record, location=location, name=name)
            if not boxes:
                yield _failed(record) if boxes is None else record

    def remedy(self) -> str:
        return self._images.remedy()

    def _finder(self, results: _Results) -> Finder:
        """Relative paths start from the folder that the detector was run on, wherever that is."""

        def mentions() -> Iterator[Mention]:
            return (Mention(image[results.path_field]) for image in results)

        named = Shelf(("", loose("/".join(parts_of(m.name))), True) for m in mentions())
        starts, folders = set(), set()
        for parts in (Path(record.location).parts for record in self._images if record.location):
            folders.add(os.path.join(*parts[:-1] or "."))
            cuts = (n for n in range(1, len(parts)) if named.first("", loose("/".join(parts[n:]))))
            if cut := next(cuts, 0):
                starts.add(os.path.join(*parts[:cut]))
        if len(starts) > 1:
            raise self._misfit("could mean the images of several folders")
        root = common_folder([*starts] or [*filter(os.path.isdir, folders)] or [self._images.root])
        return Finder(root, mentions, renamed=not starts)

    def _misfit(self, cause: str) -> TailwiseError:
        return TailwiseError(
            f"The paths in {self._path} do not fit the images: they {cause}. Run MegaDetector "
            f"on {self._images.root} with --output_relative_filenames."
        )
