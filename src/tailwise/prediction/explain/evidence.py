"""Where in an image the evidence for a class lies, found by hiding each part in turn.

Only the model's answers are used, so the map is true of any backbone, mode or head. The parts are
the same for every model, so their features are stored, and a new head needs no backbone.
"""

import hashlib
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Mask
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.encodings import Encodings
from tailwise.collection.features.store import Features
from tailwise.collection.features.views import MultiViewEncoder, as_decoded
from tailwise.data.images import BACKGROUND, Pixels, draft_side, fitted, load_image

CELLS = 6  # along each side of the map
_SPAN = 2  # of a hidden part, in cells
_CORNERS = list(product(range(CELLS - _SPAN + 1), repeat=2))
_MOST_DRAFT_SIDES = 3


class Seen(NamedTuple):
    """An image as a model sees it."""

    pixels: Pixels
    rows: slice  # those that are not padding
    columns: slice

    @classmethod
    def of(cls, pixels: Pixels) -> "Seen":
        shown = (pixels != BACKGROUND[0]).any(0)
        spans = [np.flatnonzero(shown.any(axis) | ~shown.any()) for axis in (1, 0)]
        return cls(pixels, *(slice(int(span[0]), int(span[-1]) + 1) for span in spans))

    @classmethod
    def by(cls, encoder: Encoder, location: str) -> "Seen":
        """Read an image as an encoder takes it. Raises `UnreadableImage`."""
        picture = load_image(location, side := draft_side(encoder.image_size))
        if isinstance(encoder, MultiViewEncoder):  # each hidden part takes a copy of it
            picture.thumbnail((_MOST_DRAFT_SIDES * side,) * 2)
        return cls.of(fitted(picture, encoder.image_size, encoder.resize))

    @property
    def picture(self) -> Pixels:
        return self.pixels[:, self.rows, self.columns]

    def hiding(self, cells: Mask) -> Pixels:
        """`cells` is a grid over the picture. They take its median colour, which on a plain
        background adds no shape of its own."""
        sides = zip(self.picture.shape[1:], cells.shape, strict=True)
        hidden = cells[np.ix_(*(np.arange(side) * count // side for side, count in sides))]
        pixels = self.pixels.copy()
        pixels[:, self.rows, self.columns][:, hidden] = np.median(self.picture, (1, 2))[:, None]
        return pixels


def parts() -> Mask:
    """Overlapping squares of cells."""
    masks = np.zeros((len(_CORNERS), CELLS, CELLS), bool)
    for mask, (top, left) in zip(masks, _CORNERS, strict=True):
        mask[top : top + _SPAN, left : left + _SPAN] = True
    return masks


def evidence_map(falls: Floats) -> Floats:
    """Each cell's share of the `falls` in log-odds that hiding each of `parts` caused."""
    return np.asarray(np.tensordot(falls, parts(), 1) / _SPAN**2).clip(0)


def features_of(encoder: Encoder, views: Sequence[Pixels]) -> Features:
    """Return the features of each view, from the store if they have been computed before."""
    store = Encodings(encoder) if encoder.key else None
    keys = [f"view-{hashlib.sha256(view.tobytes()).hexdigest()[:32]}" for view in views]
    rows = store.get(keys) if store else {}
    new = {key: view for key, view in zip(keys, views, strict=True) if key not in rows}
    if isinstance(encoder, MultiViewEncoder):
        pictures = list(new.values())
        found = encoder.run_stored(lambda n: as_decoded(pictures[n]), dict(enumerate(new)))
    else:
        found = encoder.run(new.get, list(new))
    made = zip(new, found, strict=True)
    computed = {key: row for key, row in made if row is not None}
    if store:
        store.put(computed, tokens=True)
    return np.stack([(rows | computed)[key].features for key in keys])
