"""Rebalancing by choosing what a model sees."""

from tailwise.sampling._base import NaturalSampler
from tailwise.sampling._class_aware import ClassAwareSampler, SquareRootSampler
from tailwise.sampling._resample import OverSampler, UnderSampler
from tailwise.sampling._smote import smote

__all__ = [
    "ClassAwareSampler",
    "NaturalSampler",
    "OverSampler",
    "SquareRootSampler",
    "UnderSampler",
    "smote",
]
