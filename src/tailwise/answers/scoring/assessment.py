"""A model's answers on labelled images, and their scores."""

from collections.abc import Iterator
from operator import or_
from typing import Any

import numpy as np

from tailwise.answers.calibration import calibrate, fit_thresholds, most_rows
from tailwise.answers.held_out import summarise
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import Prior, choose_prior
from tailwise.answers.ranking import Ranking, usual_abstention
from tailwise.answers.records import FIELDS, SUBJECT_FIELDS, Record, subject_fields
from tailwise.answers.scoring.abstention import (
    answer_weights,
    answered_by_confidence,
    with_classes_left_out,
)
from tailwise.answers.scoring.labelled_groups import group_scores, learn_from_groups
from tailwise.answers.scoring.rank_scores import rank_scores
from tailwise.answers.sets import coverage_scores
from tailwise.arrays import Mask, picked, sample_per_class
from tailwise.metrics._imbalance import SHOT_GROUPS
from tailwise.metrics._scores import NO_ANSWER, group_means, mix_weights, score
from tailwise.model.classifier import MOST_HELD_OUT, Classifier

_LEARNT_FROM = ("val", "cross-validation")


def learn_from_held_out(model: Classifier, scores: OutOfFold) -> None:
    """Give `model` all that it knows of its own reliability, which takes two classes."""
    if len(np.unique(scores.labels)) < 2:
        return
    sample = scores[sample_per_class(scores.labels, most_rows(len(model.classes)))]
    raw = (some for some, _ in sample.scored())
    model.calibration = calibrate(model.calibration, raw, sample.labels, model.counts)
    balanced, default = (
        Assessment(model, sample, choose_prior(model, name)).ranking
        for name in ("balanced", "default")
    )
    model.thresholds = fit_thresholds(sample.labels, balanced, default, np.array(model.mix))
    rows = sample_per_class(sample.labels, MOST_HELD_OUT)
    logits = sample[rows].logits(model.calibration)
    model.held_out = summarise(logits, sample.labels[rows], sample.units[rows])
    learn_from_groups(model, scores)


class Assessment:
    def __init__(self, model: Classifier, scores: OutOfFold, prior: Prior | None = None) -> None:
        self.model, self.prior = model, prior or choose_prior(model)
        self.scores, self.entries = scores, scores.entries
        self.labels, self.units = scores.labels, scores.units
        # Only a few numbers per image are kept, however many classes there are.
        columns = zip(*self._summaries(), strict=True)
        best, confidence, familiarity, self.as_trained, self.label_confidence = map(
            np.concatenate, columns
        )
        self.ranking = Ranking(best, confidence, familiarity)

    def metrics(self, evaluated_on: str | None, abstain: bool = False) -> dict[str, Any]:
        model, labels = self.model, self.labels
        predicted, confidence = self.ranking.best[:, 0], self.ranking.confidence[:, 0]
        answers, abstention = predicted, None
        if model.thresholds:
            refused = self.refused()
            abstention = self._abstention(refused)
            answers = np.where(refused & abstain, NO_ANSWER, predicted)
        about = model.classes, model.counts, model.shots
        scores = score(labels, answers, confidence, *about, self.units, self.prior.mix)
        if len(labels):  # images that were chosen for labelling are no part of the training mix
            weights = mix_weights(labels, np.array(model.mix, float))
            scores["natural_accuracy"] = float(weights @ (answers == labels))
        raw = self._means(self.as_trained == labels)
        return {
            "evaluated_on": evaluated_on,
            "prior": self.prior.name,
            "calibrated": model.calibration.state == "fitted",
            "abstain": abstain,
            **{name: value for name, value in scores.items() if name != "per_class"},
            "abstention": abstention,
            **self._uses(evaluated_on),
            "as_trained": {"balanced_accuracy": raw["all"]} | {g: raw[g] for g in SHOT_GROUPS},
            "per_class": scores["per_class"],
        }

    def refused(self) -> Mask:
        """By `--abstain`."""
        rule = usual_abstention(self.model, self.prior)
        return np.asarray(np.logical_or(*self.ranking.refusals(rule)))

    @property
    def columns(self) -> list[str]:
        """The fields of `records` that belong in a table."""
        subject = () if self.scores.boxes is None else SUBJECT_FIELDS
        return [*FIELDS, "label", "label_confidence", *subject]

    def records(self, abstain: bool = False) -> Iterator[Record]:
        rule = usual_abstention(self.model, self.prior) if abstain else None
        answers = self.ranking.records(self.model, rule)
        if self.scores.boxes is not None:
            answers = map(or_, answers, map(subject_fields, self.scores.boxes))
        for entry, record, own in zip(self.entries, answers, self.label_confidence, strict=True):
            truth = {"label": entry.label, "label_confidence": float(f"{own:.6g}")}
            yield record | {"path": entry.path} | truth

    def _abstention(self, refused: Mask) -> dict[str, float | None]:
        """`all` and the shot groups weigh classes equally, as recall does."""
        right = self.ranking.best[:, 0] == self.labels
        weights, kept = answer_weights(self.prior, self.labels), ~refused
        return self._means(refused) | {
            "balanced_accuracy_answered": self._means(right, kept)["all"],
            "share": float(weights @ refused) if len(refused) else None,
            "accuracy": float(np.average(right[kept], weights=weights[kept]))
            if kept.any()
            else None,
        }

    def _uses(self, evaluated_on: str | None) -> dict[str, Any]:
        """How the options of `predict` would do on these images."""
        model, prior, found = self.model, self.prior, self.ranking
        if not len(self.labels):
            return dict.fromkeys(("answered", "candidates", "unknown", "per_group", "taxa"))
        rows = sample_per_class(self.labels, MOST_HELD_OUT)
        sample, crossed = self.scores[rows], evaluated_on in _LEARNT_FROM
        return {
            "answered": answered_by_confidence(model, prior, found, self.labels),
            "candidates": coverage_scores(model, prior, sample, self.units[rows], crossed),
            "unknown": with_classes_left_out(model, prior, sample),
            "per_group": group_scores(model, prior, self.scores, found.best[:, 0]),
            "taxa": rank_scores(model, prior, self.scores, found.best[:, 0]),
        }

    def _means(self, values: Any, rows: Any = slice(None)) -> dict[str, float | None]:
        return group_means(self.labels[rows], values[rows], self.model.counts, self.model.shots)

    def _summaries(self) -> Iterator[tuple[Any, ...]]:
        nothing, done = (np.zeros((0, len(self.model.classes))), np.zeros(0)), 0
        for scores, familiarity in self.scores.scored() if self.scores else [nothing]:
            logits = self.model.calibration.balanced_logits(scores)
            found = Ranking.of(logits, self.prior, familiarity)
            logs = self.prior.log_posterior(logits)
            own = picked(logs, self.labels[done : (done := done + len(logs))])
            yield *vars(found).values(), scores.argmax(1), np.exp(own, dtype=np.float64)
