"""MegaDetector's batch format, which Timelapse imports: lila.science/megadetector-output-format."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tailwise import __version__
from tailwise.answers.answering import Answering
from tailwise.answers.records import NO_BOX, RANKS, Record
from tailwise.arrays import Floats, softmax, top
from tailwise.data.clips import frame_times
from tailwise.data.decoders import video
from tailwise.data.paths.locations import clip_of, file_of, parse
from tailwise.files import to_json
from tailwise.prediction.stream import Job, Scored
from tailwise.prediction.writers.field_terms import KINDS, kind_of, path_below, relative_box
from tailwise.runs.outputs import Output

_WHOLE_FRAME = (0.0, 0.0, 1.0, 1.0)
_DETECTION_NUMBERS = {kind: str(number) for number, kind in enumerate(KINDS, 1)}
# Timelapse shows a detection under its typical threshold as empty. It drops a classification
# under 0.03, or under 0.4 times its typical threshold, which is 0.5 unless the file gives one.
_LEAST_DETECTION, _LEAST_CLASSIFICATION = 0.2, 0.05
_THRESHOLDS = {
    "detector_metadata": {
        "typical_detection_threshold": _LEAST_DETECTION,
        "conservative_detection_threshold": 0.05,
    },
    "classifier_metadata": {"typical_classification_threshold": _LEAST_CLASSIFICATION},
}


def timelapse_fields(some: Scored, answering: Answering) -> Iterator[Record]:
    """Yield what the format needs of each image that was read, besides its record."""
    for row, shares in enumerate(_choice_shares(some.logits, answering)):
        box: Sequence[float] = _WHOLE_FRAME
        if some.boxes is not None:
            sides = np.tile(some.boxes[row, 4:], 2).astype(float)
            box = (some.boxes[row, :4] / sides).round(6).tolist()
        yield {"shares": shares, "bbox": box}


def _choice_shares(logits: Floats, answering: Answering) -> Iterator[dict[str, float]]:
    """Yield each image's best classes and the background, under the prior that chose its answer.

    Timelapse keeps only the largest value. A rare answer has that here, but need not in its
    `confidence`.
    """
    model, shares = answering.model, softmax(logits + answering.prior.log)
    best = top(shares, min(len(RANKS), len(model.classes)))[1]
    if model.background_number is not None:
        best = np.column_stack([best, np.full(len(best), model.background_number)])
    for row, chosen in zip(shares, best.tolist(), strict=True):
        yield {model.classes[number]: float(row[number]) for number in chosen}


def write_timelapse(
    out: Output,
    rows: Iterable[tuple[Job, Record]],
    classes: Sequence[str],
    background: str | None,
    root: str,
) -> None:
    """Write an image that is no box as one detection, of its subject or else of the whole frame.

    A record that the model answered has its `timelapse_fields`. Background is no detection.
    """
    # Timelapse takes a file whose first class is a kind of detection for a faulty one.
    subjects = sorted((name for name in classes if name != background), key=KINDS.__contains__)
    if subjects and subjects[0] in KINDS:
        subjects = []  # the detections say it all
    numbers = {name: str(number) for number, name in enumerate(subjects, 1)}
    about = {
        "info": {"format_version": "1.6", "classifier": f"tailwise {__version__}", **_THRESHOLDS},
        "detection_categories": {number: kind for kind, number in _DETECTION_NUMBERS.items()},
        "classification_categories": {number: name for name, number in numbers.items()},
    }
    with (
        out.writing() as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(to_json(about).removesuffix("\n}") + ',\n  "images": [')
        files = groupby(rows, lambda row: file_of(row[0].location))
        for place, (path, parts) in enumerate(files):
            image = {"file": path_below(path, root)} | _findings([*parts], numbers, background)
            file.write(f"{',' * bool(place)}\n    {to_json(image, None)}")
        file.write("\n  ]\n}\n")


def _findings(
    parts: list[tuple[Job, Record]], numbers: dict[str, str], background: str | None
) -> dict[str, Any]:
    read = [(job, record) for job, record in parts if record["status"] != "error"]
    clip, numbering = _of_its_clip(parts[0][0].location, [job.location for job, _ in read])
    if not read:
        return clip | {"failure": parts[0][1]["reason"], "detections": None}
    detections = [
        _detection(job, record, numbers, background) | frame
        for (job, record), frame in zip(read, numbering, strict=True)
        if record["predicted"] not in (None, background)
        or (record["status"] == "abstained" and record["reason"] != NO_BOX)
    ]
    return clip | {"detections": detections, "checked": all(bool(job.label) for job, _ in read)}


def _of_its_clip(file: str, read: list[str]) -> tuple[dict[str, Any], list[dict[str, int]]]:
    """Return the fields that the format requires of a clip, and of each detection in it."""
    if not (clip := clip_of(file)):
        return {}, [{}] * len(read)
    times = frame_times(clip)
    frames = [video.frame_number(parse(location).time or 0, times) for location in read]
    about = {"frame_rate": video.frame_rate(times), "frames_processed": sorted(set(frames))}
    return about, [{"frame_number": frame} for frame in frames]


def _detection(
    job: Job, record: Record, numbers: dict[str, str], background: str | None
) -> dict[str, Any]:
    answer = record["predicted"]
    shares = {answer: 1.0} if job.label else record["shares"]
    detection: dict[str, Any] = {
        "category": _DETECTION_NUMBERS[kind_of(answer or "")],
        "conf": max(_LEAST_DETECTION, round(1 - shares.get(background, 0.0), 4)),
        "bbox": [*(relative_box(job.location) or record.get("bbox", _WHOLE_FRAME))],
    }
    if answer in numbers:
        first = max(_LEAST_CLASSIFICATION, round(shares.get(answer, 0), 4))
        rest = ((numbers.get(name), round(s, 4)) for name, s in shares.items() if name != answer)
        behind = ([number, share] for number, share in rest if number and 0 < share < first)
        detection["classifications"] = [[numbers[answer], first], *behind]
    return detection
