"""A published backbone, ready to run and to be saved. A later run need not prepare it again."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load, save

import tailwise
from tailwise.collection.features.encoder import Encoder
from tailwise.config import Options
from tailwise.data.images import DECODER_VERSION
from tailwise.learning.backbones import published
from tailwise.learning.graphs.cache import BACKBONES
from tailwise.learning.torch_encoder import best_encoder, new_backbone, usual_readout, whole_network
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.network import BackboneSpec, Network, Tap

# A smaller one is ready in a moment, and copying a larger one would take too much memory.
_WEIGHTS_WORTH_KEEPING = range(10**6, 10**8)
_ABOUT, _GRAPH = ".about", ".graph"
_PREPARED_BY = ("learning/backbones/*.py", "learning/graphs/*.py", "model/graph.py")


class FrozenBackbone(NamedTuple):
    encoder: Encoder
    network: Callable[[], Network]  # with every block


def frozen_backbone(options: Options, device: torch.device) -> FrozenBackbone:
    """One that is kept needs neither its library nor its checks, which take seconds."""
    may_keep = device.type == "cpu" and options.pretrained
    if may_keep and (folder := published_folder(options.backbone)):
        if kept := BACKBONES.get(_facts(options, folder)):
            return _unpacked(kept)
    else:
        folder = None
    readout = usual_readout(new_backbone(options))
    encoder = best_encoder(readout, options.precision, device)
    size = sum(weight.numel() for weight in readout.parameters())
    if not (folder and isinstance(encoder, GraphEncoder) and size in _WEIGHTS_WORTH_KEEPING):
        return FrozenBackbone(encoder, partial(whole_network, readout, encoder))
    packed = _packed(whole_network(readout, encoder))
    BACKBONES.put(_facts(options, folder), packed)
    return _unpacked(packed, encoder)


def published_folder(name: str) -> Path | None:
    """Return the folder of a backbone's files. On the Hub, each revision has its own."""
    if "/" not in name and not published.is_local(name):
        return None
    try:
        known = None if published.is_local(name) else published.cached(name, published.CONFIG)
        config = known or published.find(name, (published.CONFIG, published.OPEN_CLIP_CONFIG))
    except Exception:  # loading it will fail too, and say why
        return None
    return config.parent if config else None


def _facts(options: Options, folder: Path) -> object:
    files = ((file, file.stat()) for file in sorted(folder.iterdir()) if file.is_file())
    stamps = [
        (str(file.absolute()), at.st_size, at.st_mtime_ns, at.st_ctime_ns) for file, at in files
    ]
    return options.backbone, options.image_size, options.resize, options.precision, stamps, _code()


@cache
def _code() -> object:
    home = Path(tailwise.__file__).parent
    sources = (file.read_bytes() for files in _PREPARED_BY for file in sorted(home.glob(files)))
    libraries = [version(name) for name in ("transformers", "timm")]
    return (
        hashlib.sha256(b"".join(sources)).digest(),
        tailwise.__version__,
        DECODER_VERSION,
        libraries,
    )


def _packed(network: Network) -> bytes:
    about = json.dumps([asdict(network.spec), network.taps, network.precision]).encode()
    texts = {_ABOUT: about, _GRAPH: network.graph or b""}
    arrays = {name: np.asarray(weight, order="C") for name, weight in network.weights().items()}
    return save(arrays | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()})


def _unpacked(packed: bytes, encoder: Encoder | None = None) -> FrozenBackbone:
    weights = load(packed)
    about, graph = (weights.pop(name).tobytes() for name in (_ABOUT, _GRAPH))
    described, taps, precision = json.loads(about)
    spec = BackboneSpec(**described)
    network = Network(spec, tuple(Tap(*tap) for tap in taps), precision, graph, lambda: weights)
    return FrozenBackbone(encoder or GraphEncoder(graph, spec, precision), lambda: network)
