"""ResNet-32's training pass, regrouped so that each convolution finishes the layer before it."""

import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from tailwise.learning.backbones.fused.build import kernels
from tailwise.learning.backbones.fused.layer import FusedLayer


def can_fuse(network: nn.Module, images: Tensor) -> bool:
    """Whether this is a training step of the types and sizes that the kernels know."""
    if os.environ.get("TAILWISE_FUSED_KERNELS") == "0":
        return False
    float32 = all(weight.dtype == torch.float32 for weight in network.parameters())
    fits = images.is_cpu and images.shape[1:] == (3, 32, 32) and not images.requires_grad
    return network.training and float32 and fits and kernels(_precision(images)) is not None


def fused_features(stem: Any, blocks: Any, images: Tensor) -> Tensor:
    """Each layer is a convolution and its BatchNorm, whose running statistics are updated."""
    images = images.to(_precision(images))
    # In bf16 the kernels multiply channels in pairs, so the stem gets a fourth, of zeros.
    images, weight = (pad(t, (0, 0, 0, 0, 0, 1)) for t in (images, stem[0].weight))
    _, y, *moments = FusedLayer.apply(images, None, None, None, weight)
    norm, shortcut = stem[1], None
    for block in blocks:
        affine = _scale_and_shift(norm, y, *moments)
        shortcut, y, *moments = FusedLayer.apply(y, *affine, shortcut, block.first[0].weight)
        affine = _scale_and_shift(block.first[1], y, *moments)
        _, y, *moments = FusedLayer.apply(y, *affine, None, block.second[0].weight)
        norm = block.second[1]
    maps: Tensor = norm(y).add_(shortcut).relu_()
    return maps.permute(0, 2, 3, 1).mean((1, 2))  # so that its gradient is channels-last too


def _precision(images: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else images.dtype


def _scale_and_shift(norm: Any, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """What a BatchNorm comes to on this batch."""
    count = y.numel() // y.shape[1]
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked.add_(1)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale, norm.bias - mean * scale
