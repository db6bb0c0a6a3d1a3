"""A network from pixels to features, together with the preprocessing that it expects."""

import hashlib

import torch
from torch import Tensor, nn

from tailwise.data.images import DECODER_VERSION
from tailwise.learning.backbones.resnet32 import ResNet32
from tailwise.learning.hardware import memory_format
from tailwise.model.network import BackboneSpec

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Backbone(nn.Module):
    """Takes batch x 3 x size x size with values from 0 to 255, and gives batch x features."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, network: nn.Module) -> None:
        super().__init__()
        self.spec, self.network = spec, network
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.float() - self.mean) / self.std
        if not torch.compiler.is_exporting():
            images = images.contiguous(memory_format=memory_format(images.device))
        return self._run(images).flatten(1).float()

    @property
    def can_be_replayed(self) -> bool:
        """Another library's network may choose its path in Python, which a replay would not see."""
        return isinstance(self.network, ResNet32)

    def blank_batch(self) -> Tensor:
        size = self.spec.image_size
        return self.mean.new_zeros(2, 3, size, size)

    def feature_count(self) -> int:
        with torch.no_grad():
            return int(self.eval()(self.blank_batch()).shape[1])

    def portable_weights(self) -> dict[str, Tensor]:
        """The network's weights, under names that later versions of its library will read."""
        return dict(self.network.state_dict())

    def cache_key(self) -> str:
        """Changes with anything that changes the features, and not with the backbone's name."""
        spec = self.spec
        layout = sorted((k, v) for k, v in spec.architecture.items() if "version" not in k)
        inputs = (spec.image_size, spec.resize, spec.mean, spec.std, DECODER_VERSION)
        digest = hashlib.sha256(repr((spec.library, layout, inputs)).encode())
        for _, tensor in sorted(self.network.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:24]

    def _run(self, images: Tensor) -> Tensor:
        features: Tensor = self.network(images)
        return features
