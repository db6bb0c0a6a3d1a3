"""Pillow's bicubic resizing as nodes of an ONNX graph, to the last bit.

ONNX's own Resize differs by a level here and there, which int8 arithmetic would magnify.
Only a tall, narrow picture may still differ, since some versions of Pillow resize it down first.
"""

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from tailwise.data.images import BACKGROUND, CENTER_CROP
from tailwise.model.graph import Graph

_ONE = 2**22  # Pillow's weights are whole multiples of its inverse


class PictureNodes:
    """A picture of any size in a graph. Points and sizes are pairs of doubles: across, down."""

    def __init__(self, graph: Graph, pixels: str) -> None:
        """`pixels` is bytes, 1 x height x width x 3."""
        self._graph, self._pixels = graph, pixels
        sides = graph.op("Gather", graph.op("Shape", pixels), graph.integers(2, 1))
        self.size = self.doubles(sides)

    def number(self, value: ArrayLike) -> str:
        return self._graph.constant(value, np.float64)

    def doubles(self, value: str) -> str:
        return self._graph.op("Cast", value, to=TensorProto.DOUBLE)

    def span(self, resize: str) -> str:
        """Return how many of its pixels the side of the fitted square covers."""
        op = self._graph.op
        if resize == "center-crop":
            return op("Mul", op("ReduceMin", self.size), self.number(CENTER_CROP))
        return op("ReduceMax", self.size)

    def fitted(self, side: int, resize: str) -> str:
        """Return what `data.images.fitted` does, as 1 x side x side x 3."""
        graph, op, number, span = self._graph, self._graph.op, self.number, self.span(resize)
        if resize == "center-crop":
            low, high = (op("Div", op(x, self.size, span), number(2)) for x in ("Sub", "Add"))
            return self.resized(low, high, number([side, side]))
        small = op("Round", op("Div", op("Mul", self.size, number(side)), span))
        small = op("Max", small, number(1))
        spare = op("Sub", number(side), small)
        before = op("Floor", op("Div", spare, number(2)))
        margins = op("Concat", number([0]), before, op("Sub", spare, before), axis=0)
        pads = op("Gather", margins, graph.integers(0, 2, 1, 0, 0, 4, 3, 0))
        pixels, grey = self.resized(number([0, 0]), self.size, small), BACKGROUND[0]
        pads = op("Cast", pads, to=TensorProto.INT64)
        return op("Pad", pixels, pads, graph.constant(grey, np.uint8))

    def resized(self, low: str, high: str, size: str) -> str:
        """Return the part between two corners, stretched to `size`."""
        op, number = self._graph.op, self.number
        # Pillow takes the corners, and their difference, in single precision.
        low, high = (op("Cast", corner, to=TensorProto.FLOAT) for corner in (low, high))
        pairs = self.doubles(low), self.doubles(op("Sub", high, low)), self.size, size
        x = self.doubles(op("Transpose", self._pixels, perm=[0, 3, 1, 2]))
        for axis in (0, 1):
            own = (op("Gather", pair, self._graph.constant(axis, np.int64)) for pair in pairs)
            sums = op("Add", op("MatMul", x, self._weights(*own)), number(_ONE / 2))
            x = op("Clip", op("Floor", op("Div", sums, number(_ONE))), number(0), number(255))
            x = op("Transpose", x, perm=[0, 1, 3, 2])
        return op("Transpose", op("Cast", x, to=TensorProto.UINT8), perm=[0, 2, 3, 1])

    def _weights(self, start: str, length: str, inputs: str, outputs: str) -> str:
        """Return the matrix of inputs x outputs along one axis."""
        graph, op, number = self._graph, self._graph.op, self.number
        scale = op("Div", length, outputs)
        old, new = (op("Range", number(0.5), count, number(1)) for count in (inputs, outputs))
        centres = op("Add", start, op("Mul", new, scale))
        gaps = op("Abs", op("Sub", op("Unsqueeze", old, graph.integers(1)), centres))
        x = op("Min", op("Div", gaps, op("Max", scale, number(1))), number(2))

        def polynomial(first: float, *others: float) -> str:
            value = number(first)
            for coefficient in others:
                value = op("Add", op("Mul", value, x), number(coefficient))
            return value

        near, far = polynomial(1.5, -2.5, 0, 1), polynomial(-0.5, 2.5, -4, 2)
        weights = op("Where", op("Less", x, number(1)), near, far)
        shares = op("Div", weights, op("ReduceSum", weights, graph.integers(0)))
        return op("Round", op("Mul", shares, number(_ONE)))
