"""Between a backbone in PyTorch, the encoder that runs it, and its place in a model.

ONNX is slow to import, so only the steps that build a graph do it.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch

from tailwise import __version__
from tailwise.augment.transfer import sent
from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.config import Options
from tailwise.console import note
from tailwise.data.images import Pixels, read_ahead
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.catalog import create_backbone, restore_backbone
from tailwise.learning.backbones.readout import Readout, default_taps
from tailwise.learning.graphs.cache import SHORTENED_GRAPHS
from tailwise.learning.hardware import (
    backbone_threads,
    exact_convolutions,
    inference_batch_size,
    seeded,
)
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.network import MAX_INT8_PAIR_SUM, Network
from tailwise.model.pooling import Pooling
from tailwise.model.subject import Finder

_T = TypeVar("_T")

# Below this, a network is so quick that int8 would gain nothing.
_WEIGHTS_WORTH_ROUNDING = 1_000_000


class TorchEncoder(Encoder):
    """For GPUs, for bf16, and for networks that are still training or do not convert."""

    def __init__(self, readout: Readout, bf16: bool, device: torch.device, stored: bool) -> None:
        spec = readout.backbone.spec
        self._readout, self._device = readout.to(device), device
        self.image_size, self.resize = spec.image_size, spec.resize
        self.precision, self.widths, self.key = "bf16" if bf16 else "float32", readout.widths(), ""
        self.grids = readout.grids()
        if stored:
            facts = readout.backbone.cache_key(), [tuple(tap) for tap in readout.taps], bf16
            self.key = hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    @property
    def is_on_gpu(self) -> bool:
        return self._device.type != "cpu"

    def run(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Encoded | None]:
        size = inference_batch_size(self.image_size, self._device)
        loaded = read_ahead(load, items, 2 * size)
        batches = iter(lambda: list(islice(loaded, size)), [])
        # Each batch is queued before the last one is handed out, so a GPU works meanwhile.
        waiting: Callable[[], list[Encoded | None]] = list
        for batch in batches:
            ready = waiting()
            waiting = self._queued(batch)
            yield from ready
        yield from waiting()

    def _queued(self, batch: list[Pixels | None]) -> Callable[[], list[Encoded | None]]:
        """Start on a batch, and return the function that waits for its rows."""
        if not (pixels := [one for one in batch if one is not None]):
            return lambda: [None] * len(batch)
        autocast = torch.autocast(self._device.type, torch.bfloat16, self.precision == "bf16")
        with torch.no_grad(), autocast, exact_convolutions(), backbone_threads():
            stacked = sent(torch.from_numpy(np.stack(pixels)), self._device)
            features, tokens = self._readout.eval().with_tokens(stacked)

        def finished() -> list[Encoded | None]:
            wanted = {block: tokens[block].cpu().numpy() for block in self.grids}
            rows = (
                Encoded(row, {block: levels[number] for block, levels in wanted.items()})
                for number, row in enumerate(features.cpu().numpy())
            )
            return [None if one is None else next(rows) for one in batch]

        return finished


def new_backbone(options: Options) -> Backbone:
    with seeded(options.seed):
        return create_backbone(options)


def usual_readout(backbone: Backbone) -> Readout:
    return Readout(backbone, default_taps(backbone))


def restored_readout(network: Network) -> Readout:
    weights = {name: torch.from_numpy(array) for name, array in network.weights().items()}
    backbone = restore_backbone(network.spec, weights).eval()
    return usual_readout(backbone) if network.taps is None else Readout(backbone, network.taps)


def suits_int8(readout: Readout, device: torch.device) -> bool:
    from tailwise.learning.graphs.transformer import is_known

    large = sum(weight.numel() for weight in readout.parameters()) > _WEIGHTS_WORTH_ROUNDING
    return large and device.type == "cpu" and is_known(readout.backbone.spec)


def best_encoder(
    readout: Readout,
    precision: str,
    device: torch.device,
    max_int8_pair_sum: int = MAX_INT8_PAIR_SUM,
) -> Encoder:
    """On a CPU that is a graph, if the backbone converts. `precision` is as the option.

    `auto` is never bf16: a model predicts as it was fitted, and many computers are slow at bf16.
    """
    from tailwise.learning.graphs.prepared import NoGraph, graph_encoder

    spec, on_cpu = readout.backbone.spec, device.type == "cpu"
    if precision == "int8" or (precision == "auto" and suits_int8(readout, device)):
        try:
            return graph_encoder(readout.cpu(), "int8", max_int8_pair_sum)
        except NoGraph as error:
            if precision == "int8":
                raise
            note(f"Not using int8, which is faster: {error.__cause__}")
    bf16 = precision == "bf16"
    if spec.name == "pixels" or (on_cpu and not bf16):
        with suppress(NoGraph):
            return graph_encoder(readout.cpu(), "float32")
    return TorchEncoder(readout, bf16, device, stored=True)


def whole_network(readout: Readout, encoder: Encoder | None) -> Network:
    """Return a backbone as a model keeps it. `encoder` gave the features that it was fitted on."""
    from tailwise.learning.graphs.prepared import NoGraph, graph_encoder

    if not readout.backbone.mean.is_cpu:  # a copy, since the encoder may still be at work there
        readout = deepcopy(readout).cpu()
    backbone, precision = readout.backbone, encoder.precision if encoder else "float32"
    if not isinstance(encoder, GraphEncoder):
        try:
            encoder = graph_encoder(readout, "float32")
        except NoGraph as error:
            note(f"This model will need PyTorch to predict. {error}")
    return Network(
        backbone.spec,
        readout.taps,
        precision,
        encoder.graph if isinstance(encoder, GraphEncoder) else None,
        lambda: {name: w.detach().numpy() for name, w in backbone.portable_weights().items()},
    )


def network_for(
    whole: Network,
    poolings: tuple[Pooling, ...] = (),
    only_pooled: bool = False,
    finder: Finder | None = None,
) -> Network:
    """Add a model's members to its network, and cut the graph down to what they read."""
    blocks = sorted({p.block for p in (*poolings, *([finder.pooling] if finder else ()))})
    only_pooled = only_pooled and not finder  # the second look needs every block
    graph = _shortened(whole.graph, blocks, only_pooled) if whole.graph else None
    return replace(whole, graph=graph, poolings=poolings, only_pooled=only_pooled, finder=finder)


def _shortened(graph: bytes, blocks: list[int], only_pooled: bool) -> bytes:
    facts = hashlib.sha256(graph).digest(), blocks, only_pooled, __version__
    if not (short := SHORTENED_GRAPHS.get(facts)):
        from tailwise.model.pooling_graph import shortened

        SHORTENED_GRAPHS.put(facts, short := shortened(graph, blocks, only_pooled))
    return short
