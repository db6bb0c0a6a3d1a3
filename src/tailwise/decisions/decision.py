"""Scores into answers, under a prior and with or without abstention."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tailwise.decisions.priors import Prior
from tailwise.errors import TailwiseError
from tailwise.metrics._scores import Floats, Labels
from tailwise.models.classifier import Classifier, Thresholds

_RANKS = ("", "_2", "_3")
FIELDS = (
    *("path", "predicted", "confidence", "status", "reason"),
    *("predicted_2", "confidence_2", "predicted_3", "confidence_3"),
)
# Scores held at once, where all of them might not fit: calibration and EM use a sample this big.
MOST_SCORES = 20_000_000

Record = dict[str, Any]


@dataclass(frozen=True)
class Decisions:
    best: Labels  # images x up to three classes
    confidence: Floats
    familiarity: Floats

    def refusals(self, model: Classifier) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which images are unlike every class, and which are doubtful."""
        limits = thresholds_of(model)
        return self.familiarity < limits.familiarity, self.confidence[:, 0] < limits.confidence

    def records(self, model: Classifier, abstain: bool) -> Iterator[Record]:
        """Each image's fields, with `path` left for the caller."""
        nobody = np.zeros(len(self.best), bool)
        unfamiliar, doubtful = self.refusals(model) if abstain else (nobody, nobody)
        for row, (best, confidence) in enumerate(zip(self.best, self.confidence, strict=True)):
            if unfamiliar[row] or doubtful[row]:
                why = "unlike every class" if unfamiliar[row] else "doubtful"
                yield blank_record("abstained", f"{why}; nearest: {model.classes[best[0]]}")
                continue
            record = blank_record("ok", None)
            for rank, index, probability in zip(_RANKS, best, confidence, strict=False):
                record[f"predicted{rank}"] = model.classes[index]
                if model.calibration.state != "margins":
                    record[f"confidence{rank}"] = float(f"{probability:.6g}")
            yield record


def decide(
    model: Classifier, prior: Prior, scores: Tensor, familiarity: Tensor
) -> tuple[Decisions, Tensor]:
    """The decisions, and the log probability of every class."""
    log_posterior = (model.calibration.balanced_logits(scores) + prior.log).log_softmax(1)
    top = log_posterior.topk(min(len(_RANKS), int(prior.log.isfinite().sum())), 1)
    return Decisions(
        top.indices.numpy(), top.values.exp().numpy(), familiarity.numpy()
    ), log_posterior


def blank_record(status: str, reason: str | None) -> Record:
    return dict.fromkeys(FIELDS) | {"status": status, "reason": reason}


def thresholds_of(model: Classifier) -> Thresholds:
    if model.thresholds is None:
        raise TailwiseError(
            "--abstain needs thresholds from held-out images, and this model had none. "
            "Train it with a val split, or with --holdout 0.1."
        )
    return model.thresholds
