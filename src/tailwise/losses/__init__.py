"""Losses for long-tailed data, each usable in any PyTorch loop.

All are computed in float32 or better, whatever the inputs' type and under autocast.
"""

from tailwise.losses._cross_entropy import CrossEntropyLoss
from tailwise.losses._focal import FocalLoss
from tailwise.losses._hinge import HingeLoss
from tailwise.losses._information import cross_entropy, entropy, kl_divergence
from tailwise.losses._ldam import LDAMLoss
from tailwise.losses._logit_adjusted import LogitAdjustedLoss, adjust_logits
from tailwise.losses._penalty import weight_penalty
from tailwise.losses._proco import ProCoLoss
from tailwise.losses._supcon import SupConLoss
from tailwise.losses._weighted import ClassWeightedLoss

__all__ = [
    "ClassWeightedLoss",
    "CrossEntropyLoss",
    "FocalLoss",
    "HingeLoss",
    "LDAMLoss",
    "LogitAdjustedLoss",
    "ProCoLoss",
    "SupConLoss",
    "adjust_logits",
    "cross_entropy",
    "entropy",
    "kl_divergence",
    "weight_penalty",
]
