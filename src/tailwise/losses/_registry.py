"""The losses by the names that options give them."""

from collections.abc import Callable
from dataclasses import dataclass

from tailwise.losses._base import ClassifierLoss, Counts, Loss
from tailwise.losses._cross_entropy import CrossEntropyLoss
from tailwise.losses._focal import FocalLoss
from tailwise.losses._hinge import HingeLoss
from tailwise.losses._ldam import LDAMLoss
from tailwise.losses._logit_adjusted import LogitAdjustedLoss
from tailwise.losses._proco import ProCoLoss
from tailwise.losses._supcon import SupConLoss
from tailwise.losses._weighted import ClassWeightedLoss


@dataclass(frozen=True)
class Setting:
    """All that a loss may need to know about a run."""

    counts: Counts
    epochs: int
    scale: float
    dim: int
    temperature: float


CLASSIFIER_LOSSES: dict[str, Callable[[Setting], ClassifierLoss]] = {
    "logit-adjusted": lambda run: LogitAdjustedLoss(run.counts),
    "cross-entropy": lambda run: CrossEntropyLoss(),
    "hinge": lambda run: HingeLoss(),
    "class-weighted": lambda run: ClassWeightedLoss(run.counts),
    "class-balanced": lambda run: ClassWeightedLoss(run.counts, beta=0.999),
    "focal": lambda run: FocalLoss(),
    "ldam": lambda run: LDAMLoss(run.counts, run.scale, reweight_after=int(0.8 * run.epochs)),
}

CONTRASTIVE_LOSSES: dict[str, Callable[[Setting], Loss]] = {
    "proco": lambda run: ProCoLoss(run.counts, run.dim, run.temperature),
    "proco-outside": lambda run: ProCoLoss(run.counts, run.dim, run.temperature, "outside"),
    "supcon": lambda run: SupConLoss(run.temperature),
    "supcon-inside": lambda run: SupConLoss(run.temperature, "inside"),
}
