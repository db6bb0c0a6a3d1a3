"""What a comparison's page shows of a trial's network, in a form that its result file can hold."""

from typing import Any

from tailwise.config import Options
from tailwise.learning.visualisation import linear_templates, on_sphere, shown_classes
from tailwise.report.thumbnails import data_uri
from tailwise.training.fitting import Fitted


def learnt_classes(fitted: Fitted, options: Options) -> list[dict[str, Any]]:
    """Describes a few classes from their scored images. A frozen network has learnt nothing."""
    if options.mode == "frozen":
        return []
    scorer, images = fitted.evaluated.scores.folds[0]
    names, counts = fitted.classifier.classes, fitted.classifier.counts
    classes = shown_classes(images.labels, counts)
    spheres = on_sphere(scorer.head, images, classes)
    templates = linear_templates(scorer.head, images, classes, options.resize)
    return [
        {"name": names[label], "train": counts[label], "template": data_uri(template)}
        | sphere._asdict()
        for label, sphere, template in zip(classes, spheres, templates, strict=True)
    ]
