"""Backbones in the format of the transformers library."""

import inspect
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load
from torch import Tensor

from tailwise.config import Options
from tailwise.errors import TailwiseError
from tailwise.learning.backbones import published
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.normalisation import normalisation_of
from tailwise.model.network import BackboneSpec

# The entry of a spec's architecture that says what is done around the network. A model that was
# fitted without one is rebuilt without it.
_HANDLING = "tailwise"
_CLASS_TOKENS = ("cls_token", "class_embedding", "class_token")


class TransformersBackbone(Backbone):
    """Features are the model's pooled output, else its class token, else its mean over space."""

    def __init__(self, spec: BackboneSpec, network: Any) -> None:
        super().__init__(spec, network)
        accepted = inspect.signature(network.forward).parameters
        self._keywords = {name: True for name in ("interpolate_pos_encoding",) if name in accepted}
        self._handling = spec.architecture.get(_HANDLING, {})

    def portable_weights(self) -> dict[str, Tensor]:
        # The library renames its modules over time, but keeps reading the checkpoints it wrote.
        network: Any = self.network
        with tempfile.TemporaryDirectory() as folder, quiet():
            network.save_pretrained(folder)
            shards = [load(shard.read_bytes()) for shard in Path(folder).glob("*.safetensors")]
        return {name: tensor for shard in shards for name, tensor in shard.items()}

    def _run(self, images: Tensor) -> Tensor:
        keywords: dict[str, Any] = dict(self._keywords)
        if self._handling.get("bgr"):
            images = images.flip(1)
        if patch := self._handling.get("unshuffled_patch"):
            # ViT-MAE sorts its patches by this noise, which is otherwise random.
            order = torch.arange((self.spec.image_size // patch) ** 2, device=images.device)
            keywords["noise"] = order.float().expand(images.shape[0], -1)
        output = self.network(pixel_values=images, **keywords)
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled
        hidden: Tensor = output.last_hidden_state
        if hidden.ndim == 3:
            return hidden.mean(1) if self._handling.get("mean_of_tokens") else hidden[:, 0]
        return hidden.mean((2, 3))


def create(options: Options, settings: dict[str, Any]) -> Backbone:
    """`settings` are the contents of the model's config.json."""
    name = options.backbone
    if (family := settings["model_type"]) not in transformers.CONFIG_MAPPING:
        own_code = "it needs code of its own, which tailwise never runs"
        unknown = f"this version of transformers does not know the family '{family}'"
        raise published.unsupported(name, own_code if "auto_map" in settings else unknown)
    with quiet():
        whole = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        config = getattr(whole, "vision_config", None) or whole
        config.dtype = torch.float32
        _check_family(name, config)
        handling: dict[str, Any] = {}
        if config.model_type == "vit_mae":
            config.mask_ratio, handling["unshuffled_patch"] = 0.0, config.patch_size
        network = _load(config, name) if options.pretrained else _build(config)
        colours = normalisation_of(options, whole)
    if colours.bgr:
        handling["bgr"] = True
    if not any(token in key for key, _ in network.named_parameters() for token in _CLASS_TOKENS):
        handling["mean_of_tokens"] = True
    architecture = {
        k: v for k, v in json.loads(config.to_json_string(False)).items() if k[0] != "_"
    }
    spec = BackboneSpec(
        name,
        "transformers",
        architecture | ({_HANDLING: handling} if handling else {}),
        options.image_size,
        options.resize,
        colours.mean,
        colours.std,
    )
    return TransformersBackbone(spec, network)


def restore(spec: BackboneSpec, weights: dict[str, Tensor]) -> Backbone:
    settings = {key: value for key, value in spec.architecture.items() if key != _HANDLING}
    with quiet():
        config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
        network = _load(config, None, state_dict=weights)
    return TransformersBackbone(spec, network)


def _check_family(name: str, config: Any) -> None:
    if type(config) not in transformers.MODEL_MAPPING:
        reason = f"transformers cannot build its '{config.model_type}' network by itself"
        raise published.unsupported(name, reason)
    inputs = inspect.signature(_model_class(config).forward).parameters
    if "pixel_values" not in inputs:
        raise TailwiseError(f"--backbone {name} is not an image model. Try facebook/dinov2-small.")
    if hasattr(config, "num_queries"):
        raise published.unsupported(name, "it describes objects in an image, not the whole image")
    if hasattr(config, "num_frames"):
        raise published.unsupported(name, "it takes video")
    for other in inputs.values():
        needed = other.default is other.empty and other.kind is other.POSITIONAL_OR_KEYWORD
        if needed and other.name not in ("self", "pixel_values"):
            raise published.unsupported(name, f"it needs {other.name} besides an image")


def _model_class(config: Any) -> Any:
    found = transformers.MODEL_MAPPING[type(config)]
    return found[0] if isinstance(found, tuple) else found


def _build(config: Any) -> Any:
    config._attn_implementation = None  # a config.json could name code on the Hub here
    return _model_class(config)(config)


def _load(config: Any, name: str | None, **source: Any) -> Any:
    # Or, for a model without safetensors, the library asks a web service to convert it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    config._attn_implementation = None
    network, report = _model_class(config).from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        use_kernels=False,  # or, on a GPU, the library fetches code from the Hub and runs it
        **source,
    )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    # A classifier's checkpoint often has no pooler, and a random one would scramble the features.
    if any(key.startswith("pooler.") for key in missing):
        network.pooler = None
    if missing := [key for key in missing if not key.startswith("pooler.")]:
        raise ValueError(f"it has no weights for {missing[0]}")
    return network


@contextmanager
def quiet() -> Iterator[None]:
    """The library reports every unused classifier weight, which is expected here."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
