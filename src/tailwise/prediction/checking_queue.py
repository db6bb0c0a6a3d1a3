"""The answers for a pool as a queue to check, and the table that checking makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tailwise.answers.checking_order import checking_order, errors_left
from tailwise.arrays import Floats, Indices, Mask
from tailwise.config import NONE
from tailwise.data.inputs import Inputs
from tailwise.files import PathLike
from tailwise.prediction.input_answers import InputAnswers
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.predictor import Predictor
from tailwise.prediction.writers.row_writers import table_output
from tailwise.prediction.writers.tabulating import PredictRequest, tabulate
from tailwise.runs.run import Run


@dataclass(frozen=True)
class CheckingQueue:
    """The model's answers, as `predict` gives them, for each image that it answers.

    `labels` are a person's answers so far, by the images' places in these arrays.
    """

    classes: list[str]
    class_sizes: Indices
    locations: list[str]
    units: Indices  # the number of each image's burst, visit or group
    answers: Indices  # places in `classes`
    confidence: Floats
    background: str | None = None

    @classmethod
    def of(
        cls,
        run: Run,
        pool: Inputs,
        gap: float | None = None,
        device: str = "auto",
    ) -> "CheckingQueue":
        predictor = Predictor(run.model(), None, device)
        model, names = predictor.model, dict[str, int]()
        numbers = {name: number for number, name in enumerate(model.classes)}
        options = PredictOptions(labels=NONE, gap=gap)
        locations, rows = [], []
        with InputAnswers(run, predictor, pool, options, grouped=True) as answers:
            for job, record in answers.images():
                if record["status"] == "ok":
                    unit = names.setdefault(record["group"], len(names))
                    locations.append(job.location)
                    rows.append((unit, numbers[record["predicted"]], record["confidence"]))
        table = np.array(rows, [("unit", "i8"), ("answer", "i8"), ("confidence", "f4")])
        columns = table["unit"], table["answer"], table["confidence"]
        return cls(model.classes, np.array(model.counts), locations, *columns, model.background)

    def order(self, labels: Mapping[int, str]) -> Indices:
        """The units that are not wholly checked, the most worthwhile first."""
        sizes = self.class_sizes[self.answers]
        return checking_order(self.units, self.confidence, sizes, self._marked([*labels]))

    def members(self, unit: int) -> Indices:
        return np.flatnonzero(self.units == unit)

    def errors_left(self, labels: Mapping[int, str]) -> float:
        wrong = [at for at, label in labels.items() if label != self.classes[self.answers[at]]]
        return errors_left(self.confidence, self._marked([*labels]), self._marked(wrong))

    def _marked(self, places: list[int]) -> Mask:
        marked = np.zeros(len(self.units), bool)
        marked[places] = True
        return marked


def write_checked_table(
    run: Run,
    pool: Inputs,
    labels: PathLike,
    out: Path,
    options: PredictOptions | None = None,
) -> None:
    """What `predict --labels` writes, in scratch files: `out`, and `options.groups` if given."""
    asked = replace(options or PredictOptions(), labels=labels if Path(labels).exists() else NONE)
    named = {"--out": out, "--groups": asked.groups, "--counts": asked.counts}
    tables = {flag: table_output(path, True, [], flag) for flag, path in named.items() if path}
    tabulate(PredictRequest(run.path, pool, [], tables, asked))
