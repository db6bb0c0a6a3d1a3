"""An encoder's ONNX graph, cut down to what a model reads, and with the model's poolings."""

import hashlib
import json
from collections.abc import Collection, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper

from tailwise.files import to_json
from tailwise.model.graph import Graph
from tailwise.model.graph_encoder import tokens_output
from tailwise.model.pooling import PooledEncoder, Pooling


def shortened(graph: bytes, blocks: Collection[int], only_pooled: bool) -> bytes:
    """With only these blocks' tokens. With `only_pooled`, no later block is left to run."""
    model = onnx.load_from_string(graph)
    about = {entry.key: entry.value for entry in model.metadata_props}
    grids, widths = json.loads(about.get("grids", "{}")), json.loads(about["widths"])
    if not grids:
        return graph
    about["whole"] = to_json([hashlib.sha256(graph).hexdigest(), sum(widths)], None)
    about["grids"] = to_json({str(block): grids[str(block)] for block in blocks}, None)
    if only_pooled and (joining := _joining_node(model)):
        del joining.input[:-1]
        about["widths"] = to_json(widths[-1:], None)
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = widths[-1]
    keep_outputs(model, ["features", *map(tokens_output, blocks)])
    helper.set_model_props(model, about)
    return bytes(model.SerializeToString())


def add_poolings(model: onnx.ModelProto, encoder: PooledEncoder) -> None:
    """Make the graph of `encoder.source` give what `encoder` does."""
    graph = Graph(int8=False, prefix="pooling_")
    op = graph.op
    for node in model.graph.node:
        node.output[:] = [f"backbone_{n}" if n == "features" else n for n in node.output]
    parts = [pooled(graph, pooling, tokens_output(pooling.block)) for pooling in encoder.poolings]
    ends = -encoder.kept_width, np.iinfo(np.int64).max, 1
    parts.append(op("Slice", "backbone_features", *map(graph.integers, ends)))
    graph.append_to(model)
    model.graph.node.append(helper.make_node("Concat", parts, ["features"], axis=1))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = encoder.width


def pooled(graph: Graph, pooling: Pooling, tokens: str) -> str:
    """Add the nodes of one pooling, and return its features."""
    op, levels = graph.op, graph.op("Cast", tokens, to=TensorProto.FLOAT)
    products = op("MatMul", levels, graph.constant(pooling.queries.T))
    logits = op("Transpose", products, perm=[0, 2, 1])
    attention = op("Softmax", op("Add", logits, graph.constant(pooling.positions)))
    means = op("MatMul", attention, levels)
    return op("Flatten", graph.linear(means, pooling.axes, -pooling.centre))


def keep_outputs(model: onnx.ModelProto, names: Collection[str]) -> None:
    """Remove the other outputs, and the nodes and weights that only they need."""
    graph, needed = model.graph, set(names)
    for number in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[number].output):
            del graph.node[number]
        else:
            needed.update(_inputs(graph.node[number]))
    for values, kept in ((graph.output, names), (graph.initializer, needed)):
        for number in reversed(range(len(values))):
            if values[number].name not in kept:
                del values[number]
    graph.ClearField("value_info")


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for attribute in node.attribute:  # a branch or a loop reads values from outside it
        for inner in attribute.g.node:
            yield from _inputs(inner)


def _joining_node(model: onnx.ModelProto) -> onnx.NodeProto | None:
    """The one that puts the blocks of columns side by side."""
    makers = {name: node for node in model.graph.node for name in node.output}
    node = makers["features"]
    while node.op_type == "Identity":
        node = makers[node.input[0]]
    return node if node.op_type == "Concat" else None
