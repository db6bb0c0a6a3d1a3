"""How frozen mode's defaults were chosen: cross-validation on the training parts alone."""

import numpy as np
import torch
from common import DATA_SETS, Features, cpu_engine, percent, save

from tailwise.heads.trained import cross_validate
from tailwise.workflows.compare import DEFAULT_METHODS, METHODS

SETS = [Features(name) for name in DATA_SETS]


def cross_validated(**given):
    """Balanced accuracy on each data set."""
    scores = []
    for own in SETS:
        x, y, options = own.x["train"], own.y["train"], own.options(**given)
        folds = list(cross_validate(x, y, len(own.classes), own.folds, options, cpu_engine()))
        predicted = torch.cat([head(x[rows]).argmax(1) for head, _, rows in folds])
        scores.append(own.recalls(torch.cat([y[rows] for *_, rows in folds]), predicted)[0])
    return scores


if __name__ == "__main__":
    changes = [{}, {"lr": 3e-4}, {"lr": 3e-3}, {"scale": 14}, {"scale": 30}, {"alpha": 3}]
    rows = []
    for change in [*changes, {"temperature": 0.2}, {"contrastive": "none"}]:
        scores = cross_validated(**change)
        name = " ".join(f"`--{key} {value}`" for key, value in change.items()) or "Defaults"
        rows.append([name, *map(percent, scores), percent(np.mean(scores))])
    save("defaults", ["Options", *DATA_SETS, "Mean"], rows)

    rates = (3e-4, 1e-3, 3e-3)
    rows = [
        [name, *(percent(np.mean(cross_validated(**METHODS[name], lr=lr))) for lr in rates)]
        for name in DEFAULT_METHODS
    ]
    save("rates", ["Method", *(f"`--lr {lr}`" for lr in rates)], rows)
