"""The CIFAR networks of He et al. (CVPR 2016), with zero-padding shortcuts."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from tailwise.learning.backbones.fused.fused_network import can_fuse, fused_features


class ResNet32(nn.Module):
    """Has three stages of two-layer blocks, between a stem and the classifier."""

    blocks_per_stage = 5

    def __init__(self) -> None:
        super().__init__()
        widths = [16, *(width for width in (16, 32, 64) for _ in range(self.blocks_per_stage))]
        self.stem = _convolution(3, 16)
        self.blocks = nn.Sequential(*(_Block(*pair) for pair in pairwise(widths)))

    def forward(self, images: Tensor) -> Tensor:
        if can_fuse(self, images):
            return fused_features(self.stem, self.blocks, images)
        features: Tensor = self.blocks(self.stem(images).relu_())
        return features.mean((2, 3))


class ResNet8(ResNet32):
    """Is the shallowest of the family, and trains about four times as fast."""

    blocks_per_stage = 1


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, stride=outputs // inputs)
        self.second = _convolution(outputs, outputs)
        self.padding = (outputs - inputs) // 2

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(x).relu_())
        if self.padding:
            # Every second pixel. A slice's gradient would lose the channels-last layout.
            x = pad(avg_pool2d(x, 1, stride=2), (0, 0, 0, 0, self.padding, self.padding))
        return residual.add_(x).relu_()


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
