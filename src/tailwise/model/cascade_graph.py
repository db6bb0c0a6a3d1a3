"""An encoder of several views as one ONNX graph, which takes one picture of any size."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.views import MultiViewEncoder
from tailwise.model.cascade import CascadeEncoder
from tailwise.model.closer_look import CloserEncoder
from tailwise.model.graph import Graph
from tailwise.model.pooling import PooledEncoder
from tailwise.model.pooling_graph import add_poolings
from tailwise.model.resize_graph import PictureNodes
from tailwise.model.subject_graph import CloserGraph

_BOX_COLUMNS = 4


def views_graph(encoder: MultiViewEncoder, backbones: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    """`backbones` are the graphs of the first look and of each view, all of which always run.

    The subject's box, if there is one, follows the encoder's columns.
    """
    graph = Graph(int8=False, prefix="views_")
    op, picture = graph.op, PictureNodes(graph, graph.op("Identity", "images"))
    first: Encoder = encoder.first if isinstance(encoder, CascadeEncoder) else encoder
    if isinstance(first, PooledEncoder):
        add_poolings(backbones[0], first)
    for backbone in backbones:
        graph.adopt_weights(backbone)

    def columns(features: str, start: int, end: int = np.iinfo(np.int64).max) -> str:
        return op("Slice", features, *map(graph.integers, (start, end, 1)))

    closer = None
    if isinstance(first, CloserEncoder):
        closer = CloserGraph(graph, picture, backbones[0], first)
        parts = [closer.features]
    else:
        parts = [
            graph.call(backbones[0], picture.fitted(first.image_size, first.resize))["features"]
        ]
    if isinstance(encoder, CascadeEncoder):
        parts = [columns(parts[0], 0, encoder.widths[0]), columns(parts[0], -encoder.widths[-1])]
        for (view, own), backbone in zip(encoder.views, backbones[1:], strict=True):
            pixels = picture.fitted(own.image_size, own.resize)
            if closer and view.on_subject:
                near = picture.resized(*closer.crop, picture.number([own.image_size] * 2))
                pixels = op("Where", closer.is_small, near, pixels)
            parts.insert(-1, columns(graph.call(backbone, pixels)["features"], 0, view.width))
    features = op("Concat", *parts, *([closer.box] if closer else []), axis=1)
    return graph.model(features, None, encoder.width + (_BOX_COLUMNS if closer else 0))


def add_box_output(model: onnx.ModelProto, width: int) -> None:
    """Give the columns that follow the first `width` of `features` as the output `subject_box`."""
    graph, name = Graph(int8=False, prefix="box_"), "subject_box"
    box = graph.op("Slice", "features", *map(graph.integers, (width, width + _BOX_COLUMNS, 1)))
    graph.append_to(model)
    model.graph.node.append(helper.make_node("Identity", [box], [name]))
    shape: list[str | int] = ["batch", _BOX_COLUMNS]
    model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
