"""All of a trained model that comes after its features."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats
from tailwise.data.taxonomy.tree import Taxonomy
from tailwise.model.baseline import Baseline
from tailwise.model.scorer import Scorer

MOST_HELD_OUT = 50_000
LEAST_LOG_PROBABILITY = -60.0

# How many of the classes were learnt from boxes. With `most`, one such as `empty` was not.
Boxes = Literal["none", "most", "all"]


@dataclass(frozen=True)
class Calibration:
    """softmax(scale x scores + bias) is the posterior when all classes are equally common."""

    state: Literal["fitted", "uncalibrated"]
    scale: float
    bias: list[float]

    def balanced_logits(self, scores: Floats) -> Floats:
        return np.asarray(self.scale * scores + np.array(self.bias, np.float32))


@dataclass(frozen=True)
class Thresholds:
    """Below either, `--abstain` gives no answer."""

    confidence: float
    familiarity: float
    confidence_in_mix: float | None = None  # with no prior; None in older files


@dataclass(frozen=True)
class HeldOut:
    """A bounded sample of answers on labelled images, or groups, that training did not see.

    Probabilities are under the balanced prior. Sets of candidates and counts are derived from them.
    """

    classes: NDArray[np.int32]  # each row's true class, then its strongest rivals
    log_probabilities: NDArray[np.float16]  # of those classes
    familiarity: NDArray[np.float32]  # NaN where it was not recorded
    units: NDArray[np.int32]  # equal for rows that are no independent evidence

    @property
    def labels(self) -> NDArray[np.int64]:
        return self.classes[:, 0].astype(np.int64)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "HeldOut":
        return HeldOut(*(column[rows] for column in vars(self).values()))


@dataclass(kw_only=True)
class Classifier:
    scorer: Scorer
    classes: list[str]
    counts: list[int]
    mix: list[int]  # the counts less the images that were picked for labelling: the `train` prior
    shots: tuple[int, int]
    calibration: Calibration
    thresholds: Thresholds | None = None
    held_out: HeldOut | None = None
    held_out_groups: HeldOut | None = None
    baseline: Baseline | None = None
    likeness: float = 1.0  # 1 if a group is worth one of its images, and 0 if it is worth them all
    boxes: Boxes = "none"
    taxonomy: Taxonomy | None = None
    background: str | None = None  # the class that means that nothing is there

    @property
    def background_number(self) -> int | None:
        return None if self.background is None else self.classes.index(self.background)
