"""From a backbone's name, or its entry in a model file, to the backbone itself.

The libraries take seconds to import, so only the one that is needed is.
"""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tailwise.config import Options
from tailwise.errors import TailwiseError, explain_exhaustion, first_line
from tailwise.files import read_json
from tailwise.models.backbone import Backbone, BackboneSpec
from tailwise.models.resnet32 import ResNet32

# The network, then the mean and deviation of its inputs: CIFAR-10's for resnet32.
_BUILT_IN: dict[str, tuple[type[nn.Module], list[float], list[float]]] = {
    "pixels": (nn.Flatten, [0.0] * 3, [1.0] * 3),
    "resnet32": (ResNet32, [0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]),
}


def create_backbone(options: Options) -> Backbone:
    name = options.backbone
    try:
        with explain_exhaustion():
            backbone = _create(options)
    except TailwiseError:
        raise
    # Three libraries and their HTTP client stand behind this, each with errors of its own.
    except Exception as error:
        verb = "load" if Path(name).is_dir() else "download"
        raise TailwiseError(
            f"Cannot {verb} backbone '{name}' ({first_line(error)}). Check its name and your "
            "connection, or give --backbone a local folder with config.json and the weights."
        ) from error
    try:
        backbone.feature_count()
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise TailwiseError(
            f"Backbone '{name}' cannot take {options.image_size}-pixel images "
            f"({first_line(error)}). Try another --image-size or --backbone."
        ) from error
    return backbone


def restore_backbone(spec: BackboneSpec, weights: dict[str, Tensor]) -> Backbone:
    if spec.library == "transformers":
        from tailwise.models import from_transformers

        return from_transformers.restore(spec, weights)
    if spec.library == "timm":
        from tailwise.models import from_timm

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

    local = (Path(name) / "config.json").is_file()
    if not local and (Path(name).is_absolute() or name.startswith((".", "~"))):
        raise TailwiseError(
            f"--backbone {name} is not a folder with a config.json. Check the path."
        )
    config = _settings(name, "config.json") if local or "/" in name else None
    if config is None or "architecture" in config:
        from tailwise.models import from_timm

        location = "" if config is None else "local-dir:" if local else "hf-hub:"
        return from_timm.create(options, location, config)
    from tailwise.models import from_transformers

    return from_transformers.create(options, _settings(name, "preprocessor_config.json"))


def _settings(name: str, file: str) -> dict[str, Any]:
    """A JSON file of a local or Hub model; empty if the model has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    path = Path(name) / file
    if not (Path(name) / "config.json").is_file():
        try:
            path = Path(hf_hub_download(name, file))
        except RemoteEntryNotFoundError:
            return {}
    return dict(read_json(path)) if path.exists() else {}
