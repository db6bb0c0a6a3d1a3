"""What abstaining would cost and gain, on labelled images."""

from typing import Any

import numpy as np

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import Prior
from tailwise.answers.ranking import Ranking, confidence_of, thresholds_of
from tailwise.arrays import Floats, logsumexp, with_value
from tailwise.metrics._scores import Labels, balanced_weights, group_means, mix_weights
from tailwise.model.classifier import Classifier

# Fixed, so that nothing in the table was chosen on the images that it scores.
_CONFIDENCES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def answer_weights(prior: Prior, labels: Labels) -> Floats:
    """Row weights for the training mix, for equal classes, or else for the images as they come."""
    if prior.mix is not None or prior.name == "balanced":
        return mix_weights(labels, prior.mix)
    return np.ones(len(labels)) / len(labels)


def answered_by_confidence(
    model: Classifier, prior: Prior, found: Ranking, labels: Labels
) -> list[dict[str, Any]]:
    """For each `--min-confidence`."""
    weights = answer_weights(prior, labels)
    right = found.best[:, 0] == labels

    def row(least: float) -> dict[str, Any]:
        kept = found.confidence[:, 0] >= least
        accuracy = float(np.average(right[kept], weights=weights[kept])) if kept.any() else None
        return {
            "min_confidence": least,
            "answered": float(np.average(kept, weights=weights)),
            "accuracy": accuracy,
            "few": group_means(labels, kept, model.counts, model.shots)["few"],
        }

    return [row(least) for least in _CONFIDENCES]


def with_classes_left_out(
    model: Classifier, prior: Prior, scores: OutOfFold
) -> dict[str, float] | None:
    """How often an image is refused once the model has lost its class, and how often before."""
    if not model.thresholds or prior.possible.sum() < 3:
        return None
    limits = thresholds_of(model, prior)
    batches, labels, done = [], scores.labels, 0
    for scorer, images in scores.folds:
        for hidden in map(scorer.head.embed, images.batches()):
            own = labels[done : (done := done + len(hidden))]
            logits = model.calibration.balanced_logits(scorer.head.classify(hidden))
            known = logits, scorer.density.by_class(hidden)
            unknown = tuple(with_value(values, own, -np.inf) for values in known)
            batches.append([(confidence_of(a, prior), logsumexp(b)) for a, b in (known, unknown)])
    confidence, familiarity = np.concatenate(batches, 2).swapaxes(0, 1)
    weights, strange = balanced_weights(labels), familiarity < limits.familiarity
    # Known images come in the training mix, while any class may stand for a new one.
    both = np.stack([mix_weights(labels, prior.mix), weights])
    refused = np.average(strange | (confidence < limits.confidence), 1, both).tolist()
    unfamiliar = np.average(strange, 1, both).tolist()
    return {
        "refused": refused[1],
        "known_refused": refused[0],
        "unfamiliar": unfamiliar[1],
        "known_unfamiliar": unfamiliar[0],
        "auroc": _share_above(familiarity[0], familiarity[1], weights),
    }


def _share_above(high: Floats, low: Floats, weights: Floats) -> float:
    """The chance that a draw from `high` exceeds one from `low`; a tie counts half."""
    order = np.argsort(low)
    below = np.append(0, weights[order].cumsum())
    sides = np.searchsorted(low[order], high, "left"), np.searchsorted(low[order], high, "right")
    return float((below[sides[0]] + below[sides[1]]) @ weights / 2)
