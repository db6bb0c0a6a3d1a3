"""How good a model's answers are at each rank of its taxonomy."""

from collections import Counter
from typing import Any

import numpy as np

from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import Prior
from tailwise.answers.scoring.abstention import answer_weights
from tailwise.answers.taxa import NO_TAXON, USUAL_CONFIDENCE, Taxa, narrowest_level
from tailwise.arrays import Floats, Indices, Mask
from tailwise.data.taxonomy.tree import Taxonomy
from tailwise.metrics._scores import balanced_weights
from tailwise.model.classifier import Classifier


def rank_scores(
    model: Classifier, prior: Prior, scores: OutOfFold, answers: Indices
) -> dict[str, Any] | None:
    """Shares are of the mix that confidence is for. In `recall`, each class counts equally."""
    labels = scores.labels
    if not (model.taxonomy and len(labels)):
        return None
    taxa, weights = Taxa(model.taxonomy, model.classes), answer_weights(prior, labels)
    batches = scores.logits(model.calibration)
    summed = np.concatenate(
        [
            taxa.probabilities(np.exp(prior.log_posterior(logits)), prior.best(logits))
            for logits, _ in batches
        ]
    )
    truth, levels = taxa.of_class[labels], narrowest_level(summed, USUAL_CONFIDENCE)
    right = taxa.of_class[answers] == truth
    # An image labelled `Quercus sp.` can show only that an answer is in the wrong genus.
    judged_at = np.maximum(levels, (truth != NO_TAXON).argmax(1))
    answered_right = right[np.arange(len(labels)), judged_at]

    def share(hits: Mask, among: Mask, weights: Floats = weights) -> float | None:
        return float(np.average(hits[among], weights=weights[among])) if among.any() else None

    every = np.ones(len(labels), bool)
    return {
        "min_confidence": USUAL_CONFIDENCE,
        "in_training_mix": prior.mix is not None,
        "answered": share(levels != NO_TAXON, every),
        "right": share(answered_right, levels != NO_TAXON),
        "ranks": [
            {
                "rank": rank,
                "taxa": len(taxa.names[level]),
                "recall": share(
                    right[:, level], truth[:, level] != NO_TAXON, balanced_weights(labels)
                ),
                "answered": share(levels == level, every),
                "right": share(answered_right, levels == level),
            }
            for level, rank in enumerate(taxa.ranks)
            if taxa.names[level]
        ],
        "mistakes": _mistakes(model.taxonomy, model.classes, labels, answers),
    }


def _mistakes(
    taxonomy: Taxonomy, names: list[str], labels: Indices, answers: Indices
) -> dict[str, Any]:
    """By the narrowest rank at which the answer was right."""
    within, nested = Counter[str | None](), 0
    pairs = zip(labels.tolist(), answers.tolist(), strict=True)
    for (label, answer), images in Counter(pair for pair in pairs if pair[0] != pair[1]).items():
        if taxonomy.nested(names[label], names[answer]):
            nested += images
        else:
            within[taxonomy.shared_rank(names[label], names[answer])] += images
    ranks = {rank: within[rank] for rank in taxonomy.ranks}
    return {"within": ranks, "across": within[None], "nested": nested}
