"""Writing an ONNX graph node by node, with linear layers in float32 or in 8-bit integers."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[np.floating[Any]]

_OPSET, _IR_VERSION = 20, 10
# A normalised token that has been rotated at random is close to a standard normal sample.
_DEVIATIONS_KEPT = 4.0
# GELU never falls below -0.17, so nearly all of a byte's levels can go to the positive side.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16
# An x86 CPU without VNNI adds neighbouring products in 16 bits. Within this bound on a pair of
# weights that hardly ever saturates, while a bound that rules it out (128) would coarsen them all.
_MOST_IN_A_PAIR = 160


class Graph:
    """Values are known by their names. The input `images` is bytes, batch x size x size x 3."""

    def __init__(self, int8: bool) -> None:
        self.int8 = int8  # for the layers that are added from now on
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, kind: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value).astype(kind), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """In float32, whatever the graph's precision. `weight` is inputs x outputs."""
        return self.op("Add", self.op("MatMul", x, self.constant(weight)), self.constant(bias))

    def linears_of_normalised(self, x: str, layers: list[tuple[Array, Array]]) -> list[str]:
        """Layers that share an input of unit variance, whose one fixed scale needs no sample."""
        if not self.int8:
            return [self.linear(x, *layer) for layer in layers]
        step = _DEVIATIONS_KEPT / 127
        levels = self.op("QuantizeLinear", x, self.constant(step), self.constant(128, np.uint8))
        return [
            self.op("Add", self._product(levels, 128, step, weight), self.constant(bias))
            for weight, bias in layers
        ]

    def linear_by_token(self, x: str, weight: Array, bias: Array, after_gelu: bool) -> str:
        """A layer whose input gets a scale for each token, so that one outlier spoils no other."""
        if not self.int8:
            return self.linear(x, weight, bias)
        zero = _GELU_ZERO if after_gelu else 128
        step = 1 / (255 - zero)
        least = _GELU_FLOOR / (zero * step) if after_gelu else 1e-6
        peak = self.op("ReduceMax", x if after_gelu else self.op("Abs", x), self.integers(-1))
        peak = self.op("Max", peak, self.constant(least))
        scaled = self.op("Mul", x, self.op("Reciprocal", peak))
        levels = self.op(
            "QuantizeLinear", scaled, self.constant(step), self.constant(zero, np.uint8)
        )
        product = self.op("Mul", self._product(levels, zero, step, weight), peak)
        return self.op("Add", product, self.constant(bias))

    def model(self, output: str, image_size: int, width: int) -> onnx.ModelProto:
        shape: list[str | int] = ["batch", image_size, image_size, 3]
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], ["features"])],
            "backbone",
            [helper.make_tensor_value_info("images", TensorProto.UINT8, shape)],
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", width])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _product(self, levels: str, zero: int, step: float, weight: Array) -> str:
        pair_sums = weight.reshape(-1, 2, weight.shape[1]).sum(1)
        steps = np.maximum(np.abs(weight).max(0) / 127, np.abs(pair_sums).max(0) / _MOST_IN_A_PAIR)
        steps = steps.clip(1e-20)
        rounded = self.constant(np.round(weight / steps), np.int8)
        sums = self.op("MatMulInteger", levels, rounded, self.constant(zero, np.uint8))
        floats = self.op("Cast", sums, to=TensorProto.FLOAT)
        return self.op("Mul", floats, self.constant(step * steps))
