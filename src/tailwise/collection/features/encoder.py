"""What every way of turning pixels into features has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tailwise.collection.features.store import Features
from tailwise.data.images import Pixels

_T = TypeVar("_T")

# For each block, patches x width. A value has 16 levels, so that the store can put two in a byte.
Tokens = dict[int, NDArray[np.uint8]]
TOKEN_STEP, TOKEN_ZERO, TOKEN_TOP = 44 / 127, 8, 15  # these suit a standard normal sample
BOX_WIDTH = 6


class Encoded(NamedTuple):
    """One image's features, and its patch tokens if they were asked for."""

    features: Features
    tokens: Tokens
    source: "Encoded | None" = None  # what they were derived from
    # The subject's x, y, width and height, and then the image's width and height, in its pixels.
    box: Features | None = None


class Encoder(ABC):
    image_size: int
    resize: str
    precision: str
    widths: tuple[int, ...]  # of the backbone's output, and of each inner block that follows it
    grids: dict[int, tuple[int, int]]  # the shape of each block's tokens
    key: str  # changes with anything that changes the features; empty if they are not stored
    # If it runs only the first blocks: the key and width of the encoder that runs them all, which
    # gives the same tokens and the same last columns.
    whole: tuple[str, int] | None = None
    finds_subject = False

    @property
    def is_on_gpu(self) -> bool:
        """Say whether the CPU is free while this runs. One that wraps another asks that one."""
        source: Encoder | None = getattr(self, "source", None)
        return bool(source and source.is_on_gpu)

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def token_count(self) -> int:
        """How many values the tokens have that it computes for one image."""
        return sum(patches * width for patches, width in self.grids.values())

    def with_tokens_of(self, blocks: Collection[int]) -> Self:
        fewer = copy(self)
        fewer.grids = {block: self.grids[block] for block in blocks}
        return fewer

    def recall(self, keys: Sequence[str]) -> dict[str, Encoded]:
        """Return what follows from the stored features of its views, with no image read."""
        return {}

    def encode(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Features | None]:
        """Each item's features, in order; None where `load` gives None."""
        return (found.features if found else None for found in self.run(load, items))

    @abstractmethod
    def run(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Encoded | None]:
        """As `encode`, with the tokens."""


class DerivedEncoder(Encoder):
    """Its features follow from another's features and tokens, which the store may already have."""

    source: Encoder

    @property
    def token_count(self) -> int:
        return self.source.token_count

    @abstractmethod
    def derive(self, encoded: Encoded) -> Features: ...

    def run(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Encoded | None]:
        for found in self.source.run(load, items):
            yield found and Encoded(self.derive(found), {}, found)
