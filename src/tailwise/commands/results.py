"""What `train` and `evaluate` return: the mapping of metrics, with types and a short display."""

import html
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from tailwise.answers.drift import Drift
from tailwise.answers.scoring.rule_scores import CostScores, DiscardScores
from tailwise.prediction.predictor import Predictor, load
from tailwise.report.rule_notes import rule_notes
from tailwise.report.verdict import likely
from tailwise.report.wording import percent
from tailwise.rows import Rows
from tailwise.runs.held_out_probabilities import check_unchanged, model_stamp
from tailwise.runs.run import Run

if TYPE_CHECKING:
    import pandas
    import polars

_Share = Literal[
    "balanced_accuracy", "many", "medium", "few", "accuracy", "natural_accuracy", "macro_f1", "ece"
]


class ClassScore(TypedDict):
    """One class's figures. Those that no scored image can give are None."""

    name: str
    recall: float | None
    recall_low: float | None  # of the 95% interval
    recall_high: float | None
    precision: float | None
    train: int  # images trained on
    support: int  # images scored


class Scores(dict[str, Any]):
    """The fields of metrics.json. As a frame, it has a row for each class."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, field: _Share, /) -> float | None: ...
        @overload
        def __getitem__(self, field: Literal["images"], /) -> int: ...
        @overload
        def __getitem__(self, field: Literal["drift"], /) -> Drift: ...
        @overload
        def __getitem__(self, field: Literal["costs"], /) -> CostScores: ...
        @overload
        def __getitem__(self, field: Literal["discard"], /) -> DiscardScores: ...
        @overload
        def __getitem__(self, field: str, /) -> Any: ...
        def __getitem__(self, field: str, /) -> Any: ...

    @property
    def per_class(self) -> Rows[ClassScore]:
        return Rows(_class_score(name, own) for name, own in self.get("per_class", {}).items())

    def weakest(self, count: int = 5) -> Rows[ClassScore]:
        """Return the scored classes of the lowest recall, the lowest first."""
        scored = (row for row in self.per_class if row["recall"] is not None)
        return Rows(sorted(scored, key=lambda row: row["recall"] or 0)[:count])

    def to_pandas(self) -> "pandas.DataFrame":
        return self.per_class.to_pandas()

    def to_polars(self) -> "polars.DataFrame":
        return self.per_class.to_polars()

    def __repr__(self) -> str:
        return "\n".join([*self._sentences(), *([repr(self.weakest())] if self.weakest() else [])])

    def _repr_html_(self) -> str:
        text = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in self._sentences())
        return text + self.weakest()._repr_html_()

    def _sentences(self) -> list[str]:
        if (score := self.get("balanced_accuracy")) is None:
            return ["Nothing was scored."]
        figures = f"{percent(score)} ({likely(self)}), on {self['images']:,} images"
        drift = [self["drift"]["sentence"]] if self.get("drift", {}).get("found") else []
        return [f"Balanced accuracy: {figures}.", *rule_notes(self), *drift, "Weakest classes:"]


class Trained(Scores):
    """A finished run: its metrics, its `folder` and its `model`."""

    def __init__(self, metrics: dict[str, Any], folder: Path) -> None:
        super().__init__(metrics)
        self.folder = folder.absolute()
        self._saved = model_stamp(Run(folder))

    @cached_property
    def model(self) -> Predictor:
        """The model, which is opened when it is first asked for."""
        if self:  # a process that has no metrics did not write the model, and may be ahead of it
            check_unchanged(Run(self.folder), self._saved)
        return load(self.folder)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def _sentences(self) -> list[str]:
        return [f"Run: {self.folder}", *super()._sentences()]


def _class_score(name: str, figures: dict[str, Any]) -> ClassScore:
    low, high = figures["interval"] or (None, None)
    return ClassScore(
        name=name,
        recall=figures["recall"],
        recall_low=low,
        recall_high=high,
        precision=figures["precision"],
        train=figures["train"],
        support=figures["support"],
    )
