"""Steps that change tone and colour. An amount is a tensor with one value per image."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from tailwise.augment.transfer import sent


def on_some(images: Tensor, chosen: Tensor, step: Callable[..., Tensor], *rest: Tensor) -> Tensor:
    """Apply `step` to the chosen images only, passing it their rows of `rest`."""
    rows = chosen.nonzero()[:, 0]
    if not len(rows):
        return images
    on_device = sent(rows, images.device)
    changed = step(images.index_select(0, on_device), *(tensor[rows] for tensor in rest))
    return images.index_copy(0, on_device, changed)


def luminance(images: Tensor) -> Tensor:
    red, green, blue = images[:, :1], images[:, 1:2], images[:, 2:]
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * _each(factor, images)).clamp_(0, 255)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(luminance(images).mean((2, 3), keepdim=True), images, factor)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(luminance(images), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    smooth = images.clone()
    smooth[..., 1:-1, 1:-1] = (9 * avg_pool2d(images, 3, 1) + 4 * images[..., 1:-1, 1:-1]) / 13
    return _blend(smooth, images, factor)


def hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = (value - images.amin(1, keepdim=True)).clamp_min(1e-6)
    off_red = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sextant = torch.where(value == red, green - blue, off_red) / chroma + 6 * _each(turns, images)
    k = torch.cat([sextant + 5, sextant + 3, sextant + 1], 1).remainder_(6)
    return value - chroma * torch.minimum(k, 4 - k).clamp_(0, 1)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    step = _each(2 ** (8 - bits), images)
    return (images.round() / step).floor() * step


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= _each(threshold, images), 255 - images, images)


def autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return ((images - low) * (255 / (high - low))).where(high - low >= 1, images)


def equalize(images: Tensor) -> Tensor:
    """Flatten each channel's histogram, by the same rule as Pillow."""
    levels = images.round().clamp_(0, 255).long().flatten(2)
    histogram = levels.new_zeros(*levels.shape[:2], 256)
    histogram.scatter_add_(2, levels, torch.ones_like(levels))
    step = (levels.shape[2] - histogram.gather(2, levels.amax(2, keepdim=True))) // 255
    table = (histogram.cumsum(2) - histogram + step // 2) // step.clamp_min(1)
    return table.clamp_max_(255).gather(2, levels).where(step > 0, levels).view_as(images).float()


def jitter(images: Tensor, dice: Tensor) -> Tensor:
    """Brightness, contrast and saturation, each times 0.6 to 1.4."""
    factors = (0.6 + 0.8 * dice).T
    return saturation(contrast(brightness(images, factors[0]), factors[1]), factors[2])


def jitter_hue(images: Tensor, dice: Tensor) -> Tensor:
    """Four times in five, jitter and up to a tenth of a turn in hue."""

    def both(some: Tensor, rows: Tensor) -> Tensor:
        return hue(jitter(some, rows[:, :3]), 0.2 * rows[:, 3] - 0.1)

    return on_some(images, dice[:, 4] < 0.8, both, dice)


def grey(images: Tensor, dice: Tensor) -> Tensor:
    """One time in five."""
    return on_some(images, dice[:, 0] < 0.2, lambda some: luminance(some).expand_as(some))


def _each(amount: Tensor, images: Tensor) -> Tensor:
    return sent(amount.to(images.dtype), images.device)[:, None, None, None]


def _blend(base: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(base, images, _each(factor, images)).clamp_(0, 255)
