"""A collection of images that are known only by their features."""

import numpy as np

from tailwise.collection.collection import Collection, Sample
from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.manifest import Entry


def collection_of(features, names, subject_width, groups=None, room=9):
    """`names` are the labels of the first images. The others have none."""
    labels = np.unique(names, return_inverse=True)[1] if names else None
    widths = subject_width, features.shape[1] - subject_width
    sample = Sample(features[: len(names) or None], labels, *widths)
    collection = Collection(sample, len(features) + room)
    digests = np.random.default_rng(0).bytes(16 * len(features)).hex()
    entries = [
        Entry(f"/{n}", names[n] if n < len(names) else "", groups[n] if groups else "")
        for n in range(len(features))
    ]
    for number, entry in enumerate(entries):
        entry.digest = digests[32 * number :][:32]
    for start in range(0, len(entries), 100):
        rows = np.arange(len(entries))[start : start + 100]
        collection.add(entries[start : start + 100], features[rows], rows)
    collection.regroup(CaptureIndex.of(Shot(entry.path) for entry in entries))
    return collection


def under(collection, labels):
    """`labels` are by the images' numbers."""
    return collection.under([collection.decision(n, label) for n, label in labels.items()])
