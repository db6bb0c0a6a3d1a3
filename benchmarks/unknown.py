"""Which score best tells classes that were left out of training from known ones (AUROC)?

Cross-validated on the training parts, with the closed-form head, so that many fits stay cheap.
"""

from collections import defaultdict

import numpy as np
import torch
from common import data, save
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from tailwise.config import resolve
from tailwise.data.reading import read_training_data
from tailwise.data.split import assign_folds
from tailwise.features.encoder import Encoder
from tailwise.heads.closed_form import closed_form
from tailwise.metrics._scores import balanced_weights
from tailwise.models.classifier import Scorer
from tailwise.models.readout import default_taps
from tailwise.workflows._embedding import embed_entries, new_backbone

SETS = {
    "cifar100-lt": ("train", {}),
    "caltech-photos": ("", {}),
    "fashion-lt": ("train", {}),
    "signs": ("tracks.csv", {"group_column": "track"}),
}
SHIPPED = "**vMF mixture density, lowered for long vectors**"


def fitted(x, y):
    labels = y.unique(return_inverse=True)[1]
    return Scorer.around(closed_form(x, labels, int(labels.max()) + 1), x, labels)


def area(known, unknown, known_labels, unknown_labels):
    weights = np.concatenate([balanced_weights(y.numpy()) for y in (known_labels, unknown_labels)])
    truth = [1] * len(known) + [0] * len(unknown)
    return roc_auc_score(truth, torch.cat([known, unknown]), sample_weight=weights)


def separation(wide, width, y, held, left_out):
    """Train on the rows that are neither `held` nor of a class that is `left_out`."""
    x, training, scored = wide[:, :width], ~held & ~left_out, held | left_out
    scorer, new = fitted(x[training], y[training]), left_out[scored]
    scores, shipped = scorer(x[scored])
    old, asked = (normalize(scorer.head.embed(x[rows])) for rows in (training, scored))
    nearest = (asked @ old.T).topk(5).values
    scorer.density.radius.zero_()
    candidates = {
        SHIPPED: shipped,
        "The same, with the inner blocks' features": fitted(wide[training], y[training])(
            wide[scored]
        )[1],
        "vMF mixture density": scorer(x[scored])[1],
        "Nearest training image": nearest[:, 0],
        "Mean of the five nearest": nearest.mean(1),
        "Maximum logit": scores.amax(1),
        "Energy (logsumexp)": scores.logsumexp(1),
        "Maximum softmax probability": scores.softmax(1).amax(1),
    }
    labels = y[scored][~new], y[scored][new]
    areas = {name: area(values[~new], values[new], *labels) for name, values in candidates.items()}

    whole, classes = fitted(x[~held], y[~held]), y[~held].unique()
    terms = whole.density.by_class(whole.head.embed(x[held]))
    without = terms.masked_fill(y[held, None] == classes, -torch.inf).logsumexp(1)
    imitated = area(terms.logsumexp(1), without, y[held], y[held])
    return areas | {"The report's estimate of the first row": imitated}


backbone, rows = new_backbone(resolve({})), defaultdict(list)
encoder = Encoder(backbone, default_taps(backbone), "auto", torch.device("cpu"))
for name, (part, options) in SETS.items():
    manifest = read_training_data(data(name) / part, resolve(options))
    assign_folds(entries := manifest.used("train"), 0)
    examples = embed_entries(encoder, entries).examples(manifest)
    features, y = examples.matrix[examples.rows], examples.labels
    folds = torch.tensor([-1 if entry.fold is None else entry.fold for entry in entries])
    runs = [separation(features, encoder.widths[0], y, folds == i, y % 5 == i) for i in range(5)]
    for score in runs[0]:
        rows[score].append(np.mean([run[score] for run in runs]))
table = [[score, *(f"{n:.3f}" for n in (*means, np.mean(means)))] for score, means in rows.items()]
save("unknown", ["Score", *SETS, "Mean"], table)
