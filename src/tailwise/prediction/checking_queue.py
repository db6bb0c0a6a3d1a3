"""The answers for a pool as a queue to check, and the table that checking makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tailwise.answers.checking_order import checking_order, errors_left
from tailwise.answers.records import RANKS
from tailwise.arrays import Floats, Indices, Mask
from tailwise.config import NONE
from tailwise.data.capture.index import Capture, CaptureIndex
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
    background: str | None
    subjects: dict[int, list[str]]  # the answer of each unit of several images, and its `also`
    captures: CaptureIndex  # of the whole pool
    locations: list[str]
    places: Indices  # in `captures`
    units: Indices  # the number of each image's burst, visit or group
    guesses: Indices  # a row of places in `classes`: the answer, then the runners-up
    confidences: Floats  # of the guesses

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
        options = PredictOptions(gap=gap)
        locations, rows, ranks = [], [], RANKS[: len(model.classes)]
        with InputAnswers(None, predictor, pool, options, grouped=True) as answers:
            for place, (job, record) in enumerate(answers.images()):
                if record["status"] == "ok":
                    unit = names.setdefault(record["group"], len(names))
                    guesses = [numbers[record[f"predicted{rank}"]] for rank in ranks]
                    rows.append((place, unit, guesses, [record[f"confidence{r}"] for r in ranks]))
                    locations.append(job.location)
            assert answers.groups is not None
            subjects = {
                names[group["group"]]: [group["predicted"], *(group["also"] or ())]
                for group in answers.groups.records()
                if group["images"] > 1 and group["group"] in names
            }
        width = (len(ranks),)
        table = np.array(rows, [("", "i8"), ("", "i8"), ("", "i8", width), ("", "f4", width)])
        about = model.classes, np.array(model.counts), model.background, subjects, answers.captures
        return cls(*about, locations, *(table[column] for column in table.dtype.names or ()))

    @property
    def answers(self) -> Indices:
        return self.guesses[:, 0]

    @property
    def confidence(self) -> Floats:
        return self.confidences[:, 0]

    def capture(self, image: int) -> Capture:
        return self.captures[self.places[image]]

    def order(self, labels: Mapping[int, str]) -> Indices:
        """The units that are not wholly checked, the most worthwhile first."""
        sizes = self.class_sizes[self.answers]
        return checking_order(self.units, self.confidence, sizes, self._marked([*labels]))

    def members(self, unit: int) -> Indices:
        """Return a unit's images, in the order in which they were taken."""
        images = np.flatnonzero(self.units == unit)
        places = self.places[images]
        return images[np.lexsort((self.captures.files[places], self.captures.seconds[places]))]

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
