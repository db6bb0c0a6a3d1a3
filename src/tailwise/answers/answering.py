"""How a user has asked for answers: a prior, abstention, and sets of candidates."""

from collections.abc import Iterable, Iterator
from operator import or_

import numpy as np

from tailwise.answers.discarding import Discarding
from tailwise.answers.held_out import held_out_of
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.priors import Prior
from tailwise.answers.ranking import MOST_SCORES, Ranking, thresholds_of
from tailwise.answers.records import (
    ABSTENTION_FIELDS,
    NO_BOX,
    Record,
    blank_record,
    choose_abstention,
)
from tailwise.answers.sets import members, set_thresholds
from tailwise.answers.taxa import TAXON_FIELDS, USUAL_CONFIDENCE, Taxa
from tailwise.arrays import Floats
from tailwise.console import some_of, warn
from tailwise.model.classifier import Classifier


class Answering:
    """Turns balanced logits into records, and keeps running totals for each class."""

    def __init__(
        self,
        model: Classifier,
        prior: Prior,
        abstain: bool = False,
        min_confidence: float | None = None,
        coverage: float | None = None,
        *,
        groups: bool = False,
        discarding: Discarding | None = None,
    ) -> None:
        self.model, self.prior, self.discarding = model, prior, discarding
        limits = thresholds_of(model, prior) if abstain else None
        self.rule = choose_abstention(abstain, min_confidence, limits)
        self._thresholds = None
        if coverage is not None:
            held = held_out_of(model, "--coverage", groups)
            self._thresholds = set_thresholds(model, held, coverage)
            always = np.flatnonzero(np.isinf(self._thresholds) & prior.possible)
            if names := [model.classes[index] for index in always]:
                warn(
                    f"Too few {'groups' if groups else 'images'} were held out to rule out "
                    f"{some_of(names)} at --coverage {coverage}, so every set holds them."
                )
        self.fields = [*ABSTENTION_FIELDS] * bool(self.rule) + ["candidates"] * bool(coverage)
        self.taxa = Taxa(model.taxonomy, model.classes) if model.taxonomy else None
        self._least_for_taxon = USUAL_CONFIDENCE if min_confidence is None else min_confidence
        self.fields += TAXON_FIELDS if self.taxa else ()
        self.nearest, self.refused = np.zeros((2, len(model.classes)))
        self.unfamiliar = 0  # how many were unlike every class

    def settle_prior(self, batches: Iterable[Logits], rows: int) -> None:
        """Complete `estimate`, from all of the input."""
        if self.prior.pending and rows:
            self.prior = self.prior.fitted_to(self.model, thinned(batches, rows))

    def records(self, logits: Floats, familiarity: Floats) -> Iterator[Record]:
        found = Ranking.of(logits, self.prior, familiarity)
        if limits := self.model.thresholds:
            self.unfamiliar += int((familiarity < limits.familiarity).sum())
        np.add.at(self.nearest, found.best[:, 0], 1)
        if self.rule:
            np.add.at(self.refused, found.best[:, 0], np.logical_or(*found.refusals(self.rule)))
        records = found.records(self.model, self.rule)
        if self.taxa:
            records = map(or_, records, self._taxon_fields(self.taxa, logits, found))
        if self._thresholds is None:
            return records
        chosen = members(logits, self.prior, self._thresholds)
        sets = map(self._best_first, chosen, logits + self.prior.log)
        return (record | {"candidates": some} for record, some in zip(records, sets, strict=True))

    def failure(self, reason: str) -> Record:
        status = "abstained" if reason == NO_BOX else "error"
        return blank_record(status, reason) | dict.fromkeys(self.fields)

    def _taxon_fields(self, taxa: Taxa, logits: Floats, found: Ranking) -> Iterator[Record]:
        answers = found.best[:, 0]
        summed = taxa.probabilities(np.exp(self.prior.log_posterior(logits)), answers)
        if self.rule:  # a class that is withheld is not given as a taxon either
            summed[np.logical_or(*found.refusals(self.rule)), 0] = 0
        return taxa.fields(summed, answers, self._least_for_taxon)

    def _best_first(self, chosen: np.ndarray, merits: np.ndarray) -> list[str]:
        indices = np.flatnonzero(chosen)
        ranked = indices[np.argsort(-merits[indices], kind="stable")]
        return [self.model.classes[index] for index in ranked]


def thinned(batches: Iterable[Logits], rows: int) -> Floats:
    """The logits of evenly spaced rows: few enough that EM's copies of them keep memory flat."""
    kept, done = [], 0
    for logits, _ in batches:
        every = 1 + 4 * rows * logits.shape[1] // MOST_SCORES
        kept.append(logits[-done % every :: every].copy())
        done += len(logits)
    return np.concatenate(kept)
