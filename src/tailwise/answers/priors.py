"""The class mix that predictions assume."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from tailwise.answers.counting.mix import estimate_mix
from tailwise.arrays import Floats, Indices, Mask, log_of, log_softmax
from tailwise.console import some_of
from tailwise.data.manifest import clean_text
from tailwise.errors import TailwiseError
from tailwise.model.classifier import Classifier

NAMED_PRIORS = ("default", "balanced", "train", "estimate")
_LEAST_COST = 1e-20  # of the largest


@dataclass(frozen=True)
class Prior:
    """By default, every class has the same chance to be chosen, and `mix` is the training mix."""

    name: str  # default, balanced, train, estimate, or the table's path
    log: Floats  # what classes are chosen under; -inf for one that is ruled out
    mix: Floats | None = None  # the shares that confidence is true for, if they are others
    costs: Floats | None = None  # of missing each class; `log` has their logarithms added

    @property
    def log_expected(self) -> Floats:
        """The log shares that confidence is true for."""
        if self.mix is None:
            return self.log - self._log_costs
        return np.where(self.possible, log_of(self.mix), -np.inf).astype(np.float32)

    def log_posterior(self, balanced_logits: Floats) -> Floats:
        """Of each class being the true one. The answer is `best`, which need not be the largest."""
        return log_softmax(balanced_logits + self.log_expected)

    def best(self, balanced_logits: Floats) -> Indices:
        return np.asarray((balanced_logits + self.log).argmax(1))

    @property
    def pending(self) -> bool:
        return self.name == "estimate"

    @property
    def possible(self) -> Mask:
        return np.isfinite(self.log)

    def fitted_to(self, model: Classifier, balanced_logits: Floats) -> "Prior":
        mix = estimate_mix(balanced_logits + self.log_expected, model.mix)
        return replace(self, log=log_of(mix) + self._log_costs)

    def with_costs(self, model: Classifier, costs: Mapping[str, float]) -> "Prior":
        """Choose the answer of least expected cost, which has the largest cost x probability."""
        given = {clean_text(str(name)): cost for name, cost in costs.items()}
        _check_known(set(given), model, "--costs")
        for name, cost in given.items():
            if not (isinstance(cost, Real) and 0 <= float(cost) < math.inf):
                raise TailwiseError(f"The cost of '{name}' must be 0 or more, not {cost!r}.")
        values = np.array([given.get(name, 1) for name in model.classes], np.float64)
        if not values[self.possible].any():
            raise TailwiseError("--costs are all 0. Give at least one class a cost above that.")
        priced = replace(self, costs=values)
        return replace(priced, log=self.log_expected + priced._log_costs)

    @property
    def _log_costs(self) -> Floats:
        if self.costs is None:
            return np.zeros(1, np.float32)
        # A class that costs nothing to miss is still possible, and keeps its probability.
        return np.asarray(np.log((self.costs / self.costs.max()).clip(_LEAST_COST)), np.float32)


def choose_prior(
    model: Classifier,
    choice: str | Mapping[str, float] = "default",
    only: Sequence[str] | None = None,
) -> Prior:
    """`estimate` starts as balanced; pass it the input's scores to complete it."""
    names = [only] if isinstance(only, str) else only or model.classes
    allowed = {clean_text(str(name)) for name in names}
    _check_known(allowed, model, "--only")
    name = "table" if isinstance(choice, Mapping) else str(choice)
    weights: Mapping[str, float]
    if name in ("default", "balanced", "estimate"):
        weights = dict.fromkeys(model.classes, 1)
    elif name == "train":
        weights = dict(zip(model.classes, model.mix, strict=True))
    elif isinstance(choice, Mapping):
        weights = {clean_text(str(key)): value for key, value in choice.items()}
    else:
        raise TailwiseError(f"--prior must be balanced, train, estimate or a table, not '{name}'.")

    _check_known(set(weights), model, "The prior")
    if missing := sorted(allowed - set(weights)):
        raise TailwiseError(f"The prior leaves out {some_of(missing)}. Give 0 to rule a class out.")
    values = [weights[label] if label in allowed else 0 for label in model.classes]
    if not all(0 <= value < math.inf for value in values) or not any(values):
        raise TailwiseError("The prior's frequencies must be 0 or more, and not all 0.")
    mix = np.array(model.mix) / sum(model.mix) if name == "default" else None
    return Prior(name, log_of(np.array(values) / sum(values)).astype(np.float32), mix)


def _check_known(names: set[str], model: Classifier, where: str) -> None:
    if unknown := sorted(names - set(model.classes)):
        raise TailwiseError(
            f"{where} names {some_of(unknown)}, which the model does not know. "
            f"Its classes are {some_of(model.classes, 10)}."
        )
