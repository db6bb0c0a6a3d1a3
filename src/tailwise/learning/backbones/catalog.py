"""From a backbone's name, or its entry in a model file, to the backbone itself.

The libraries take seconds to import, so only the one that is needed is.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tailwise.config import Options
from tailwise.errors import TailwiseError, explain_exhaustion, first_line
from tailwise.files import read_json
from tailwise.learning.backbones import published
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.resnet32 import ResNet8, ResNet32
from tailwise.model.network import BackboneSpec

_CIFAR_10 = [0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]
# The network, then the mean and deviation of its inputs.
_BUILT_IN: dict[str, tuple[type[nn.Module], list[float], list[float]]] = {
    "pixels": (nn.Flatten, [0.0] * 3, [1.0] * 3),
    "resnet8": (ResNet8, *_CIFAR_10),
    "resnet32": (ResNet32, *_CIFAR_10),
}


def create_backbone(options: Options) -> Backbone:
    options = replace(options, backbone=options.backbone.removeprefix("hf-hub:"))
    name = options.backbone
    try:
        with explain_exhaustion():
            backbone = _create(options)
    except TailwiseError:
        raise
    except Exception as error:
        raise published.explained(name, error) from error
    _check(backbone)
    return backbone


def restore_backbone(spec: BackboneSpec, weights: dict[str, Tensor]) -> Backbone:
    if spec.library == "transformers":
        from tailwise.learning.backbones import from_transformers

        return from_transformers.restore(spec, weights)
    if spec.library == "timm":
        from tailwise.learning.backbones import from_timm

        return from_timm.restore(spec, weights)
    network = _BUILT_IN[spec.name][0]()
    network.load_state_dict(weights)
    return Backbone(spec, network)


def _create(options: Options) -> Backbone:
    name = options.backbone
    if name in _BUILT_IN:
        network, mean, std = _BUILT_IN[name]
        spec = BackboneSpec(
            name, "tailwise", {"name": name}, options.image_size, options.resize, mean, std
        )
        return Backbone(spec, network())

    local = published.is_local(name)
    if not local and (Path(name).is_absolute() or name.startswith((".", "~"))):
        raise TailwiseError(
            f"--backbone {name} is not a folder with a config.json. Check the path."
        )
    if not local and "/" not in name:
        from tailwise.learning.backbones import from_timm

        return from_timm.create(options)
    path = published.find(name, (published.CONFIG, published.OPEN_CLIP_CONFIG), required=True)
    config = read_json(path) if path else {}
    if "architecture" not in config and "model_type" not in config:
        lack = "it has no config.json of transformers or timm, and no open_clip_config.json"
        return _from_open_clip(options, otherwise=published.unsupported(name, lack))
    try:
        return _from_config(options, config, "local-dir:" if local else "hf-hub:")
    except OSError:
        if not published.lacks_weights(name):
            raise
    return _from_open_clip(options, otherwise=published.weightless(name))


def _from_config(options: Options, config: dict[str, Any], location: str) -> Backbone:
    if "architecture" in config:
        from tailwise.learning.backbones import from_timm

        return from_timm.create(options, location, config)
    from tailwise.learning.backbones import from_transformers

    return from_transformers.create(options, config)


def _from_open_clip(options: Options, otherwise: TailwiseError) -> Backbone:
    if not (config := published.settings(options.backbone, published.OPEN_CLIP_CONFIG)):
        raise otherwise
    from tailwise.learning.backbones import from_open_clip

    return from_open_clip.create(options, config)


def _check(backbone: Backbone) -> None:
    """Refuse a network that cannot take the images, or that gives one image two answers."""
    name, twins = backbone.spec.name, backbone.blank_batch()
    twins += torch.arange(twins[0].numel()).view_as(twins[0]) * 37 % 256
    try:
        with torch.no_grad(), explain_exhaustion():
            first, second = backbone.eval()(twins)
    except TailwiseError:
        raise
    except (
        AssertionError,
        AttributeError,
        IndexError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise TailwiseError(
            f"Backbone '{name}' cannot take {backbone.spec.image_size}-pixel images "
            f"({first_line(error)}). Try another --image-size or --backbone."
        ) from error
    if (first - second).norm() > 1e-3 * first.norm():
        raise published.unsupported(name, "it gives the same image different features each time")
