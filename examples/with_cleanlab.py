"""Look for wrong labels with cleanlab, from out-of-fold probabilities of every class.

    pip install cleanlab pandas
    python examples/with_cleanlab.py RUN

RUN was trained in frozen mode. Its folds keep bursts and groups together, and its features are
already in the store, so this takes about as long as its cross-validation did.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues

import tailwise
from tailwise.sklearn import LongTailClassifier

run = Path(sys.argv[1])
manifest = pd.read_csv(run / "manifest.csv", dtype=str, keep_default_na=False)
images = manifest.query("split == 'train' and status == 'ok'").reset_index(drop=True)
features = tailwise.load(run).embed(images["path"].tolist())
labels, classes = pd.factorize(images["label"], sort=True)

probabilities = np.zeros((len(images), len(classes)))
for fold in sorted(set(images["fold"]) - {""}):
    held = (images["fold"] == fold).to_numpy()
    head = LongTailClassifier().fit(features[~held], labels[~held])
    probabilities[np.ix_(held, head.classes_)] = head.predict_proba(features[held])

# An image has no fold if its class has no other independent image. It keeps its label.
alone = (images["fold"] == "").to_numpy()
probabilities[alone, labels[alone]] = 1

ranking = {"return_indices_ranked_by": "self_confidence", "n_jobs": 1}
for row in find_label_issues(labels, probabilities, **ranking):
    likelier = classes[probabilities[row].argmax()]
    print(f"{images['path'][row]}: labelled {images['label'][row]}, looks like {likelier}")
