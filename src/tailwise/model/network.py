"""The part of a model that computes features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from tailwise.model.pooling import Pooling
from tailwise.model.subject import Finder

# An x86 CPU without VNNI adds neighbouring products in 16 bits. Within this bound on the sum of
# two int8 weights, that cannot overflow.
MAX_INT8_PAIR_SUM = 128


@dataclass(frozen=True)
class BackboneSpec:
    """All that rebuilding a backbone needs, apart from its weights. Part of the model file."""

    name: str
    library: str  # transformers, timm or tailwise
    architecture: dict[str, Any]
    image_size: int
    resize: str
    mean: list[float]
    std: list[float]


class Tap(NamedTuple):
    """The first token of a block's output, or the mean of its tokens or of its map."""

    token: Literal["class", "mean"]
    block: int  # from 1


@dataclass(frozen=True)
class Network:
    """The graph is what a CPU runs. The weights are for a GPU, or for another precision."""

    spec: BackboneSpec
    taps: tuple[Tap, ...] | None  # None for the backbone's usual ones
    precision: str  # float32, bf16 or int8: of the features that the model was fitted and scored on
    graph: bytes | None  # None if the backbone does not convert, or the file is too old
    weights: Callable[[], dict[str, NDArray[Any]]]  # read only when they are needed
    max_int8_pair_sum: int = MAX_INT8_PAIR_SUM
    poolings: tuple[Pooling, ...] = ()
    only_pooled: bool = False  # the scorer reads nothing else, so the last blocks need not run
    finder: Finder | None = None  # if the model looks closer
    views: tuple["View", ...] = ()  # for a second stage

    @property
    def graph_precision(self) -> str:
        """The arithmetic of the graph, which has no bf16 form."""
        return "int8" if self.precision == "int8" else "float32"


class View(NamedTuple):
    """A further way of seeing an image, through a backbone of its own."""

    name: str
    on_subject: bool  # it sees the crop around a small subject, and otherwise the whole picture
    width: int  # how many of the backbone's first columns are read
    network: Network
