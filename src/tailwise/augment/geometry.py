"""Steps that move pixels."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, pad

from tailwise.augment.transfer import sent

_GREY = 128.0
_CROP_ATTEMPTS = 10
CROP_BOX_DICE = 2 + 2 * _CROP_ATTEMPTS


def warp(images: Tensor, changes: dict[tuple[int, int], Tensor], fill_grey: bool = True) -> Tensor:
    """Resample through the identity's 2 x 3 affine matrix, with the given entries replaced."""
    matrix = torch.eye(2, 3).repeat(len(images), 1, 1)
    for (row, column), value in changes.items():
        matrix[:, row, column] = value
    matrix = sent(matrix.to(images.dtype), images.device)
    grid = affine_grid(matrix, list(images.shape), align_corners=False)
    if fill_grey:
        return grid_sample(images - _GREY, grid, align_corners=False).add_(_GREY)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def turn(images: Tensor, degrees: Tensor) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return warp(images, {(0, 0): cos, (0, 1): -sin, (1, 0): sin, (1, 1): cos})


def flip(images: Tensor, dice: Tensor) -> Tensor:
    return torch.where(sent(dice < 0.5, images.device)[:, :, None, None], images.flip(-1), images)


def rotate(images: Tensor, dice: Tensor) -> Tensor:
    """Up to 15 degrees either way."""
    return turn(images, 30 * dice[:, 0] - 15)


def scale(images: Tensor, dice: Tensor) -> Tensor:
    """Zoom by 0.8 to 1.25."""
    factor = 1.25 ** (2 * dice[:, 0] - 1)
    return warp(images, {(0, 0): factor, (1, 1): factor})


def crop(images: Tensor, dice: Tensor) -> Tensor:
    """Pad with black by an eighth of the side (4 pixels at 32), and cut the size back out."""
    side, device = images.shape[-1], images.device
    margin = max(1, side // 8)
    windows = pad(images, [margin] * 4).unfold(2, side, 1).unfold(3, side, 1)
    top, left = sent((dice * (2 * margin + 1)).long(), device).T
    return windows[torch.arange(len(images), device=device), :, top, left]


def cutout(images: Tensor, dice: Tensor) -> Tensor:
    """Black out a square of half the side, centred anywhere (DeVries and Taylor 2017)."""
    side = images.shape[-1]
    offset = torch.arange(side) - (dice * side).long()[:, :, None]
    inside = sent((offset >= -(side // 4)) & (offset < side // 4), images.device)
    return images.masked_fill(inside[:, None, 0, :, None] & inside[:, None, 1, None, :], 0)


def crop_boxes(dice: Tensor, aspect: float = 1.0) -> Tensor:
    """Left, top, right and bottom as fractions: area 0.08 to 1, shape 3:4 to 4:3.

    `aspect` is the image's width over its height. If no attempt fits, the box is the whole image.
    """
    area, shape = dice[:, 2:].chunk(2, 1)
    area, ratio = 0.08 + 0.92 * area, ((2 * shape - 1) * math.log(4 / 3)).exp() / aspect
    sizes = torch.stack([(area * ratio).sqrt(), (area / ratio).sqrt()], -1)
    fits = (sizes <= 1).all(-1)
    size = sizes[torch.arange(len(dice)), fits.byte().argmax(1)].where(fits.any(1)[:, None], 1)
    corner = dice[:, :2] * (1 - size)
    return torch.cat([corner, (corner + size).clamp_max(1)], 1)


def resized_crop(images: Tensor, dice: Tensor) -> Tensor:
    left, top, right, bottom = crop_boxes(dice).T
    zoom = {(0, 0): right - left, (1, 1): bottom - top}
    return warp(images, zoom | {(0, 2): left + right - 1, (1, 2): top + bottom - 1}, False)
