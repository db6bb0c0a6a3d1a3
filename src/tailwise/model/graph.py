"""Writing an ONNX graph node by node, with linear layers in float32 or in 8-bit integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from tailwise.model.network import MAX_INT8_PAIR_SUM

Array = NDArray[np.floating[Any]]

_OPSET, _IR_VERSION = 20, 10
# A normalised token that has been rotated at random is close to a standard normal sample.
_DEVIATIONS_KEPT = 4.0
# GELU never falls below -0.17, so nearly all of a byte's levels can go to the positive side.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16
_OWN_OPERATORS = "com.microsoft"


class Graph:
    """Values are known by their names. The input `images` is bytes, 1 x size x size x 3.

    A layer takes and gives a matrix, with a row for each token.
    """

    def __init__(
        self, int8: bool, max_int8_pair_sum: int = MAX_INT8_PAIR_SUM, prefix: str = ""
    ) -> None:
        self._max_int8_pair_sum, self._prefix = max_int8_pair_sum, prefix
        self.int8 = int8  # for the layers that are added from now on
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._more_outputs: list[onnx.ValueInfoProto] = []

    def constant(self, value: ArrayLike, kind: DTypeLike = np.float32) -> str:
        name = f"{self._prefix}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value).astype(kind), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its first output."""
        name = f"{self._prefix}{kind}_{len(self._nodes)}"
        names = [name, *(f"{name}_{number}" for number in range(1, outputs))]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return name

    def adopt_weights(self, model: onnx.ModelProto) -> None:
        """Take in another graph's constants, once for all its calls."""
        model.graph.name = f"{self._prefix}graph_{len(self._constants)}"
        for tensor in model.graph.initializer:
            self._constants.append(TensorProto())
            self._constants[-1].CopyFrom(tensor)
            self._constants[-1].name = f"{model.graph.name}/{tensor.name}"

    def call(self, model: onnx.ModelProto, images: str) -> dict[str, str]:
        """Add a copy of another graph's nodes, and return its outputs' new names."""
        names = {t.name: f"{model.graph.name}/{t.name}" for t in model.graph.initializer}
        names |= {"images": images, "": ""}
        own = f"{self._prefix}call_{len(self._nodes)}/"
        for node in model.graph.node:
            self._nodes.append(copy := onnx.NodeProto())
            copy.CopyFrom(node)
            copy.ClearField("name")
            for values in (copy.input, copy.output):
                values[:] = [names.get(name, own + name) for name in values]
        return {output.name: own + output.name for output in model.graph.output}

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """In float32, whatever the graph's precision. `weight` is inputs x outputs."""
        return self.op("Add", self.op("MatMul", x, self.constant(weight)), self.constant(bias))

    def linears_of_normalised(self, x: str, layers: list[tuple[Array, Array]]) -> list[str]:
        """Layers that share an input of unit variance, whose one fixed scale needs no sample."""
        if not self.int8:
            return [self.linear(x, *layer) for layer in layers]
        step, zero, outputs = _DEVIATIONS_KEPT / 127, self._byte(128), []
        levels = self.op("QuantizeLinear", x, self.constant(step), zero)
        for weight, bias in layers:
            rounded, steps = self._rounded(weight)
            product = self._product(levels, rounded, zero, "", self.constant(step * steps))
            outputs.append(self.op("Add", product, self.constant(bias)))
        return outputs

    def linear_of_any_range(self, x: str, weight: Array, bias: Array) -> str:
        """A layer whose input gets one scale, from its own least and largest value."""
        if not self.int8:
            return self.linear(x, weight, bias)
        (levels, step, zero), (rounded, steps) = self._levels(x), self._rounded(weight)
        scale = self.op("Mul", step, self.constant(steps))
        product = self._product(levels, rounded, zero, "", scale)
        return self.op("Add", product, self.constant(bias))

    def linear_of_gelu(self, x: str, weight: Array, bias: Array) -> str:
        """A layer whose input gets a scale for each token, so that one outlier spoils no other."""
        if not self.int8:
            return self.linear(x, weight, bias)
        peak = self.op("ReduceMax", x, self.integers(1))
        step = self.op("Mul", peak, self.constant(1 / (255 - _GELU_ZERO)))
        step = self.op("Max", step, self.constant(_GELU_FLOOR / _GELU_ZERO))
        listed, zero = self.op("Reshape", step, self.integers(-1)), self._byte(_GELU_ZERO)
        zeros = self.op("Expand", zero, self.op("Shape", listed))
        levels = self.op("QuantizeLinear", x, listed, zeros, axis=0)
        rounded, steps = self._rounded(weight)
        product = self._product(levels, rounded, zero, "", self.constant(steps))
        return self.op("Add", self.op("Mul", product, step), self.constant(bias))

    def product(self, left: str, right: str, arrange: Callable[[str, str], tuple[str, str]]) -> str:
        """Of two values, once `arrange` has moved their axes. Bytes are the quicker to move."""
        if not self.int8:
            return self.op("MatMul", *arrange(left, right))
        levels, steps, zeros = zip(self._levels(left), self._levels(right), strict=True)
        return self._product(*arrange(*levels), zeros[0], zeros[1], self.op("Mul", *steps))

    def give_bytes(self, value: str, name: str) -> None:
        """Make a value an output, beside the features."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._more_outputs.append(helper.make_tensor_value_info(name, TensorProto.UINT8, None))

    def model(self, output: str, image_size: int | None, width: int) -> onnx.ModelProto:
        """With no `image_size`, it takes a picture of any size."""
        shape: list[int | str] = [1, image_size or "height", image_size or "width", 3]
        features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, width])
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], ["features"])],
            "backbone",
            [helper.make_tensor_value_info("images", TensorProto.UINT8, shape)],
            [features, *self._more_outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def append_to(self, model: onnx.ModelProto) -> None:
        """Put these nodes after the model's, whose names must not start with their prefix."""
        model.graph.node.extend(self._nodes)
        model.graph.initializer.extend(self._constants)

    def _byte(self, value: int) -> str:
        return self.constant(value, np.uint8)

    def _levels(self, x: str) -> tuple[str, str, str]:
        """Bytes that span the range of `x`, the step between two of them, and the byte of zero."""
        levels = self.op("DynamicQuantizeLinear", x)
        self._nodes[-1].output.extend(others := (f"{levels}_step", f"{levels}_zero"))
        return levels, *others

    def _rounded(self, weight: Array) -> tuple[str, Array]:
        """The weights as signed bytes, and the step of each output."""
        pair_sums = np.abs(weight.reshape(-1, 2, weight.shape[1]).sum(1))
        steps = np.maximum(np.abs(weight).max(0) / 127, pair_sums.max(0) / self._max_int8_pair_sum)
        steps = steps.clip(1e-20)
        return self.constant(np.round(weight / steps), np.int8), steps

    def _product(self, left: str, right: str, left_zero: str, right_zero: str, scale: str) -> str:
        """A zero that is named "" is 0. `fuse_integer_layers` looks for these nodes in a row."""
        sums = self.op("MatMulInteger", left, right, left_zero, right_zero)
        return self.op("Mul", self.op("Cast", sums, to=TensorProto.FLOAT), scale)


def for_any_batch(model: onnx.ModelProto) -> None:
    """Make a graph of one image take many, in turn, so that none affects another's features."""
    graph = model.graph
    (images,), (features,) = graph.input, graph.output
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"own_{n}" if n in (images.name, features.name) else n for n in names]
    first = helper.make_node("Unsqueeze", ["image", "first_axis"], [f"own_{images.name}"])
    last = helper.make_node("Squeeze", [f"own_{features.name}", "first_axis"], ["row"])
    body = helper.make_graph(
        [first, *graph.node, last],
        "one_image",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, None)],
        [helper.make_tensor_value_info("row", TensorProto.FLOAT, None)],
    )
    scan = helper.make_node("Scan", [images.name], [features.name], body=body, num_scan_inputs=1)
    graph.ClearField("node")
    graph.node.append(scan)
    graph.initializer.append(numpy_helper.from_array(np.array([0], np.int64), "first_axis"))
    for value in (images, features):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"


def fuse_integer_layers(model: onnx.ModelProto) -> None:
    """Turn each integer product, its scale and its bias into one operator, with the same result."""
    pending, nodes = list(reversed(model.graph.node)), []
    while pending:
        if (node := pending.pop()).op_type == "MatMulInteger":
            left, right, *zeros = node.input
            _cast, last = pending.pop(), pending.pop()
            inputs = [left, right, "one", last.input[1], *zeros]
            if pending[-1].op_type == "Add":
                last = pending.pop()
                inputs.append(last.input[1])
            node = helper.make_node(
                "MatMulIntegerToFloat", inputs, last.output, domain=_OWN_OPERATORS
            )
        nodes.append(node)
    fused = onnx.GraphProto(node=nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(fused.node)
    model.graph.initializer.append(numpy_helper.from_array(np.array(1, np.float32), "one"))
    model.opset_import.append(helper.make_opsetid(_OWN_OPERATORS, 1))


def in_standard_operators(model: onnx.ModelProto) -> None:
    """Undo `fuse_integer_layers`, for runtimes other than ONNX Runtime."""
    nodes = []
    for node in model.graph.node:
        if node.op_type != "MatMulIntegerToFloat":
            nodes.append(node)
            continue
        left, right, _, scale, left_zero, right_zero, *bias = node.input
        sums, floats, scaled = (f"{node.output[0]}_{step}" for step in ("sums", "floats", "scaled"))
        nodes += [
            helper.make_node("MatMulInteger", [left, right, left_zero, right_zero], [sums]),
            helper.make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
            helper.make_node("Mul", [floats, scale], [scaled] if bias else node.output),
            *(helper.make_node("Add", [scaled, one], node.output) for one in bias),
        ]
    standard = onnx.GraphProto(node=nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(standard.node)
    for own in [opset for opset in model.opset_import if opset.domain == _OWN_OPERATORS]:
        model.opset_import.remove(own)
    for unused in [tensor for tensor in model.graph.initializer if tensor.name == "one"]:
        model.graph.initializer.remove(unused)
