"""All that it takes to open the files of formats 1 to 3."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.arrays import Floats, sample_per_class
from tailwise.config import EACH_METHODS_RATE, resolve, sized, stored_options
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identity_of
from tailwise.errors import TailwiseError
from tailwise.files import as_written
from tailwise.model.background import EMPTY_NAMES, background_among
from tailwise.model.boxes import boxes_in
from tailwise.model.classifier import LEAST_LOG_PROBABILITY, MOST_HELD_OUT, HeldOut
from tailwise.model.model import Model

_MAX_INT8_PAIR_SUM = 160  # the int8 arithmetic of format 2
_RANKS = ("", "_2", "_3")
_Rows = Iterable[Mapping[str, str]]


def model_description(stored: dict[str, Any]) -> dict[str, Any]:
    """A model file's description, as the current format has it."""
    later: dict[str, Any] = {"pooled_blocks": (), "only_pooled": False, "blended": ()}
    later |= {"finder": None, "views": (), "second": None, "taxonomy": None, "boxes": "none"}
    stored = later | {"background": background_among(stored["classes"], usual=EMPTY_NAMES)} | stored
    if stored["format_version"] >= 3:
        return stored
    absent = {"mix": stored["counts"], "taps": None, "precision": "float32", "likeness": 1.0}
    about: dict[str, Any] = (
        absent | stored | {"graph_sha256": None, "most_in_a_pair": _MAX_INT8_PAIR_SUM}
    )
    if about["calibration"]["state"] == "margins":  # hinge scores that nothing had calibrated
        about["calibration"]["state"] = "uncalibrated"
    return about


def density(stored: dict[str, Floats]) -> dict[str, Floats]:
    """A density's arrays, as the current format has them."""
    if "power" in stored:
        return stored
    concentration = np.linalg.norm(stored["weight"], axis=1)
    return stored | {"power": np.array(0.5, np.float32), "concentration": concentration}


def complete(model: Model, written: Mapping[str, Any], held_out: _Rows, manifest: _Rows) -> None:
    """Give a model what an older file left to the tables of its run folder."""
    if model.thresholds and not model.held_out:
        model.held_out = _held_out_in(held_out, model.classes)
    if not written.get("notes_boxes", True):
        model.boxes = boxes_in(map(Entry.of_row, manifest))


def _held_out_in(rows: Iterable[Mapping[str, str]], classes: list[str]) -> HeldOut | None:
    """Format 1 has its held-out answers only in a table. None if that is not this model's."""
    numbers = {name: number for number, name in enumerate(classes)}
    ranks, ranked, probabilities = _RANKS[: len(numbers)], [], []
    try:
        for row in rows:
            known = {row["label"]: float(row["label_confidence"])}
            for rank in ranks:
                known.setdefault(row[f"predicted{rank}"], float(row[f"confidence{rank}"]))
            ranked.append([numbers[name] for name in known][: len(ranks)])
            probabilities.append([*known.values()][: len(ranks)])
        kept = sample_per_class(np.array(ranked, ndmin=2)[:, 0], MOST_HELD_OUT)
    except (IndexError, KeyError, TypeError, ValueError):
        return None
    logs = np.log(np.array(probabilities)[kept].clip(np.exp(LEAST_LOG_PROBABILITY)))
    return HeldOut(
        np.array(ranked, np.int32)[kept],
        logs.astype(np.float16),
        np.full(len(kept), np.nan, np.float32),
        kept.astype(np.int32),
    )


def config(
    stored: dict[str, Any], folder: Path, data: str, rows: Iterable[Mapping[str, str]]
) -> dict[str, Any]:
    """A config.toml as the current format has it, from the run's DATA and its manifest."""
    stored = {name: v for name, v in stored.items() if (name, v) != ("encoding", "utf-8")}  # unset
    training = (row for row in rows if (row["split"], row["status"]) == ("train", "ok"))
    first = next(training, None)
    written = {
        # What a run of that time did, unless the command that resumes it says otherwise.
        "inherited": {"pooling": False, "find_bursts": stored.get("find_bursts", False)}
        | {name: stored[name] for name in stored.keys() & {"contrastive"}},
        "notes_labels": False,
        "notes_boxes": False,
        "folder": _first_place(folder, first["path"], first["digest"]) if first else "",
        "data": data,
    }
    given = _given(stored, bool(first) + sum(1 for _ in training))
    return given | {"resolved": {"lr": EACH_METHODS_RATE} | stored, "written": written}


def _given(stored: dict[str, Any], images: int) -> dict[str, Any]:
    """The options that could not have been worked out from the others."""
    given, meant = stored, asdict(stored_options(stored))
    for name in stored:
        rest = {key: value for key, value in given.items() if key != name}
        with suppress(TailwiseError):
            worked_out = asdict(sized(resolve(rest), images, meant["devices"]))
            if all(worked_out[key] == meant[key] for key in stored):
                given = rest
    return given


def _first_place(folder: Path, image: str, digest: str) -> str:
    """Where a run stood when it was written, judged by where one of its images is now."""
    then = as_written(image)
    for above in (folder, *folder.parents):
        for top in then.parents:
            place = os.path.join(above, *then.relative_to(top).parts)
            if (identity := identity_of(place)) and identity.digest == digest:
                return str(top.joinpath(*folder.relative_to(above).parts))
    return ""
