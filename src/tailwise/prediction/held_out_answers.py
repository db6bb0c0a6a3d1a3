"""A run's held-out images with every class's probability, for users' own curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np

from tailwise.arrays import picked
from tailwise.collection.features.store import Features
from tailwise.errors import TailwiseError
from tailwise.model.classifier import Classifier
from tailwise.prediction.rule import Rule
from tailwise.rows import Rows
from tailwise.runs.held_out_probabilities import read_logits
from tailwise.runs.run import Run
from tailwise.runs.run_folder import HELD_OUT

if TYPE_CHECKING:
    import pandas
    import polars


class HeldOutAnswer(TypedDict):
    path: str
    label: str
    predicted: str
    confidence: float
    discard: NotRequired[bool]  # with `max_missed`, judging each image alone


@dataclass(frozen=True, eq=False)
class HeldOutAnswers:
    """As a frame, it has the fields of `answers`, and a column `p_NAME` for each class."""

    classes: list[str]
    answers: Rows[HeldOutAnswer]
    probabilities: Features  # images x classes

    @classmethod
    def of(cls, run: Run, model: Classifier, rule: Rule) -> "HeldOutAnswers":
        logits, rows = read_logits(run), list(run.rows(HELD_OUT))
        if len(rows) != len(logits):
            raise TailwiseError(f"{run.files / HELD_OUT} has been changed. Train again.")
        prior = rule.prior.fitted_to(model, logits) if rule.prior.pending else rule.prior
        probabilities, best = np.exp(prior.log_posterior(logits)), prior.best(logits)
        answers = Rows(
            HeldOutAnswer(
                path=row["path"],
                label=row["label"],
                predicted=model.classes[number],
                confidence=chance,
            )
            for row, number, chance in zip(
                rows, best, picked(probabilities, best).tolist(), strict=True
            )
        )
        if discarding := rule.discarding:
            marks = discarding.is_sure(logits) & (best == discarding.background)
            for answer, mark in zip(answers, marks.tolist(), strict=True):
                answer["discard"] = mark
        return cls(list(model.classes), answers, probabilities.astype(np.float32))

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return self.answers.to_pandas().join(pandas.DataFrame(self._columns()))

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return self.answers.to_polars().hstack(polars.DataFrame(self._columns()))

    def __repr__(self) -> str:
        return repr(self.answers)

    def _repr_html_(self) -> str:
        return self.answers._repr_html_()

    def _columns(self) -> dict[str, Features]:
        return {f"p_{name}": self.probabilities[:, n] for n, name in enumerate(self.classes)}
