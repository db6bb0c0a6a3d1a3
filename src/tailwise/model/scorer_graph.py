"""A classifier as nodes of an ONNX graph. They compute what `scorer` does."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from tailwise.arrays import Floats
from tailwise.model.classifier import Classifier
from tailwise.model.graph import Graph
from tailwise.model.scorer import MOST_GAIN, Blend, Density, Head, SecondStage

OUTPUTS = ("probabilities", "confidence", "log_probabilities", "familiarity")


def add_answers(
    encoder: onnx.ModelProto,
    model: Classifier,
    log_prior: Floats,
    log_expected: Floats,
    outputs: tuple[str, ...],
    discard_above: float | None = None,
) -> None:
    """Make an encoder give some of OUTPUTS in place of its features.

    The largest of `probabilities`, which are under `log_prior`, is the answer. `confidence` has
    each class's chance of being the true one, under `log_expected`. With `discard_above`, the last
    output is `discard`: the answer is the background, with a balanced log probability above that.
    """
    graph, head = Graph(int8=False, prefix="answers_"), model.scorer.head
    hidden = _blended(graph, head) if isinstance(head, Blend) else _embedded(graph, head)
    length = _length(graph, hidden)
    direction = graph.op("Div", hidden, length)
    (weight, bias), calibration = head.last_layer, model.calibration
    read = direction if head.spec.kind == "cosine" else hidden
    scores = graph.linear(read, weight.T, bias)
    if model.scorer.second:
        scores = _second_stage(graph, model.scorer.second, scores)
    scaled = graph.op("Mul", scores, graph.constant(calibration.scale))
    balanced = graph.op("Add", scaled, graph.constant(calibration.bias))

    def under(log_shares: Floats) -> str:
        return graph.op("Add", balanced, graph.constant(log_shares.clip(-1e30)))

    logits = under(log_prior)
    values = {
        "probabilities": lambda: graph.op("Softmax", logits),
        "confidence": lambda: graph.op("Softmax", under(log_expected)),
        "log_probabilities": lambda: graph.op("LogSoftmax", logits),
        "familiarity": lambda: _familiarity(graph, model.scorer.density, direction, length),
    }
    ends = [helper.make_node("Identity", [values[name]()], [name]) for name in outputs]
    if discard_above is not None:
        marks = _discard(graph, balanced, logits, model.background_number or 0, discard_above)
        ends.append(helper.make_node("Identity", [marks], ["discard"]))
    graph.append_to(encoder)
    encoder.graph.node.extend(ends)
    encoder.graph.ClearField("output")
    for name in outputs:
        shape: list[str | int] = ["batch", len(model.classes)]
        shape = shape[:1] if name == "familiarity" else shape
        encoder.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    if discard_above is not None:
        encoder.graph.output.append(
            helper.make_tensor_value_info("discard", TensorProto.BOOL, ["batch"])
        )


def _discard(graph: Graph, balanced: str, logits: str, background: int, above: float) -> str:
    op, column = graph.op, graph.integers(background)
    own = op("Gather", op("LogSoftmax", balanced), column, axis=1)
    chosen = op("Equal", op("ArgMax", logits, axis=1), column)
    both = op("And", op("Greater", own, graph.constant(above)), chosen)
    return op("Squeeze", both, graph.integers(1))


def _second_stage(graph: Graph, second: SecondStage, scores: str) -> str:
    op, weights = (
        graph.op,
        {name: graph.constant(w) for name, w in second.weights.items() if name != "gains"},
    )
    first, *gains = second.weights["gains"]
    alone = op("Add", op("Mul", scores, weights["first_gain"]), weights["first_bias"])
    together = op("Add", op("Mul", scores, graph.constant(first)), weights["bias"])
    for gain, head, start in zip(gains, second.heads, second.starts, strict=True):
        hidden, (weight, bias) = _embedded(graph, head, start), head.last_layer
        direction = op("Div", hidden, _length(graph, hidden))
        together = op("Add", together, graph.linear(direction, gain * weight.T, gain * bias))
    best = op("ReduceMax", op("Softmax", alone), graph.integers(1))
    return op("Where", op("Less", best, weights["sure"]), together, alone)


def _length(graph: Graph, rows: str) -> str:
    return graph.op("Max", graph.op("ReduceL2", rows, graph.integers(1)), graph.constant(1e-12))


def _blended(graph: Graph, blend: Blend) -> str:
    op, parts, length, start = graph.op, [], graph.constant(1), 0
    for head, share in zip(blend.heads, blend.weights["shares"], strict=True):
        hidden, start = _embedded(graph, head, start), start + head.spec.features
        own = _length(graph, hidden)
        parts.append(op("Mul", hidden, op("Div", graph.constant(share**0.5), own)))
        length = op("Mul", length, op("Pow", own, graph.constant(share)))
    return op("Mul", op("Concat", *parts, axis=1), length)


def _embedded(graph: Graph, head: Head, start: int = 0) -> str:
    op, weights = graph.op, head.weights
    own = op("Slice", "features", *map(graph.integers, (start, start + head.spec.features, 1)))
    centred = op("Sub", own, graph.constant(weights["center"]))
    hidden = op(
        "MatMul" if head.spec.whitened else "Mul", centred, graph.constant(weights["transform"])
    )
    if not head.spec.mlp_width:
        return hidden
    inner = graph.linear(hidden, weights["mlp.0.weight"].T, weights["mlp.0.bias"])
    gate = op("Add", op("Erf", op("Mul", inner, graph.constant(0.5**0.5))), graph.constant(1))
    narrowing = graph.constant(weights["mlp.2.weight"].T / 2)
    return op("Add", hidden, op("MatMul", op("Mul", inner, gate), narrowing))


def _familiarity(graph: Graph, density: Density, direction: str, length: str) -> str:
    op = graph.op
    if density.radius:
        gain = op(
            "Pow", op("Div", graph.constant(density.radius), length), graph.constant(density.power)
        )
        direction = op("Mul", direction, op("Min", gain, graph.constant(MOST_GAIN)))
    terms = graph.linear(direction, density.weight.T, np.asarray(density.bias))
    return op("ReduceLogSumExp", terms, graph.integers(1), keepdims=0)
