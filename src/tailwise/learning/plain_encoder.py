"""A backbone's encoder for a pile of images that has no model yet."""

from tailwise.collection.features.encoder import Encoder
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.hardware import pick_device
from tailwise.learning.torch_encoder import best_encoder, usual_readout


def plain_encoder(backbone: Backbone, precision: str, device: str) -> Encoder:
    """Make the encoder that `train` would use, without the patch tokens that only it needs."""
    return best_encoder(usual_readout(backbone), precision, pick_device(device)).with_tokens_of(())
