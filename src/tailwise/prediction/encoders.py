"""The encoder of a saved model. PyTorch is imported only if the model's own graph will not do."""

import ctypes
import platform
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import get_args

from tailwise.collection.features.encoder import Encoder
from tailwise.config import Precision
from tailwise.console import note, warn
from tailwise.errors import TailwiseError
from tailwise.model.cascade import CascadeEncoder
from tailwise.model.closer_look import encoder_around
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.model import Model
from tailwise.model.network import Network


def encoder_of(network: Network, precision: str | None = None, device: str = "auto") -> Encoder:
    """Return the first stage's. With no `precision`, it computes as it did when it was scored."""
    backbone = _backbone_encoder(network, precision, device)
    return encoder_around(backbone, network.poolings, network.only_pooled, network.finder)


def model_encoder(model: Model, precision: str | None = None, device: str = "auto") -> Encoder:
    """Return the encoder of all that the scorer reads, the costly views of a second stage too."""
    first, views = encoder_of(model.network, precision, device), []
    for view in model.network.views:
        own = view.network
        if own.precision == "int8":  # it has only its graph
            assert own.graph
            encoder: Encoder = GraphEncoder(own.graph, own.spec, own.precision)
        else:
            graph = own.graph if first.precision == "float32" else None
            own = replace(own, precision=first.precision, graph=graph)
            encoder = _backbone_encoder(own, None, device)
        views.append((view, encoder.with_tokens_of(())))
    return CascadeEncoder(first, views, model.scorer) if views else first


def _backbone_encoder(network: Network, precision: str | None, device: str) -> Encoder:
    precision = chosen_precision(network, precision)
    on_cpu = _is_cpu(device)
    if precision == "int8" == network.precision and not on_cpu:
        note(
            "This model was fitted on int8 features, so it runs on the CPU. "
            "--precision float32 uses the GPU, and changes a few close calls."
        )
    if network.graph and precision == network.graph_precision and (on_cpu or precision == "int8"):
        return GraphEncoder(network.graph, network.spec, precision)
    if not (find_spec("tailwise.learning") and find_spec("torch")):
        raise TailwiseError(
            "That needs all of tailwise, with PyTorch. Install it, or leave out --precision."
        )

    from tailwise.learning.hardware import pick_device
    from tailwise.learning.torch_encoder import best_encoder, restored_readout

    place = pick_device(device)
    return best_encoder(restored_readout(network), precision, place, network.max_int8_pair_sum)


def chosen_precision(network: Network, asked: str | None) -> str:
    if asked is None or (asked == "auto" and network.precision != "float32"):
        return network.precision
    if asked not in get_args(Precision):
        raise TailwiseError(f"--precision must be auto, float32, bf16 or int8, not {asked!r}.")
    if asked not in ("auto", network.precision):
        warn(
            f"This model was fitted on {network.precision} features. In {asked}, a few "
            "answers will differ from those that its report scored."
        )
    return asked


def _is_cpu(device: str) -> bool:
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return True
    from tailwise.learning.hardware import pick_device

    return pick_device(device).type == "cpu"


def _may_have_gpu() -> bool:
    """Asking PyTorch takes seconds, so it is asked only if it is loaded, or a driver is there."""
    if sys.modules.get("torch"):
        return True
    if not (find_spec("tailwise.learning") and find_spec("torch")):
        return False
    for driver in ("libcuda.so.1", "nvcuda.dll", "libamdhip64.so"):
        with suppress(OSError):
            return bool(ctypes.CDLL(driver))
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")
