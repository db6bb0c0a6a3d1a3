"""How long-tailed a data set is, and how to make one that is."""

from tailwise.metrics._imbalance import imbalance_measures, long_tailed_subset

__all__ = ["imbalance_measures", "long_tailed_subset"]
