"""The observations table of Camtrap DP 1.0: camtrap-dp.tdwg.org/data/#observations."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from itertools import chain

from tailwise import __version__, console
from tailwise.answers.records import Record
from tailwise.data.capture.times import time_cell
from tailwise.data.paths.locations import file_of
from tailwise.prediction.stream import Job
from tailwise.prediction.writers.field_terms import kind_of, path_below, relative_box
from tailwise.prediction.writers.row_writers import write_table
from tailwise.runs.outputs import Output

DEPLOYMENT = "deploymentID"
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_COLUMNS = [
    *("observationID", DEPLOYMENT, "mediaID", "eventID", "eventStart", "eventEnd"),
    *("observationLevel", "observationType", "cameraSetupType", "scientificName", "count"),
    *("lifeStage", "sex", "behavior", "individualID", "individualPositionRadius"),
    *("individualPositionAngle", "individualSpeed", *_BOX, "classificationMethod", "classifiedBy"),
    *("classificationTimestamp", "classificationProbability", "observationTags"),
    "observationComments",
]
_NO_ANSWER = {"abstained": "unknown", "error": "unclassified"}
_NO_ZONE = "The time is the camera's own. Its time zone is unknown."


class Observations:
    """A `media` row for each image, then an `event` row for each class of each group."""

    def __init__(self, background: str | None, root: str, utc_offset: float | None) -> None:
        self._background, self._root = background, root
        self._zone = (
            None if utc_offset is None else timezone(timedelta(minutes=round(60 * utc_offset)))
        )
        self._deployments: dict[str, str] = {}  # of each group
        self._untimed, self._zoneless = 0, False

    def write(
        self, out: Output, images: Iterable[tuple[Job, Record]], groups: Iterable[Record]
    ) -> None:
        rows = enumerate(chain(self._media(images), self._events(groups)), 1)
        numbered = (row | {"observationID": f"{row[DEPLOYMENT]}-{n}"} for n, row in rows)
        write_table(out, _COLUMNS, numbered, {})
        if self._untimed:
            console.warn(
                f"{out.path} leaves out {console.counted(self._untimed, 'file')} with no capture "
                "time, which Camtrap DP requires. Without --format, every file has a row."
            )
        if self._zoneless:
            console.warn(
                "Camtrap DP needs a time zone, and the images name none, so the cameras' clocks "
                "are written as UTC. Give their true zone in hours, as in --utc-offset=-8."
            )

    def _media(self, images: Iterable[tuple[Job, Record]]) -> Iterator[Record]:
        for job, record in images:
            if not (time := time_cell(job.capture.time)):
                self._untimed += 1
                continue
            deployment = job.fields.get(DEPLOYMENT) or job.capture.camera
            first = self._deployments.setdefault(record["group"], deployment)
            box = relative_box(job.location) if record["status"] != "error" else None
            is_subject_box = bool(box) and record["predicted"] not in (None, self._background)
            media = job.fields.get("mediaID") or path_below(file_of(job.location), self._root)
            yield {
                **self._event(record["group"], first, time, time),
                DEPLOYMENT: deployment,
                **self._answer(record | {"individuals": int(is_subject_box)}),
                **dict(zip(_BOX, box or (), strict=False)),
                "observationLevel": "media",
                "mediaID": media,
            }

    def _events(self, groups: Iterable[Record]) -> Iterator[Record]:
        for group in groups:
            if not (deployment := self._deployments.get(group["group"])):
                continue
            event = self._event(group["group"], deployment, group["start"], group["end"])
            for answer in group["sightings"]:
                yield event | self._answer(answer) | {"observationLevel": "event"}

    def _event(self, name: str, deployment: str, start: str, end: str) -> Record:
        times = [datetime.fromisoformat(text) for text in (start, end)]
        zoneless = not (self._zone or all(time.tzinfo for time in times))
        self._zoneless |= zoneless
        start, end = (t.replace(tzinfo=t.tzinfo or self._zone or UTC).isoformat() for t in times)
        return {
            DEPLOYMENT: deployment,
            "eventID": f"{deployment}-{name}",
            "eventStart": start,
            "eventEnd": end,
            "observationComments": _NO_ZONE * zoneless,
        }

    def _answer(self, record: Record) -> Record:
        name, kind = record["predicted"], _NO_ANSWER.get(record["status"])
        if kind == "unclassified":
            return {"observationType": kind}
        kind = kind or ("blank" if name == self._background else kind_of(name))
        answer = {
            "observationType": "human" if kind == "person" else kind,
            "scientificName": name if kind == "animal" else None,
            "count": record.get("individuals") or None,
        }
        if record.get("checked"):
            return answer | {"classificationMethod": "human"}
        return answer | {
            "classificationMethod": "machine",
            "classifiedBy": f"tailwise {__version__}",
            "classificationProbability": record.get("confidence"),
        }
