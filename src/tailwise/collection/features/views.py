"""Encoders that look at an image more than once, and decode it only once.

A *view* is one way of seeing an image: a backbone's encoder, on the whole picture or on a crop.
Each view's features are stored by themselves, so models that share a view share the work.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from tailwise.arrays import slices
from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.collection.features.encodings import Encodings
from tailwise.collection.features.store import FeatureStore
from tailwise.data.images import AS_DECODED, Pixels, draft_side, fitted

_T = TypeVar("_T")

Crop = tuple[int, int, int, int]  # left, top, right and bottom, in the decoded picture's pixels
Decoded = tuple[Image.Image, tuple[int, int]]  # as `decode` gives it

_AT_ONCE = 32
_MOST_PIXELS_KEPT = 2**22  # a larger picture is decoded again for each view


class Sizes(NamedTuple):
    """A picture's size as it was decoded, which may be reduced, and the image's own size."""

    width: int
    height: int
    full_width: int
    full_height: int


class StoredSizes:
    """Placing a crop takes the picture's size, and this saves decoding it for that alone."""

    def __init__(self, encoder: Encoder) -> None:
        spec = f"sizes-{draft_side(encoder.image_size)}"
        self._store = FeatureStore(spec, len(Sizes._fields), "<i4")

    def get(self, keys: Sequence[str]) -> dict[str, Sizes]:
        return {key: Sizes(*row.tolist()) for key, row in self._store.get(keys).items()}

    def put(self, sizes: Mapping[str, Sizes]) -> None:
        self._store.put({key: np.array(row) for key, row in sizes.items()})


class Batch:
    """Some images, by their numbers. One that cannot be read is absent from what is returned."""

    def __init__(
        self, decode: Callable[[int], Decoded | None], keys: Mapping[int, str], first: Encoder
    ) -> None:
        """An image whose key is empty is not stored."""
        self.numbers, self._decode, self._keys = list(keys), decode, keys
        self._draft = draft_side(first.image_size)
        known = StoredSizes(first).get([key for key in keys.values() if key])
        self._sizes = {number: known[key] for number, key in keys.items() if key in known}
        self._pictures: dict[int, Image.Image] = {}
        self.new_sizes: dict[str, Sizes] = {}
        self.computed = defaultdict[Encoder, dict[str, Encoded]](dict)

    def sizes(self, number: int) -> Sizes | None:
        if number not in self._sizes:
            self._picture(number)
        return self._sizes.get(number)

    def view(self, encoder: Encoder, crops: Mapping[int, Crop | None]) -> dict[int, Encoded]:
        """Return a backbone's features and tokens of each crop, or with None of the whole."""

        def pixels(number: int) -> Pixels | None:
            if (picture := self._picture(number)) is None:
                return None
            if (crop := crops[number]) is None:
                return fitted(picture, encoder.image_size, encoder.resize)
            return enlarged(picture, crop, encoder.image_size)

        # A view is stored as the encoder's own only if that would have decoded the same picture.
        is_own = draft_side(encoder.image_size) == self._draft
        keys = {
            number: key if is_own and not crop else f"{key}:{self._draft}:{crop}"
            for number, crop in crops.items()
            if encoder.key and (key := self._keys[number])
        }
        stored = Encodings(encoder).get(list(keys.values()), tokens=True) if keys else {}
        found = {number: stored[key] for number, key in keys.items() if key in stored}
        missing = [number for number in crops if number not in found]
        for number, row in zip(missing, encoder.run(pixels, missing), strict=True):
            if row is not None:
                found[number] = row
                if number in keys:
                    self.computed[encoder][keys[number]] = row
        return found

    def _picture(self, number: int) -> Image.Image | None:
        if number in self._pictures:
            return self._pictures[number]
        if (decoded := self._decode(number)) is None:
            return None
        picture, full_size = decoded
        self._sizes[number] = Sizes(*picture.size, *full_size)
        if key := self._keys[number]:
            self.new_sizes[key] = self._sizes[number]
        if picture.width * picture.height <= _MOST_PIXELS_KEPT:
            self._pictures[number] = picture
        return picture


class MultiViewEncoder(Encoder):
    """Takes pictures as they were decoded. `source` gives the first view, of the whole picture."""

    def __init__(self, source: Encoder) -> None:
        self.source, self.resize, self.grids = source, AS_DECODED, {}
        self.image_size, self.precision = source.image_size, source.precision

    @property
    def token_count(self) -> int:
        return self.source.token_count

    @abstractmethod
    def combine(self, batch: Batch) -> dict[int, Encoded]:
        """Return the features of each image, from whichever of its views they take."""

    def run(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Encoded | None]:
        def decode(number: int) -> Decoded | None:
            return None if (pixels := load(items[number])) is None else as_decoded(pixels)

        return self.run_stored(decode, dict.fromkeys(range(len(items)), ""))

    def recall(self, keys: Sequence[str]) -> dict[str, Encoded]:
        rows = self.run_stored(lambda _: None, dict(enumerate(keys)))
        return {key: row for key, row in zip(keys, rows, strict=True) if row}

    def run_stored(
        self,
        decode: Callable[[int], Decoded | None],
        keys: Mapping[int, str],
        keep_tokens: bool = True,
    ) -> Iterator[Encoded | None]:
        """Yield a row for each of `keys`, computing only the views that the store lacks."""
        unsaved = defaultdict[Encoder, dict[str, Encoded]](dict)
        numbered = [(number, key if self.key else "") for number, key in keys.items()]
        sizes: dict[str, Sizes] = {}
        try:
            for some in slices(len(keys), _AT_ONCE):
                batch = Batch(decode, dict(numbered[some]), self)
                found = self.combine(batch)
                sizes |= batch.new_sizes
                for encoder, rows in batch.computed.items():
                    unsaved[encoder] |= rows
                yield from map(found.get, batch.numbers)
        finally:
            StoredSizes(self).put(sizes)
            for encoder, rows in unsaved.items():
                Encodings(encoder).put(rows, keep_tokens)


def enlarged(picture: Image.Image, crop: Crop, side: int) -> Pixels:
    """Resize across and then down, as an exported graph does. Pillow might choose either order."""
    (left, top, right, bottom), cubic = crop, Image.Resampling.BICUBIC
    strip = picture.resize((side, picture.height), cubic, (left, 0, right, picture.height))
    return np.asarray(strip.resize((side, side), cubic, (0, top, side, bottom))).transpose(2, 0, 1)


def as_decoded(pixels: Pixels) -> Decoded:
    picture = Image.fromarray(pixels.transpose(1, 2, 0))
    return picture, picture.size
