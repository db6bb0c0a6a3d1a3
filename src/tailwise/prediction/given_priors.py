"""A prior as users give it: by name, as a mapping, or as the path of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tailwise.answers.priors import NAMED_PRIORS, Prior, choose_prior
from tailwise.data.tables.frequencies import read_frequencies
from tailwise.model.classifier import Classifier
from tailwise.prediction.options import PriorChoice


def read_prior(
    model: Classifier,
    choice: PriorChoice | None,
    only: Sequence[str] | None,
    encoding: str = "",
) -> Prior:
    if choice is None:
        return choose_prior(model, only=only)
    if isinstance(choice, Mapping):
        return choose_prior(model, choice, only)
    if str(choice) in NAMED_PRIORS or not Path(choice).is_file():
        return choose_prior(model, str(choice), only)
    frequencies = read_frequencies(Path(choice), encoding)
    return replace(choose_prior(model, frequencies, only), name=str(choice))
