"""Each image's appearance in the store, so that an image is not decoded again for that alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from tailwise.collection.features.store import Features, FeatureStore
from tailwise.data.appearance import MEASURES, appearance_of
from tailwise.data.images import (
    DECODER_VERSION,
    SMALLEST_DRAFT,
    UnreadableImage,
    decode,
    read_ahead,
)
from tailwise.data.paths.identities import identities

_READ_AHEAD = 16


def store_appearances(by_key: Mapping[str, Features]) -> None:
    _store().put(by_key)


def appearances(paths: Sequence[str]) -> Features:
    """Return a row of MEASURES for each of up to 10,000 files. An unreadable one's is NaN."""
    keys = {path: identity.key for path, identity in identities(list(paths)).items()}
    known = _store().get(list(keys.values())) if keys else {}
    missing = {key: path for path, key in keys.items() if key not in known}
    measured = zip(missing, read_ahead(_measure, missing.values(), _READ_AHEAD), strict=True)
    store_appearances(new := {key: row for key, row in measured if row is not None})
    known |= new
    unknown = np.full(len(MEASURES), np.nan)
    rows = [known.get(keys.get(path, ""), unknown) for path in paths]
    return np.array(rows, np.float32).reshape(-1, len(MEASURES))


def _store() -> FeatureStore:
    return FeatureStore(f"appearance-{DECODER_VERSION}-{len(MEASURES)}", len(MEASURES))


def _measure(path: str) -> Features | None:
    try:
        return appearance_of(*decode(path, SMALLEST_DRAFT))
    except UnreadableImage:
        return None
