"""Labels for unlabelled images, from the labelled ones. Arrays only."""

from torch import Tensor

from tailwise.labelling.survey import Survey


def pseudo_labels(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """A class for those images whose label is negative and that are sure enough; else -1."""
    survey = Survey(features, labels, classes)
    return survey.best.where((labels < 0) & (survey.confidence > 0.9), -1)
