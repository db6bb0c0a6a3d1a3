"""An encoder's features and tokens in the store."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tailwise.collection.features.encoder import BOX_WIDTH, DerivedEncoder, Encoded, Encoder
from tailwise.collection.features.store import TOKENS, FeatureStore, token_limit


def room_for_tokens(encoder: Encoder) -> int:
    """How many images' tokens the store can hold, with a margin for its unfinished segments."""
    return int(0.75 * token_limit() / max(1, encoder.token_count / 2))


class Encodings:
    """Each block's tokens are rows of their own, so any model of a backbone can use them."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._own = FeatureStore(encoder.key, encoder.width)
        self._boxes = FeatureStore(f"boxes-{encoder.key}", BOX_WIDTH)
        self._whole = FeatureStore(*encoder.whole) if encoder.whole else None
        self._source = Encodings(encoder.source) if isinstance(encoder, DerivedEncoder) else None
        family = encoder.whole[0] if encoder.whole else encoder.key
        self._tokens = {
            block: FeatureStore(f"{TOKENS}{family}-{block}", (patches * width + 1) // 2, "u1")
            for block, (patches, width) in encoder.grids.items()
        }

    def get(self, keys: Sequence[str], tokens: bool = False) -> dict[str, Encoded]:
        """Those that need no backbone."""
        encoder = self._encoder
        found = {key: Encoded(row, {}) for key, row in self._own.get(keys).items()}
        if encoder.finds_subject:
            boxes = self._boxes.get(list(found))
            found = {key: found[key]._replace(box=box) for key, box in boxes.items()}
        missing = [key for key in keys if key not in found]
        found |= encoder.recall(missing)
        if missing and self._whole:
            rows = self._whole.get(missing)
            found |= {key: Encoded(row[-encoder.width :], {}) for key, row in rows.items()}
        if missing and self._source and isinstance(encoder, DerivedEncoder):
            sources = self._source.get(missing, tokens=True)
            found |= {key: Encoded(encoder.derive(some), {}) for key, some in sources.items()}
        for block, store in self._tokens.items() if tokens else ():
            packed = store.get(list(found))
            found = {key: found[key] for key in packed}
            for key, row in packed.items():
                found[key].tokens[block] = _unpacked(row, encoder.grids[block])
        return found

    def put(self, found: Mapping[str, Encoded], tokens: bool) -> None:
        self._own.put({key: encoded.features for key, encoded in found.items()})
        self._boxes.put({key: e.box for key, e in found.items() if e.box is not None})
        if not tokens:
            return
        for block, store in self._tokens.items():
            store.put({key: _packed(encoded.tokens[block]) for key, encoded in found.items()})
        if self._source:
            self._source.put({key: e.source for key, e in found.items() if e.source}, tokens)


def _packed(levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    low, high = np.array_split(levels.ravel(), 2)
    packed = low.copy()
    packed[: len(high)] += high * np.uint8(16)
    return packed


def _unpacked(packed: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    levels: NDArray[np.uint8] = np.concatenate([packed & 15, packed >> 4])
    return levels[: shape[0] * shape[1]].reshape(shape)
