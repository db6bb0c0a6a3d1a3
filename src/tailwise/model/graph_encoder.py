"""Features from an ONNX graph, on a CPU."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.cores import core_count
from tailwise.data.images import DECODER_VERSION, Pixels
from tailwise.model.network import BackboneSpec
from tailwise.model.runtime import open_session

_T = TypeVar("_T")

# A graph's metadata. `whole` is the digest and the width of the graph that it was cut from.
_ABOUT = ("widths", "grids", "whole")
_MOST_THREADS = 32  # each holds a decoded picture and a network's activations


def tokens_output(block: int) -> str:
    return f"tokens_{block}"


class GraphEncoder(Encoder):
    """Each thread takes images of its own."""

    def __init__(self, graph: bytes, spec: BackboneSpec, precision: str) -> None:
        self.graph, self.precision = graph, precision
        self.image_size, self.resize = spec.image_size, spec.resize
        self._session = open_session(graph, one_image=True)
        metadata = self._session.get_modelmeta().custom_metadata_map
        about = {name: json.loads(text) for name, text in metadata.items() if name in _ABOUT}
        self.widths, self.key = tuple(about["widths"]), ""
        self.grids = {int(block): tuple(shape) for block, shape in about.get("grids", {}).items()}
        if spec.name != "pixels":  # those would only copy the data
            digest, width = about.get("whole") or (hashlib.sha256(graph).hexdigest(), self.width)
            self.key = self._key(digest)
            if width != self.width:
                self.whole, self.key = (self.key, width), f"{self.key}-{self.width}"

    def run(
        self, load: Callable[[_T], Pixels | None], items: Sequence[_T]
    ) -> Iterator[Encoded | None]:
        def one(item: _T) -> Encoded | None:
            return None if (pixels := load(item)) is None else self.encoded(pixels)

        with ThreadPoolExecutor(min(core_count(), _MOST_THREADS)) as pool:
            yield from pool.map(one, items)

    def encoded(self, pixels: Pixels) -> Encoded:
        image = np.ascontiguousarray(pixels.transpose(1, 2, 0))[None]
        names = ["features", *map(tokens_output, self.grids)]
        features, *tokens = (batch[0] for batch in self._session.run(names, {"images": image}))
        return Encoded(features, dict(zip(self.grids, tokens, strict=True)))

    def _key(self, graph_digest: str) -> str:
        digest = hashlib.sha256(repr((graph_digest, self.resize, DECODER_VERSION)).encode())
        if self.precision == "int8":
            # CPUs round differently, and int8 magnifies that. One image tells them apart.
            size = self.image_size
            probe = (np.arange(3 * size * size) * 37 % 251).astype(np.uint8).reshape(3, size, size)
            digest.update(self.encoded(probe).features[-self.widths[-1] :].tobytes())
        return digest.hexdigest()[:24]
