"""The patch tokens of a run's images: a sample's in memory, and the others' from the store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tailwise import console
from tailwise.arrays import Floats, Indices, slices
from tailwise.collection.features.encoder import TOKEN_STEP, TOKEN_ZERO, Encoder, Tokens
from tailwise.collection.features.encodings import room_for_tokens
from tailwise.collection.features.extraction import extract_again
from tailwise.collection.features.store import new_matrix
from tailwise.collection.image_set import ImageSet
from tailwise.cores import side_by_side
from tailwise.learning.hardware import quickest_float
from tailwise.model.pooling import Pooling

_COMPONENTS = 128
_IMAGES_FOR_AXES = 200
_MOST_IMAGES, _PER_CLASS, _MOST_WITH_MANY_CLASSES = 6000, 4, 12_000
_AT_ONCE = 16  # whose tokens stay in the CPU's cache
_REDUCED_AT_ONCE = 128


class _Components(NamedTuple):
    """A block's main axes, scaled to give components of unit mean variance, and the sample's."""

    axes: Floats
    centre: Floats
    step: float  # between two of the bytes
    sample: NDArray[np.int8]  # images x patches x components


class PatchTokens:
    """The sample is of the training images, and keeps every image of the rare classes.

    The axes are found once for all folds, since they use no label.
    """

    def __init__(self, encoder: Encoder, images: ImageSet) -> None:
        self._encoder, sample = encoder, pooling_sample(images.split("train"))
        self._keep = len(images) <= room_for_tokens(encoder)
        self._places = {entry.path: place for place, entry in enumerate(sample.entries)}
        first = list(self._read(sample[:: 1 + len(sample) // _IMAGES_FOR_AXES]))
        self.blocks = sorted(encoder.grids)
        found = side_by_side(lambda b: _components([t[b] for t in first], len(sample)), self.blocks)
        self._blocks = dict(zip(self.blocks, found, strict=True))
        numbered = enumerate(self._read(sample))
        while some := list(islice(numbered, _REDUCED_AT_ONCE)):
            side_by_side(self._reduce, [some[few] for few in slices(len(some), _AT_ONCE // 4)])

    def sampled(self, images: ImageSet) -> ImageSet:
        return images[self.places(images) >= 0]

    def places(self, images: ImageSet) -> Indices:
        """Each image's place in the sample, or -1."""
        return np.array([self._places.get(entry.path, -1) for entry in images.entries], np.int64)

    def shape(self, block: int) -> tuple[int, int]:
        return self._blocks[block].sample.shape[1:]

    def components(self, block: int, places: Indices) -> Tensor:
        """Of the sample's images at these places: images x patches x components."""
        return self.rounded(block, places).float().mul_(self.step(block))

    def rounded(self, block: int, places: Indices) -> Tensor:
        """Return the components as bytes, in units of `step`."""
        return torch.from_numpy(self._blocks[block].sample[places])

    def step(self, block: int) -> float:
        return self._blocks[block].step

    def levels(self, images: ImageSet, block: int) -> Iterator[NDArray[np.uint8]]:
        """Yield each image's tokens as an encoder gives them."""
        return (tokens[block] for tokens in self._read(images, [block]))

    def pooling(self, block: int, queries: Floats, positions: Floats) -> Pooling:
        """From queries on the components, to one that reads the tokens as an encoder gives them."""
        axes, centre, *_ = self._blocks[block]
        return Pooling(block, queries @ axes.T, positions, axes, centre)

    def pooled(self, images: ImageSet, poolings: Sequence[Pooling], width: int = 0) -> ImageSet:
        """The images with each pooling's features, and then the first `width` of their own."""
        widths = [pooling.width for pooling in poolings]
        matrix, places = new_matrix(len(images), sum(widths) + width), self.places(images)
        known, others = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        for pooling, end in zip(poolings, np.cumsum(widths), strict=True):
            matrix[known, end - pooling.width : end] = self._pooled(pooling, places[known])
        blocks, others = [pooling.block for pooling in poolings], others if poolings else others[:0]
        for row, tokens in zip(others, self._read(images[others], blocks), strict=True):
            matrix[row, : sum(widths)] = np.concatenate([p(tokens[p.block]) for p in poolings])
        for some in slices(len(images), 2048):
            matrix[some, sum(widths) :] = images.matrix[images.rows[some], :width]
        all_widths = (*widths, *images.narrowed(width).widths)
        return replace(images, matrix=matrix, rows=np.arange(len(images)), widths=all_widths)

    def _reduce(self, numbered: list[tuple[int, Tokens]]) -> None:
        places, quick = [place for place, _ in numbered], quickest_float()
        for block, (axes, centre, step, kept) in self._blocks.items():
            levels = torch.from_numpy(np.stack([tokens[block] for _, tokens in numbered]))
            products = levels.to(quick).sub_(TOKEN_ZERO) @ torch.from_numpy(axes / step).to(quick)
            offset = torch.from_numpy((centre - TOKEN_ZERO * axes.sum(0)) / step)
            kept[places] = products.float().sub_(offset).round_().clamp_(-127, 127).char().numpy()

    def _pooled(self, pooling: Pooling, places: Indices) -> Floats:
        axes = pooling.axes  # their columns are orthogonal, and of one length
        queries = torch.from_numpy(pooling.queries @ axes / np.square(axes[:, 0]).sum())
        positions = torch.from_numpy(pooling.positions)
        found = torch.empty(len(places), pooling.width)
        for some in slices(len(places), _AT_ONCE):
            components = self.components(pooling.block, places[some])
            found[some] = attend(components, queries, positions).flatten(1)
        return found.numpy()

    def _read(self, images: ImageSet, blocks: Sequence[int] = ()) -> Iterator[Tokens]:
        encoder = self._encoder.with_tokens_of(blocks or self._encoder.grids)
        computed = 0
        for chunk in extract_again(encoder, images.entries, "Reading patches", True, self._keep):
            computed += chunk.computed
            yield from chunk.tokens
        if computed:
            console.note(f"Patches: {computed:,} computed, since the store lacked them.")


def pooling_sample(images: ImageSet) -> ImageSet:
    most = np.clip(_PER_CLASS * len(images.classes), _MOST_IMAGES, _MOST_WITH_MANY_CLASSES)
    return images.sample(int(most))


def attend(components: Tensor, queries: Tensor, positions: Tensor) -> Tensor:
    """From images x patches x components, to images x queries x components.

    An axis of blocks may follow the images, and then leads the queries and the positions.
    """
    # As one product for each image, whose gradient is several times as quick.
    each = queries.to(components.dtype).expand(len(components), *queries.shape)
    attention = (each @ components.mT + positions).softmax(-1)
    return (attention.to(components.dtype) @ components).float()


def _components(some: Sequence[NDArray[np.uint8]], room: int) -> _Components:
    patches, width = some[0].shape
    sums, products = np.zeros(width), np.zeros((width, width))
    for few in slices(len(some), _AT_ONCE):  # sums of so few small integers are exact
        levels = np.concatenate(some[few], dtype=np.float32)
        sums, products = sums + levels.sum(0), products + levels.T @ levels
    mean = sums / (rows := len(some) * patches)
    variances, axes = np.linalg.eigh(products / rows - np.outer(mean, mean))
    count = min(_COMPONENTS, width)
    spread = float(np.sqrt(max(variances[-count:].mean(), 1e-2)))
    axes = np.ascontiguousarray(axes[:, -count:] / spread, np.float32)
    longest = width**0.5 / TOKEN_STEP / spread  # a normalised token's length
    centre = (mean @ axes).astype(np.float32)
    return _Components(axes, centre, longest / 127, np.empty((room, patches, count), np.int8))
