"""AutoAugment (Cubuk et al. 2019) and RandAugment (Cubuk et al. 2020)."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from tailwise.augment import colour
from tailwise.augment.geometry import turn, warp
from tailwise.augment.transfer import sent

# Each takes a level from -1 to 1. The affine grid spans 2, hence the factor in a translation.
Operation = Callable[[Tensor, Tensor], Tensor]
_SPATIAL: dict[str, Operation] = {
    "Identity": lambda x, level: x,
    "ShearX": lambda x, level: warp(x, {(0, 1): 0.3 * level}),
    "ShearY": lambda x, level: warp(x, {(1, 0): 0.3 * level}),
    "TranslateX": lambda x, level: warp(x, {(0, 2): 2 * 150 / 331 * level}),
    "TranslateY": lambda x, level: warp(x, {(1, 2): 2 * 150 / 331 * level}),
    "Rotate": lambda x, level: turn(x, 30 * level),
    "Sharpness": lambda x, level: colour.sharpness(x, 1 + 0.9 * level),
}
_TONAL: dict[str, Operation] = {
    "Brightness": lambda x, level: colour.brightness(x, 1 + 0.9 * level),
    "Color": lambda x, level: colour.saturation(x, 1 + 0.9 * level),
    "Contrast": lambda x, level: colour.contrast(x, 1 + 0.9 * level),
    "Posterize": lambda x, level: colour.posterize(x, 8 - (4 * level.abs()).round()),
    "Solarize": lambda x, level: colour.solarize(x, 255 * (1 - level.abs())),
    "AutoContrast": lambda x, level: colour.autocontrast(x),
    "Equalize": lambda x, level: colour.equalize(x),
    "Invert": lambda x, level: 255 - x,  # last, because RandAugment leaves it out
}
OPERATIONS = _SPATIAL | _TONAL


def autoaugment(images: Tensor, dice: Tensor, color: bool) -> Tensor:
    """One of the CIFAR-10 policy's 25 pairs of operations."""
    policy = _cifar_policy()
    pairs = policy[(dice[:, 0] * len(policy)).long()]
    for stage in range(2):
        operation, chance, level = pairs[:, stage].T
        allowed = (dice[:, 1 + stage] < chance) & (color | (operation < len(_SPATIAL)))
        images = _apply(images, operation.long() * allowed, level, dice[:, 3 + stage])
    return images


def randaugment(images: Tensor, dice: Tensor, color: bool, level: Tensor | float = 1 / 3) -> Tensor:
    """Two operations drawn uniformly, by default at magnitude 10 of 30. Level 0 does nothing."""
    choices = len(OPERATIONS) - 1 if color else len(_SPATIAL)
    levels = torch.as_tensor(level).expand(len(images))
    for stage in range(2):
        operation = (dice[:, stage] * choices).long() * (levels > 0)
        images = _apply(images, operation, levels, dice[:, 2 + stage])
    return images


def _apply(images: Tensor, operation: Tensor, level: Tensor, sign_dice: Tensor) -> Tensor:
    level = torch.where(sign_dice < 0.5, -level, level)
    images, functions = images.clone(), list(OPERATIONS.values())
    for index in operation[operation > 0].unique().tolist():
        rows = (operation == index).nonzero()[:, 0]
        on_device = sent(rows, images.device)
        images[on_device] = functions[index](images[on_device], level[rows])
    return images


@cache
def _cifar_policy() -> Tensor:
    """Pairs x 2 x (operation, chance, level), from the table that torchvision ships."""
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    names = list(OPERATIONS)
    return torch.tensor(
        [
            [(names.index(name), chance, (magnitude or 0) / 9) for name, chance, magnitude in pair]
            for pair in AutoAugment(AutoAugmentPolicy.CIFAR10).policies
        ]
    )
