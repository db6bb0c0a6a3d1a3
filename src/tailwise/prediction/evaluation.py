"""A saved model's answers on labelled images, alone or paired with another model's."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwise.answers.answering import thinned
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import Prior
from tailwise.answers.ranking import thresholds_of
from tailwise.answers.records import Record
from tailwise.answers.scoring.assessment import Assessment
from tailwise.answers.scoring.burst_scores import describe_bursts
from tailwise.answers.scoring.rule_scores import cost_scores, discard_scores
from tailwise.collection.features.extraction import embed
from tailwise.console import some_of
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.origin import describe
from tailwise.data.paths.locations import clip_of
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.metrics._change import paired_change
from tailwise.prediction.drift_watch import DriftWatch
from tailwise.prediction.encoders import model_encoder
from tailwise.prediction.given_priors import read_prior
from tailwise.prediction.near_copies import mark_near_copies
from tailwise.prediction.options import RuleOptions
from tailwise.prediction.rule import Rule, mark_discards
from tailwise.prediction.stream import Job
from tailwise.runs.run import Run


class Contender:
    """A model, and how it is to answer."""

    def __init__(self, run: PathLike, options: RuleOptions, abstain: bool, encoding: str) -> None:
        self.run, self.abstain = Run(run), abstain
        self.model = self.run.model()
        self._searched: Manifest | None = None
        self.prior, self.discarding = Rule.of(self.model, options, encoding)
        self._without_costs = read_prior(self.model, options.prior, options.only, encoding)
        if abstain:
            thresholds_of(self.model)
        possible = read_prior(self.model, "balanced", options.only).possible
        names = zip(self.model.classes, possible, strict=True)
        self.classes = dict.fromkeys(name for name, kept in names if kept)

    def rival(self, run: PathLike, *asked: Any) -> "Contender":
        """Another model, asked in the same way."""
        try:
            other = Contender(run, *asked)
        except TailwiseError as error:
            raise TailwiseError(f"--against {run}: {error}") from error
        if not self.classes.keys() & other.classes.keys():
            raise TailwiseError(
                f"--against {run} has no class in common with {self.run.path}: it knows "
                f"{some_of(list(other.classes))}. Give a model trained on the same classes."
            )
        return other

    def trained_on(self, entries: Iterable[Entry]) -> NDArray[np.bool_]:
        """Which files the run's manifest, if it is at hand, shows in training."""
        digests = {e.digest for e in self.run.entries if e.split == "train" and not e.reason}
        return np.array([entry.digest in digests for entry in entries], bool)

    def assess(
        self, entries: list[Entry], device: str, precision: str | None, *, search: bool = False
    ) -> Assessment:
        model = self.model
        with explain_exhaustion():
            images = embed(
                encoder := model_encoder(model, precision, device), entries, model.classes
            )
            self.model = model.read_in(encoder.precision)
            if search:
                self._searched = mark_near_copies(self.run, images, encoder)
        scores = OutOfFold.of(model.scorer, images)
        return self._assessment(scores, self.prior)

    def records(self, scored: Assessment) -> Iterator[Record]:
        """Yield the rows of predictions.csv, with `discard` where `predict` would mark it."""
        if not (discarding := self.discarding):
            return scored.records(self.abstain)
        entries, images = scored.entries, scored.scores.folds[0][1]
        jobs = (Job({}, entry.path, entry.group or clip_of(entry.path)) for entry in entries)
        rows = [*zip(jobs, scored.records(self.abstain), strict=True)]
        batches = scored.scores.logits(self.model.calibration)
        sure = [mark for logits, _ in batches for mark in discarding.is_sure(logits).tolist()]
        captures = CaptureIndex.of(Shot(entry.path) for entry in entries)
        mark_discards(rows, sure, images.scenes[images.rows], captures, self.model.background)
        return (record for _, record in rows)

    def fitness(self, scored: Assessment) -> dict[str, Any]:
        """Return the metrics' `drift`, and their `costs` and `discard` if the rule has those."""
        images = scored.scores.folds[0][1]
        (watch := DriftWatch(self.model, images.widths[-1])).add_sample(images)
        found: dict[str, Any] = {"drift": watch.judge()}
        if self.prior.costs is not None:
            plain = self._assessment(scored.scores, self._without_costs)
            found["costs"] = cost_scores(scored, ~self.right(scored), ~self.right(plain))
        if self.discarding:
            marks = np.array([record["discard"] for record in self.records(scored)], bool)
            found["discard"] = discard_scores(self.discarding, marks, scored.labels, scored.units)
        return found

    def _assessment(self, scores: OutOfFold, prior: Prior) -> Assessment:
        model = self.model
        if prior.pending:
            prior = prior.fitted_to(model, thinned(scores.logits(model.calibration), len(scores)))
        return Assessment(model, scores, prior)

    def bursts(self, scored: Assessment) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        """After a search that reached the training images, the figures and images of a run."""
        return describe_bursts(self._searched, scored) if self._searched else (None, {})

    def refused(self, scored: Assessment) -> NDArray[np.bool_]:
        if not self.abstain:
            return np.zeros(len(scored.labels), bool)
        return scored.refused()

    def right(self, scored: Assessment) -> NDArray[np.bool_]:
        return np.asarray((scored.ranking.best[:, 0] == scored.labels) & ~self.refused(scored))


def change(
    this: Contender, scored: Assessment, other: Contender, device: str, precision: str | None
) -> dict[str, Any]:
    """From `other` to `this`, on the images that give neither an advantage."""
    entries = scored.entries
    shared = np.array([entry.label in other.classes for entry in entries])
    unfair = shared & (this.trained_on(entries) != other.trained_on(entries))
    if not len(rows := np.flatnonzero(shared & ~unfair)):
        raise TailwiseError(
            f"No image can compare the model with {other.run.path}: each is of a class that it "
            "does not know, or was trained on by only one of them. Give images new to both."
        )
    before, model = other.assess([entries[row] for row in rows], device, precision), other.model
    rights = other.right(before), this.right(scored)[rows]
    units = scored.units[rows]
    return {
        "run": describe(other.run.path),
        "new_classes": [name for name in this.classes if name not in other.classes],
        "lost_classes": [name for name in other.classes if name not in this.classes],
        "trained_on_by_one": int(unfair.sum()),
        **paired_change(before.labels, *rights, model.classes, model.counts, model.shots, units),
    }
