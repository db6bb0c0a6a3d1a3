"""What `predict` writes: the rows, the groups, the counts and the sorted folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tailwise import console
from tailwise.answers.held_out import held_out_of
from tailwise.answers.records import RANKS, Prediction, Record
from tailwise.data.inputs import Inputs
from tailwise.data.paths.locations import clip_of
from tailwise.files import PathLike
from tailwise.prediction.checks import labels_for, with_present_names
from tailwise.prediction.input_answers import InputAnswers
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.predictor import Predictor
from tailwise.prediction.stream import Job
from tailwise.prediction.summary import Predictions, Summary, summarise, warn_of_limits
from tailwise.prediction.visits.clip_answers import ClipAnswers
from tailwise.prediction.visits.counting import COUNT_COLUMNS, COUNT_TYPES
from tailwise.prediction.writers.camtrap_dp import Observations
from tailwise.prediction.writers.row_writers import write_table
from tailwise.prediction.writers.sorting import Sorter
from tailwise.prediction.writers.timelapse import write_timelapse
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run

if TYPE_CHECKING:
    from tailwise.learning.engine import Engine

_TYPES: dict[str, type] = {
    **{f"confidence{rank}": float for rank in RANKS},
    **{"nearest_confidence": float, "unfamiliarity": float, "candidates": list, "images": int},
    **{"checked": bool, "discard": bool, "also": list, "taxon_confidence": float},
    **{"individuals": int, "time": datetime, "start": datetime, "end": datetime},
}


@dataclass(frozen=True)
class PredictRequest:
    """What was asked for, in a form that can go to other processes."""

    run: PathLike
    listing: Inputs
    paths: list[Path]  # as the user gave them; none for a frame
    tables: dict[str, Output]  # by their flags
    options: PredictOptions


def tabulate(order: PredictRequest, engine: "Engine | None" = None) -> Summary | Predictions:
    """Every process computes features into the store. The first then answers, and alone writes."""
    run, options, listing = Run(order.run), order.options, order.listing
    labels = labels_for(run, options.labels, listing.options)
    device = str(engine.device if engine else options.device)
    predictor = Predictor(with_present_names(run, labels), options.precision, device)
    answers = InputAnswers(labels, predictor, listing, options)
    held_out = None
    if options.counts or (answers.answering.prior.pending and predictor.model.held_out):
        held_out = held_out_of(predictor.model, "--counts", answers.groups is not None)
    sorter = _sorter(order, run, answers)
    if engine:
        from tailwise.learning.shared_extraction import fill_store

        locations = (location for location, _ in listing.jobs(()))
        fill_store(predictor.encoder, locations, len(listing), engine)
        if engine.rank:
            return cast(Summary, {})

    with answers:
        with sorter or nullcontext(), console.progress("Predicting", len(listing)) as advance:
            rows, background = answers.images(advance), predictor.model.background
            rows, kept = _sorting(rows, sorter, background) if sorter else rows, Predictions()
            if "--out" in order.tables:
                _write_rows(order, answers, rows)
            else:
                kept += (cast(Prediction, {c: r.get(c) for c in answers.columns}) for _, r in rows)
        if (groups := answers.groups) is not None and (out := order.tables.get("--groups")):
            write_table(out, groups.columns, groups.records(), _types(groups.columns))
        counts = answers.counts(held_out) if held_out else None
    if counts and (out := order.tables.get("--counts")):
        write_table(out, COUNT_COLUMNS, counts["rows"], COUNT_TYPES)
    warn_of_limits(answers, options, sorter)
    kept.summary = summarise(answers, counts, sorter)
    if kept.summary["drift"]["found"]:
        console.warn(kept.summary["drift"]["sentence"])
    return kept.summary if "--out" in order.tables else kept


def _write_rows(
    order: PredictRequest, answers: InputAnswers, rows: Iterable[tuple[Job, Record]]
) -> None:
    out, options, root = order.tables["--out"], order.options, order.listing.root
    background = answers.answering.model.background
    if options.format == "timelapse":
        write_timelapse(out, rows, answers.classes, background, root)
    elif options.format == "camtrap-dp":
        assert answers.groups is not None
        observations = Observations(background, root, options.utc_offset)
        observations.write(out, rows, answers.groups.records())
    else:
        first = next(answers.jobs())[1].fields  # a box's sides are numbers, a table's cells text
        boxes = {column: float for column in answers.carried if not isinstance(first[column], str)}
        types = _types(column for column in answers.columns if column not in answers.carried)
        write_table(out, answers.columns, (record for _, record in rows), types | boxes)


def _types(columns: Iterable[str]) -> dict[str, type]:
    return {column: _TYPES[column] for column in columns if column in _TYPES}


def _sorter(order: PredictRequest, run: Run, answers: InputAnswers) -> Sorter | None:
    if not (top := order.options.sort_into):
        return None
    training = [Path(run.data)] if run.has_config and os.path.isabs(run.data) else []
    taxa = answers.answering.taxa
    names = [name for level in taxa.names for name in level] if taxa else []
    return Sorter(Path(top), answers.classes, order.options.link, order.paths + training, names)


def _sorting(
    rows: Iterable[tuple[Job, Record]], sorter: Sorter, background: str | None
) -> Iterator[tuple[Job, Record]]:
    """A clip is sorted whole, once all its frames are answered."""
    clips = ClipAnswers(background)
    for job, record in rows:
        if clip := clip_of(job.location):
            clips.add(clip, record)
        else:
            sorter.place(job.location, record)
        yield job, record
    for clip, record in clips:
        sorter.place(clip, record)
