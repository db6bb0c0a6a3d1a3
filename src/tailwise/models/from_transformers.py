"""Backbones in the format of the transformers library."""

import inspect
import json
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
from tailwise.models.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneSpec


class TransformersBackbone(Backbone):
    """Features are the model's pooled output, else its class token, else its mean over space."""

    def __init__(self, spec: BackboneSpec, network: Any) -> None:
        super().__init__(spec, network)
        accepted = inspect.signature(network.forward).parameters
        self._keywords = {name: True for name in ("interpolate_pos_encoding",) if name in accepted}

    def portable_weights(self) -> dict[str, Tensor]:
        # The library renames its modules over time, but keeps reading the checkpoints it wrote.
        network: Any = self.network
        with tempfile.TemporaryDirectory() as folder, _quiet():
            network.save_pretrained(folder)
            shards = [load(shard.read_bytes()) for shard in Path(folder).glob("*.safetensors")]
        return {name: tensor for shard in shards for name, tensor in shard.items()}

    def _run(self, images: Tensor) -> Tensor:
        output = self.network(pixel_values=images, **self._keywords)
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled
        hidden: Tensor = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def create(options: Options, preprocessor: dict[str, Any]) -> Backbone:
    with _quiet():
        config = transformers.AutoConfig.from_pretrained(options.backbone, trust_remote_code=False)
        config = getattr(config, "vision_config", config)
        config.dtype = torch.float32
        if "pixel_values" not in inspect.signature(_model_class(config).forward).parameters:
            raise TailwiseError(
                f"--backbone {options.backbone} is not an image model. Try facebook/dinov2-small."
            )
        network = (
            _load(config, options.backbone) if options.pretrained else _model_class(config)(config)
        )
    normalises = preprocessor.get("do_normalize", True)
    spec = BackboneSpec(
        options.backbone,
        "transformers",
        {k: v for k, v in json.loads(config.to_json_string(False)).items() if k[0] != "_"},
        options.image_size,
        options.resize,
        preprocessor.get("image_mean", IMAGENET_MEAN) if normalises else [0.0] * 3,
        preprocessor.get("image_std", IMAGENET_STD) if normalises else [1.0] * 3,
    )
    return TransformersBackbone(spec, network)


def restore(spec: BackboneSpec, weights: dict[str, Tensor]) -> Backbone:
    with _quiet():
        config = transformers.CONFIG_MAPPING[spec.architecture["model_type"]]
        network = _load(config.from_dict(dict(spec.architecture)), None, state_dict=weights)
    return TransformersBackbone(spec, network)


def _model_class(config: Any) -> Any:
    return transformers.MODEL_MAPPING[type(config)]


def _load(config: Any, name: str | None, **source: Any) -> Any:
    network, report = _model_class(config).from_pretrained(
        name, config=config, dtype=torch.float32, output_loading_info=True, **source
    )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    # A classifier's checkpoint often has no pooler, and a random one would scramble the features.
    if any(key.startswith("pooler.") for key in missing):
        network.pooler = None
    if missing := [key for key in missing if not key.startswith("pooler.")]:
        raise ValueError(f"it has no weights for {missing[0]}")
    return network


@contextmanager
def _quiet() -> Iterator[None]:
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
