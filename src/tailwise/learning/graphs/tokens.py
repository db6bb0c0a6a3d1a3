"""Which of an image's tokens pass through a transformer's graph, and how many each stands for.

Only every third patch of the grey padding is kept, and it counts for the others. Patches of the
picture are all kept, because merging them costs accuracy. A graph is used only if it matches
PyTorch on made-up images, to a cosine of 0.97 in int8 and 0.9999 in float32.
"""

import numpy as np
from onnx import TensorProto

from tailwise.data.images import BACKGROUND
from tailwise.model.graph import Graph

# Shares no factor with 14 or 16 patches a row, so those that are kept do not line up.
_ONE_IN = 3


class Tokens:
    """All of them: the `leading` ones, such as the class token, and one for each patch."""

    def __init__(self, graph: Graph, leading: int, patches: int) -> None:
        self._graph, self.count = graph, leading + patches
        self._shares = graph.constant(np.full((1, self.count), 1 / self.count))

    def chosen(self, rows: str) -> str:
        return rows

    def last(self, rows: str, count: int) -> str:
        """The rows of the last `count` tokens, whether or not they were chosen."""
        return self._graph.op("Gather", rows, self._graph.integers(*range(-count, 0)))

    def softmax(self, logits: str) -> str:
        return self._graph.op("Softmax", logits)

    def mean(self, rows: str) -> str:
        return self._graph.op("MatMul", self._shares, rows)


class FewerTokens(Tokens):
    """Of the patches that are only padding, a sample that counts for them all.

    Such patches differ by their position alone. A quarter of a 4:3 photo's patches are padding.
    """

    def __init__(self, graph: Graph, leading: int, patches: int, pixels: str) -> None:
        """`pixels` has a row of bytes for each patch."""
        self._graph, self.count, op = graph, leading + patches, graph.op
        grey, one = graph.constant(BACKGROUND[0], np.uint8), graph.constant(1)
        low, high = (op(end, pixels, graph.integers(1)) for end in ("ReduceMin", "ReduceMax"))
        is_blank = op("And", op("Equal", low, grey), op("Equal", high, grey))
        is_blank = op("Reshape", is_blank, graph.integers(-1))
        blank = op("Cast", is_blank, to=TensorProto.FLOAT)
        rank = op("CumSum", blank, graph.constant(0, np.int64))
        is_due = op("Equal", op("Mod", rank, graph.constant(_ONE_IN), fmod=1), one)
        sample = op("Where", is_due, blank, graph.constant(0))
        each = op("Div", op("ReduceSum", blank), op("Max", op("ReduceSum", sample), one))
        weights = op("Where", is_blank, op("Mul", sample, each), one)
        weights = op("Pad", weights, graph.integers(leading, 0), one)
        self._kept = op("Reshape", op("NonZero", weights), graph.integers(-1))
        is_kept = op("Greater", weights, graph.constant(0))
        counted = op("Cast", is_kept, to=TensorProto.INT64)
        own_row = op("CumSum", counted, graph.constant(0, np.int64), exclusive=1)
        weights = self.chosen(weights)
        self._rows = op("Where", is_kept, own_row, op("ArgMax", weights))
        self._log_weights = op("Log", weights)
        shares = op("Div", weights, op("ReduceSum", weights))
        self._shares = op("Reshape", shares, graph.integers(1, -1))

    def chosen(self, rows: str) -> str:
        return self._graph.op("Gather", rows, self._kept)

    def last(self, rows: str, count: int) -> str:
        """A patch that was left out gets the row of the first that stands for it."""
        return self._graph.op("Gather", rows, super().last(self._rows, count))

    def softmax(self, logits: str) -> str:
        """As in the proportional attention of Bolya et al. (2023)."""
        return super().softmax(self._graph.op("Add", logits, self._log_weights))
