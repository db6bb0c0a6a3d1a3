"""Features that a model has learnt to pool from a backbone's patch tokens."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Floats, softmax
from tailwise.collection.features.encoder import DerivedEncoder, Encoded, Encoder
from tailwise.collection.features.store import Features


@dataclass(frozen=True)
class Pooling:
    """Each query takes a weighted mean of one block's tokens, along their main axes."""

    block: int
    queries: Floats  # queries x the tokens' width
    positions: Floats  # queries x patches: what a token's place adds to its product with the query
    axes: Floats  # the tokens' width x components
    centre: Floats  # the mean token's components

    @property
    def width(self) -> int:
        return len(self.queries) * len(self.centre)

    @property
    def arrays(self) -> dict[str, Floats]:
        return {name: array for name, array in vars(self).items() if name != "block"}

    def __call__(self, tokens: NDArray[np.uint8]) -> Floats:
        """Of one image."""
        levels = tokens.astype(np.float32)
        attention = softmax(self.queries @ levels.T + self.positions)
        return np.ravel(attention @ levels @ self.axes - self.centre)


class PooledEncoder(DerivedEncoder):
    """Gives each pooling's features, and then the backbone's.

    With `only_pooled`, the latter are only the last block of columns, which tells scenes apart.
    """

    def __init__(self, source: Encoder, poolings: Sequence[Pooling], only_pooled: bool) -> None:
        self.source = source.with_tokens_of([pooling.block for pooling in poolings])
        self.poolings, self.grids = poolings, {}
        self.image_size, self.resize = source.image_size, source.resize
        self.precision = source.precision
        kept = source.widths[-1:] if only_pooled else source.widths
        self.widths, self.kept_width = (*(p.width for p in poolings), *kept), sum(kept)
        digest = hashlib.sha256(repr((source.key, self.widths, [*self.source.grids])).encode())
        for pooling in poolings:
            digest.update(b"".join(array.tobytes() for array in pooling.arrays.values()))
        self.key = digest.hexdigest()[:24] if source.key else ""

    def derive(self, encoded: Encoded) -> Features:
        pooled = (pooling(encoded.tokens[pooling.block]) for pooling in self.poolings)
        return np.concatenate([*pooled, encoded.features[-self.kept_width :]], dtype=np.float32)
