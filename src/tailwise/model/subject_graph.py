"""The closer look as nodes of an ONNX graph. They compute what `subject` and `closer_look` do."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from tailwise.model.closer_look import CloserEncoder
from tailwise.model.graph import Graph
from tailwise.model.graph_encoder import tokens_output
from tailwise.model.pooling_graph import pooled
from tailwise.model.resize_graph import PictureNodes
from tailwise.model.subject import (
    BEST_PATCHES,
    HALF,
    LEAST_CROP,
    TIE,
    WIDEST_BOX,
    blurring,
    off_centre,
)


class CloserGraph:
    """The nodes that give an encoder's features of one picture, and its subject's box."""

    def __init__(
        self, graph: Graph, picture: PictureNodes, backbone: onnx.ModelProto, encoder: CloserEncoder
    ) -> None:
        """`backbone` is the graph of `encoder.source`, whose weights `graph` has adopted."""
        self._backbone, self._encoder, self._finder = backbone, encoder, encoder.finder
        self._tokens = tokens_output(self._finder.pooling.block)
        self._side = math.isqrt(encoder.source.grids[self._finder.pooling.block][0])
        self.graph, self.picture, op = graph, picture, graph.op

        first = graph.call(backbone, self.picture.fitted(encoder.image_size, encoder.source.resize))
        evidence, low, high = self._locate(first[self._tokens])
        self.is_small, self.crop = self._crop(low, high)
        likely = op("GreaterOrEqual", evidence, graph.constant(self._finder.least_evidence))
        second = self._second_look(op("And", self.is_small, likely), first, evidence)
        own = op("Add", second, op("Pad", evidence, graph.integers(0, 0, 0, self._own_width - 1)))
        whole = [pooled(graph, p, first[tokens_output(p.block)]) for p in encoder.of_whole.poolings]
        self.features = op("Concat", own, *whole, first["features"], axis=1)
        low, high = self._rounded(low), self._rounded(high)
        box = op("Cast", op("Concat", low, op("Sub", high, low), axis=0), to=TensorProto.FLOAT)
        self.box = op("Unsqueeze", box, graph.integers(0))

    @property
    def _own_width(self) -> int:
        return sum(self._encoder.widths[:2])

    def _scores(self, tokens: str) -> str:
        graph, finder = self.graph, self._finder
        levels = graph.op("Cast", tokens, to=TensorProto.FLOAT)
        products = graph.op("MatMul", levels, graph.constant(finder.pooling.queries[0]))
        return graph.op("Sub", products, graph.constant(finder.offset))

    def _locate(self, tokens: str) -> tuple[str, str, str]:
        """Return the evidence, and the two corners of the subject's box."""
        graph, op, side, picture = self.graph, self.graph.op, self._side, self.picture
        number, span = picture.number, picture.span(self._encoder.source.resize)
        sides = op("Unsqueeze", picture.size, graph.integers(1))
        reached = op("LessOrEqual", op("Mul", number(off_centre(side)), span), sides)
        across, down = (op("Gather", reached, graph.integers(axis)) for axis in (0, 1))
        shown = op("And", op("Transpose", down), across)
        weights = op("Cast", shown, to=TensorProto.FLOAT)
        scores = op("Reshape", self._scores(tokens), graph.integers(side, side))
        mean = op("Div", op("ReduceSum", op("Mul", scores, weights)), op("ReduceSum", weights))
        scores, blur = op("Where", shown, scores, mean), blurring(side)
        blurred = op("MatMul", op("MatMul", graph.constant(blur), scores), graph.constant(blur.T))
        blurred = op("Where", shown, blurred, graph.constant(-np.inf))

        region = self._around_the_peak(blurred, mean)
        both = op("Concat", region, op("Transpose", region), axis=1)
        used = op("Reshape", op("ReduceMax", both, graph.integers(0)), graph.integers(2, side))
        corners = []
        for last, margin in ((0, -0.5), (1, 1.5)):
            cells = picture.doubles(op("ArgMax", used, axis=1, keepdims=0, select_last_index=last))
            shares = op("Div", op("Add", cells, number(margin)), number(side))
            edges = op("Mul", op("Sub", shares, number(0.5)), span)
            edges = op("Add", edges, op("Div", picture.size, number(2)))
            corners.append(op("Min", op("Max", edges, number(0)), picture.size))
        return self._evidence(scores), corners[0], corners[1]

    def _around_the_peak(self, scores: str, mean: str) -> str:
        graph, op, side = self.graph, self.graph.op, self._side
        best = op("ReduceMax", scores)

        def reaching(level: str) -> str:
            is_high = op("GreaterOrEqual", scores, op("Sub", level, graph.constant(TIE)))
            return op("Cast", is_high, to=TensorProto.FLOAT)

        high = reaching(op("Div", op("Add", best, mean), graph.constant(2)))
        peak = op("ArgMax", op("Reshape", reaching(best), graph.integers(-1)))
        places = graph.constant(np.arange(side**2).reshape(1, 1, side, side), np.int64)
        region = op("Cast", op("Equal", places, peak), to=TensorProto.FLOAT)
        for _ in range(side):
            grown = op("MaxPool", region, kernel_shape=[3, 3], pads=[1] * 4)
            region = op("Max", region, op("Mul", grown, high))
        return op("Reshape", region, graph.integers(side, side))

    def _crop(self, low: str, high: str) -> tuple[str, tuple[str, str]]:
        """Return whether the subject is small, and the corners of the square around it."""
        op, number, size = self.graph.op, self.picture.number, self.picture.size
        span = self.picture.span(self._encoder.source.resize)
        longer = op("ReduceMax", op("Sub", high, low))
        sides = op("Min", op("Max", longer, op("Mul", span, number(LEAST_CROP))), size)
        start = op("Div", op("Sub", op("Add", low, high), sides), number(2))
        start = op("Min", op("Max", start, number(0)), op("Sub", size, sides))
        is_small = op("LessOrEqual", longer, op("Mul", span, number(WIDEST_BOX)))
        return is_small, (self._rounded(start), self._rounded(op("Add", start, sides)))

    def _second_look(self, wanted: str, first: dict[str, str], evidence: str) -> str:
        """It always runs: inside a branch, ONNX Runtime rounds differently from `predict`."""
        graph, side = self.graph, self._encoder.image_size
        pixels = self.picture.resized(*self.crop, self.picture.number([side, side]))
        second = graph.call(self._backbone, pixels)
        again = self._of_subject(second, self._evidence(self._scores(second[self._tokens])))
        return graph.op("Where", wanted, again, self._of_subject(first, evidence))

    def _of_subject(self, look: dict[str, str], evidence: str) -> str:
        graph, ends = self.graph, (0, self._encoder.source.widths[0], 1)
        output = graph.op("Slice", look["features"], *map(graph.integers, ends))
        patches = pooled(graph, self._finder.pooling, look[self._tokens])
        return graph.op("Concat", evidence, graph.constant([[1]]), output, patches, axis=1)

    def _evidence(self, scores: str) -> str:
        row = self.graph.op("Reshape", scores, self.graph.integers(1, -1))
        best = self.graph.op("TopK", row, self.graph.integers(BEST_PATCHES), outputs=2)
        return self.graph.op("ReduceMean", best)

    def _rounded(self, point: str) -> str:
        return self.graph.op("Floor", self.graph.op("Add", point, self.picture.number(HALF)))
