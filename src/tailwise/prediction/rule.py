"""The rule that turns a model's scores into decisions, the same wherever the model runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise import console
from tailwise.answers.discarding import Discarding, beside_a_subject
from tailwise.answers.priors import Prior
from tailwise.answers.records import Record
from tailwise.arrays import Floats
from tailwise.collection.grouping.finder import BurstFinder
from tailwise.data.capture.index import CaptureIndex
from tailwise.data.tables.frequencies import read_costs
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.model.classifier import Classifier
from tailwise.prediction.given_priors import read_prior
from tailwise.prediction.options import RuleOptions
from tailwise.prediction.stream import Job


class Rule(NamedTuple):
    prior: Prior  # with the costs
    discarding: Discarding | None

    @classmethod
    def of(cls, model: Classifier, options: RuleOptions, encoding: str = "") -> "Rule":
        prior, discarding = read_prior(model, options.prior, options.only, encoding), None
        if options.costs is not None:
            prior = prior.with_costs(model, _costs_in(options.costs, encoding))
        if options.max_missed is not None:
            discarding = Discarding.of(model, options.max_missed)
            if not discarding.is_promised:
                console.warn(_too_few(discarding))
        return cls(prior, discarding)


def mark_discards(
    rows: Sequence[tuple[Job, Record]],
    sure: Sequence[bool],
    scenes: Floats,
    captures: CaptureIndex,
    background: str | None,
) -> None:
    """Give records the `discard` of `predict`. `sure` and `scenes` are of the readable images.

    An image that is in no file has no burst, so it is judged alone, as in an exported graph.
    """
    answers = [record.get("nearest") or record["predicted"] for _, record in rows]
    read = np.array([answer is not None for answer in answers])
    in_files = np.array([bool(job.location) for job, _ in rows])
    kept = read & np.array([answer != background for answer in answers])
    if in_files.any():
        finder = BurstFinder(scenes.shape[1], len(rows))
        finder.add(np.flatnonzero(read & in_files), scenes[in_files[read]])
        finder.add_unreadable(np.flatnonzero(~read & in_files))
        found = finder.find(captures)
        bursts = found.by_place(found.bursts, len(rows))
        names, named = np.unique(["", *(job.group for job, _ in rows)], return_inverse=True)
        kept = beside_a_subject(kept, bursts, np.where(named[1:], named[1:], len(names) + bursts))
    marks = np.zeros(len(rows), bool)
    marks[read] = sure
    for (_, record), mark in zip(rows, (marks & ~kept).tolist(), strict=True):
        record["discard"] = mark and record["status"] == "ok"


def _costs_in(given: PathLike | Mapping[str, float], encoding: str) -> Mapping[str, float]:
    if isinstance(given, Mapping):
        return given
    if not (isinstance(given, str | os.PathLike) and Path(given).is_file()):
        raise TailwiseError(
            f"--costs must be a table with the columns class and cost, and {given} is no file."
        )
    return read_costs(Path(given), encoding)


def _too_few(discarding: Discarding) -> str:
    least = -(-1000 // (discarding.units + 1)) / 1000
    return (
        f"Too little was held out to promise --max-missed {discarding.max_missed}, so the model "
        f"discards nothing. That takes {discarding.needed:,} separate bursts or groups with a "
        f"subject, and its training had {discarding.units:,}. Label more and train again"
        + (f", or give --max-missed {least} or more." if least < 1 else ".")
    )
