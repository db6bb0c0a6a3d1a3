"""Where batches come from: features, images on the device, or images on disk."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, tee
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tailwise.augment.transfer import sent
from tailwise.augment.view_steps import View
from tailwise.collection.image_set import ImageSet
from tailwise.config import LearningOptions, Options
from tailwise.console import progress
from tailwise.data import images
from tailwise.learning.loop.plan import Batch
from tailwise.sampling._registry import INTERPOLATING
from tailwise.sampling._smote import Interpolator

_LARGEST_RESIDENT_SIDE = 128
_MOST_RESIDENT_BYTES = 2**30
_PIXELS_AT_ONCE = 2**22  # 50 MB in float32


class BatchSource(Protocol):
    labels: Tensor

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        """For each batch, this process's part of it, as batch x views x ..., on the device."""


class FeatureSource:
    """The images' matrix stays where it is: it may be larger than any memory."""

    def __init__(self, images: ImageSet, options: LearningOptions, device: torch.device) -> None:
        matrix, rows, labels = map(torch.from_numpy, (images.matrix, images.rows, images.labels))
        self.labels, self._matrix, self._rows, self._device = labels, matrix, rows, device
        interpolates = options.sampler in INTERPOLATING
        self._interpolator = Interpolator(matrix[rows].to(device), labels) if interpolates else None

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        for batch in batches:
            if self._interpolator:
                yield self._interpolator.mix(batch.rows, batch.generator())[:, None]
            else:
                yield sent(self._matrix[self._rows[batch.rows], None], self._device)


class _Images:
    def __init__(
        self, paths: list[str], labels: Tensor, options: Options, device: torch.device
    ) -> None:
        self.labels, self._paths, self._options, self._device = labels, paths, options, device
        lists = [options.augment]
        if options.contrastive != "none" and options.contrastive_augment:
            lists += [options.contrastive_augment] * 2
        self._views = [View(names, options.flip, options.color) for names in lists]
        # From 0 for the largest class to 1 for the smallest, on a log scale.
        depth = torch.bincount(labels)[labels].log().neg()
        self._rarity = (depth - depth.min()) / (depth.max() - depth.min()).clamp_min(1e-6)

    def _dice(self, batch: Batch) -> list[Tensor]:
        """Rolled for the whole batch, so an image's luck does not depend on who processes it."""
        generator, size = batch.generator(), len(batch.rows)
        return [
            torch.rand(size, view.dice, generator=generator)[batch.mine] for view in self._views
        ]

    def _augment(self, batches: list[Batch], inputs: list[Tensor], cropped: bool) -> Tensor:
        rarity = self._rarity[_my_rows(batches)] if self._options.rare_augment else None
        dice = map(torch.cat, zip(*map(self._dice, batches), strict=True))
        each = zip(self._views, inputs, dice, strict=True)
        return torch.stack([view(x, own, rarity, cropped) for view, x, own in each], 1)


class ResidentImages(_Images):
    """Decoded once and kept on the device."""

    def __init__(
        self, paths: list[str], labels: Tensor, options: Options, device: torch.device
    ) -> None:
        super().__init__(paths, labels, options, device)
        self._pixels = torch.from_numpy(decoded_pixels(paths, options)).to(device)
        # On a GPU, augmenting costs by the number of operations, and hardly by their size.
        at_once = _PIXELS_AT_ONCE // (options.batch_size * options.image_size**2)
        self._at_once = 1 if device.type == "cpu" else max(1, at_once)

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        remaining = iter(batches)
        while some := list(islice(remaining, self._at_once)):
            pixels = self._pixels[sent(_my_rows(some), self._device)]
            yield from self._augment(some, [pixels] * len(self._views), False).chunk(len(some))


class StreamedImages(_Images):
    """Decoded and cropped on threads, one batch ahead; the rest happens on the device."""

    def load(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        ahead, current = tee(batches)
        jobs = (
            job
            for batch in ahead
            for job in zip(batch.rows[batch.mine].tolist(), *self._dice(batch), strict=True)
        )
        decoded = images.read_ahead(self._decode, jobs, self._options.batch_size)
        for batch in current:
            pixels = torch.from_numpy(np.stack(list(islice(decoded, len(batch.mine)))))
            yield self._augment([batch], list(sent(pixels, self._device).unbind(1)), cropped=True)

    def _decode(self, job: tuple[int, *tuple[Tensor, ...]]) -> images.Pixels:
        size = self._options.image_size
        image = images.load_image(self._paths[job[0]], images.draft_side(size))
        return np.stack(
            [
                images.cropped(image, size, view.crop_box(dice, image.width / image.height))
                if view.starts_with_crop
                else images.fitted(image, size, self._options.resize)
                for view, dice in zip(self._views, job[1:], strict=True)
            ]
        )


def image_source(
    paths: list[str], labels: Tensor, options: Options, device: torch.device
) -> BatchSource:
    kind = ResidentImages if fit_in_memory(len(paths), options.image_size) else StreamedImages
    return kind(paths, labels, options, device)


def fit_in_memory(count: int, size: int) -> bool:
    return size <= _LARGEST_RESIDENT_SIDE and count * 3 * size**2 <= _MOST_RESIDENT_BYTES


def decoded_pixels(paths: list[str], options: Options) -> images.Pixels:
    size = options.image_size
    pixels = np.empty((len(paths), 3, size, size), np.uint8)
    load = partial(images.load_pixels, size=size, resize=options.resize)
    with progress("Loading images", len(paths)) as advance:
        for row, image in enumerate(images.read_ahead(load, paths, 64)):
            pixels[row] = image
            advance(1)
    return pixels


def _my_rows(batches: list[Batch]) -> Tensor:
    return torch.cat([batch.rows[batch.mine] for batch in batches])
