"""A model's answers on labelled images, and their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tailwise.data.manifest import Entry
from tailwise.data.split import unit_numbers
from tailwise.decisions.calibration import calibrate, fit_thresholds, most_rows
from tailwise.decisions.decision import MOST_SCORES, Decisions, Record, decide
from tailwise.decisions.priors import Prior, choose_prior
from tailwise.metrics._imbalance import SHOT_GROUPS
from tailwise.metrics._scores import NO_ANSWER, group_means, score
from tailwise.models.classifier import Classifier, Scorer
from tailwise.sampling._per_class import sample_per_class

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Part:
    """Images, with a scorer that was not trained on them."""

    scorer: Scorer
    features: Tensor
    entries: Sequence[Entry]
    rows: Tensor | None = None  # of `features`, if the entries' are not all of them in order

    def only(self, kept: Sequence[bool] | NDArray[np.bool_]) -> "Part":
        places = torch.from_numpy(np.flatnonzero(kept))
        entries = [self.entries[place] for place in places.tolist()]
        rows = places if self.rows is None else self.rows[places]
        return Part(self.scorer, self.features, entries, rows)

    def scored(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Scores and familiarity, a few rows at a time."""
        rows = torch.arange(len(self.entries)) if self.rows is None else self.rows
        return (self.scorer(self.features[some]) for some in rows.split(_ROWS_AT_ONCE))


def label_numbers(entries: Sequence[Entry], classes: Sequence[str]) -> Tensor:
    numbers = {name: number for number, name in enumerate(classes)}
    return torch.tensor([numbers[entry.label] for entry in entries], dtype=torch.long)


def sample_scores(model: Classifier, parts: Sequence[Part]) -> Tensor:
    """Scores in the images' own mix: all of them if they fit, else an evenly spaced sample."""
    every = 1 + sum(len(part.entries) for part in parts) * len(model.classes) // MOST_SCORES
    sampled = (part.only(np.arange(len(part.entries)) % every == 0) for part in parts)
    return torch.cat([scores for part in sampled for scores, _ in part.scored()])


def learn_from_held_out(model: Classifier, parts: Sequence[Part]) -> None:
    """Give `model` its calibration and its abstention thresholds, which take two classes."""
    labels = label_numbers([entry for part in parts for entry in part.entries], model.classes)
    if len(labels.unique()) < 2:
        return
    kept = np.zeros(len(labels), bool)
    kept[sample_per_class(labels.numpy(), most_rows(len(model.classes)))] = True
    masks = np.split(kept, np.cumsum([len(part.entries) for part in parts])[:-1])
    sample = [part.only(mask) for part, mask in zip(parts, masks, strict=True)]
    scores = (scores for part in sample for scores, _ in part.scored())
    model.calibration = calibrate(model.calibration, scores, labels[kept], model.counts)
    held = Assessment(model, sample)
    found = held.decisions
    model.thresholds = fit_thresholds(
        held.labels, found.best[:, 0], found.confidence[:, 0], found.familiarity
    )


class Assessment:
    def __init__(
        self, model: Classifier, parts: Sequence[Part], prior: Prior | None = None
    ) -> None:
        self.model, self.prior = model, prior or choose_prior(model, "balanced", None)
        self.entries = [entry for part in parts for entry in part.entries]
        self.labels = label_numbers(self.entries, model.classes).numpy()
        self.units = unit_numbers(self.entries)
        # Only a few numbers per image are kept, however many classes there are.
        columns = zip(*self._summaries(parts), strict=True)
        best, confidence, familiarity, self.as_trained, self.label_confidence = map(
            np.concatenate, columns
        )
        self.decisions = Decisions(best, confidence, familiarity)

    def metrics(self, evaluated_on: str | None, abstain: bool = False) -> dict[str, Any]:
        model, labels = self.model, self.labels
        predicted, confidence = self.decisions.best[:, 0], self.decisions.confidence[:, 0]
        answers, abstention = predicted, None
        if model.thresholds:
            refused = np.logical_or(*self.decisions.refusals(model))
            answered = self._means(predicted == labels, ~refused)["all"]
            abstention = self._means(refused) | {"balanced_accuracy_answered": answered}
            answers = np.where(refused & abstain, NO_ANSWER, predicted)
        known = confidence if model.calibration.state != "margins" else None
        scores = score(labels, answers, known, model.classes, model.counts, model.shots, self.units)
        raw = self._means(self.as_trained == labels)
        return {
            "evaluated_on": evaluated_on,
            "prior": self.prior.name,
            "calibrated": model.calibration.state == "fitted",
            "abstain": abstain,
            **{name: value for name, value in scores.items() if name != "per_class"},
            "abstention": abstention,
            "as_trained": {"balanced_accuracy": raw["all"]} | {g: raw[g] for g in SHOT_GROUPS},
            "per_class": scores["per_class"],
        }

    def records(self) -> Iterator[Record]:
        answers = self.decisions.records(self.model, abstain=False)
        for entry, record, own in zip(self.entries, answers, self.label_confidence, strict=True):
            truth = {"label": entry.label, "label_confidence": float(f"{own:.6g}")}
            yield record | {"path": entry.path} | truth

    def _means(self, values: Any, rows: Any = slice(None)) -> dict[str, float | None]:
        return group_means(self.labels[rows], values[rows], self.model.counts, self.model.shots)

    def _summaries(self, parts: Sequence[Part]) -> Iterator[tuple[Any, ...]]:
        nothing = Part(self.model.scorer, torch.zeros(0, self.model.scorer.head.spec.features), [])
        for part in parts or [nothing]:
            labels = label_numbers(part.entries, self.model.classes).split(_ROWS_AT_ONCE)
            for (scores, familiarity), truth in zip(part.scored(), labels, strict=True):
                found, log_posterior = decide(self.model, self.prior, scores, familiarity)
                own = log_posterior.gather(1, truth[:, None])[:, 0].double().exp().numpy()
                yield found.best, found.confidence, found.familiarity, scores.argmax(1).numpy(), own
