"""The samplers by the names that options give them."""

from tailwise.sampling._base import NaturalSampler
from tailwise.sampling._class_aware import ClassAwareSampler, SquareRootSampler
from tailwise.sampling._resample import OverSampler, UnderSampler

SAMPLERS: dict[str, type[NaturalSampler]] = {
    "natural": NaturalSampler,
    "class-aware": ClassAwareSampler,
    "square-root": SquareRootSampler,
    "over-sampling": OverSampler,
    "under-sampling": UnderSampler,
    "smote": OverSampler,
}

# These also replace their repeats with interpolated points.
INTERPOLATING = {"smote"}
