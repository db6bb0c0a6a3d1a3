"""Backbones from the timm library."""

from typing import Any

import timm
from torch import Tensor

from tailwise.config import Options
from tailwise.errors import TailwiseError
from tailwise.learning.backbones import published
from tailwise.learning.backbones.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone
from tailwise.model.network import BackboneSpec


def create(options: Options, location: str = "", config: dict[str, Any] | None = None) -> Backbone:
    """By registered name; or with `location` (timm's prefix) and its config.json, from there."""
    name = config["architecture"] if config else options.backbone
    if config and not timm.is_model(name):
        raise published.unsupported(options.backbone, f"this timm does not know '{name}'")
    tagged = not config and "." in name
    if not timm.is_model(name) or (tagged and name not in timm.list_pretrained()):
        raise TailwiseError(
            f"Unknown backbone '{options.backbone}'. Give a Hub id such as facebook/dinov2-small, "
            "a timm name such as resnet50, a local folder, resnet8, resnet32 or pixels."
        )
    arguments = {**(config or {}).get("model_args", {}), "num_classes": 0}
    defaults = timm.get_pretrained_cfg(name)
    if options.pretrained and not config and not (defaults and defaults.has_weights):
        raise published.weightless(name)
    if defaults and defaults.fixed_input_size:
        arguments["img_size"] = options.image_size
    network: Any = timm.create_model(location + options.backbone, options.pretrained, **arguments)
    spec = BackboneSpec(
        options.backbone,
        "timm",
        {"name": name.partition(".")[0], "arguments": arguments},
        options.image_size,
        options.resize,
        list(network.pretrained_cfg.get("mean", IMAGENET_MEAN)),
        list(network.pretrained_cfg.get("std", IMAGENET_STD)),
    )
    return Backbone(spec, network)


def restore(spec: BackboneSpec, weights: dict[str, Tensor]) -> Backbone:
    # The entry point, unlike create_model, takes no name that would reach for the network.
    build = timm.model_entrypoint(spec.architecture["name"])
    network = build(pretrained=False, **spec.architecture["arguments"])
    network.load_state_dict(weights)
    return Backbone(spec, network)
