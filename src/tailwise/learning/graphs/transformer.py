"""A DINOv2, ViT or SigLIP backbone as an ONNX graph that is laid out for a CPU.

Every scale and shift is folded into a linear layer. The tokens are kept in rotated coordinates
(as in QuaRot, Ashkboos et al. 2024), which spreads the few huge channels of these networks over
all of them: 8-bit integers then lose little, and need no calibration images.

A model file carries its graph, but one of format 2 has it rebuilt here: its fixtures pin that.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from tailwise.collection.features.encoder import TOKEN_STEP, TOKEN_TOP, TOKEN_ZERO
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.patches import cell_means, patch_count, random_rotation
from tailwise.learning.backbones.readout import TOKEN_EPSILON
from tailwise.learning.graphs.tokens import FewerTokens, Tokens
from tailwise.model.graph import Array, Graph
from tailwise.model.graph_encoder import tokens_output
from tailwise.model.network import MAX_INT8_PAIR_SUM, BackboneSpec, Tap

VERSION = 4  # part of the key of cached graphs
_PROJECTIONS = [f"attention.attention.{part}" for part in ("query", "key", "value")]


class _Family(NamedTuple):
    """The names of a family's weights."""

    block: str = "encoder.layer"
    norms: tuple[str, str] = ("norm1", "norm2")
    attention: tuple[str, ...] = (*_PROJECTIONS, "attention.output.dense")
    mlp: tuple[str, str] = ("mlp.fc1", "mlp.fc2")
    patches: str = "embeddings.patch_embeddings.projection"
    last_norm: str = "layernorm"
    pooler: str = ""  # an attention layer that stands in for a class token


_FAMILIES = {
    "dinov2": _Family(),
    "dinov2_with_registers": _Family(),
    "vit": _Family(
        norms=("layernorm_before", "layernorm_after"), mlp=("intermediate.dense", "output.dense")
    ),
    "siglip_vision_model": _Family(
        block="encoder.layers",
        norms=("layer_norm1", "layer_norm2"),
        attention=tuple(f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")),
        patches="embeddings.patch_embedding",
        last_norm="post_layernorm",
        pooler="head",
    ),
}
_GELUS: dict[str, dict[str, Any]] = {"gelu": {}, "gelu_pytorch_tanh": {"approximate": "tanh"}}


def is_known(spec: BackboneSpec) -> bool:
    layout = spec.architecture
    return (
        spec.library == "transformers"
        and layout.get("model_type") in _FAMILIES
        and layout.get("hidden_act") in _GELUS
        and layout.get("vision_use_head", True)
        and not layout.get("use_swiglu_ffn")
        and layout["hidden_size"] % 2 == 0
    )


def transformer_graph(
    backbone: Backbone,
    taps: tuple[Tap, ...],
    int8: bool,
    max_int8_pair_sum: int = MAX_INT8_PAIR_SUM,
) -> onnx.ModelProto:
    """Gives what `Readout.with_tokens` does for one image. The backbone must be on the CPU."""
    return _Builder(backbone, Graph(int8, max_int8_pair_sum)).build(taps)


class _Builder:
    def __init__(self, backbone: Backbone, graph: Graph) -> None:
        self._backbone, self._graph = backbone, graph
        weights = backbone.portable_weights().items()
        self._weights = {name.removeprefix("vision_model."): weight for name, weight in weights}
        self._layout = backbone.spec.architecture
        self._family = _FAMILIES[self._layout["model_type"]]
        self._width, self._heads = self._layout["hidden_size"], self._layout["num_attention_heads"]
        self._random = np.random.RandomState(0)  # the legacy stream, which NumPy never changes
        self._rotation = random_rotation(self._random, self._width)

    def build(self, taps: tuple[Tap, ...]) -> onnx.ModelProto:
        graph, family, depth = self._graph, self._family, self._layout["num_hidden_layers"]
        (x, tokens), tapped = self._embeddings(), dict[Tap, str]()
        for number in range(1, depth + 1):
            here = [tap for tap in taps if tap.block == number]
            # Nothing reads the last block's patches, which saves most of its work.
            only_class = number == depth and not (family.pooler or Tap("mean", number) in here)
            x = self._block(x, tokens, f"{family.block}.{number - 1}", only_class)
            tapped |= {tap: self._tap(x, tokens, tap) for tap in here}
            if Tap("mean", number) in here:
                graph.give_bytes(self._patches(x, tokens), tokens_output(number))
        output = self._pooled(x, tokens) if family.pooler else self._class_output(x)
        features = graph.op("Concat", output, *(tapped[tap] for tap in taps), axis=1)
        return graph.model(features, self._backbone.spec.image_size, self._width * (1 + len(taps)))

    def _class_output(self, x: str) -> str:
        gain, shift = (self._get(f"{self._family.last_norm}.{p}") for p in ("weight", "bias"))
        return self._graph.linear(self._norm(self._class_token(x)), self._rotation.T * gain, shift)

    def _pooled(self, x: str, tokens: Tokens) -> str:
        """Add a learnt query's attention over all the tokens, and an MLP, both in float32."""
        graph, name, norm = self._graph, self._family.pooler, self._family.last_norm
        weights = np.split(self._get(f"{name}.attention.in_proj_weight").T, 3, axis=1)
        biases = np.split(self._get(f"{name}.attention.in_proj_bias"), 3)
        query = self._get(f"{name}.probe")[0] @ weights[0] + biases[0]
        query /= (self._width // self._heads) ** 0.5
        key, value = (self._folded(weights[part], biases[part], norm) for part in (1, 2))
        x = self._attention_of_one(graph.constant(query), self._norm(x), key[0], value, tokens)
        x = graph.linear(x, *self._layer(f"{name}.attention.out_proj"))
        gain, shift = (self._get(f"{name}.layernorm.{part}") for part in ("weight", "bias"))
        weight, bias = self._layer(f"{name}.mlp.fc1")
        hidden = graph.linear(self._norm(x), gain[:, None] * weight, bias + shift @ weight)
        return graph.op("Add", x, graph.linear(self._gelu(hidden), *self._layer(f"{name}.mlp.fc2")))

    def _embeddings(self) -> tuple[str, Tokens]:
        graph, backbone = self._graph, self._backbone
        kernel = self._get(f"{self._family.patches}.weight").transpose(2, 3, 1, 0)
        patch, size = len(kernel), backbone.spec.image_size
        side = size // patch
        network: Any = backbone.network
        resized = (
            {} if "dinov2" in self._layout["model_type"] else {"interpolate_pos_encoding": True}
        )
        with torch.no_grad():  # all that the pixels do not change: the tokens of a black image
            black = (backbone.blank_batch()[:1] - backbone.mean) / backbone.std
            start = network.embeddings(black, **resized)[0].double().numpy()
        kernel = (kernel / backbone.std.numpy().reshape(3, 1)).reshape(-1, self._width)
        corner, axes = graph.integers(side * patch, side * patch), graph.integers(1, 2)
        x = graph.op("Slice", "images", graph.integers(0, 0), corner, axes)
        x = graph.op("Reshape", x, graph.integers(side, patch, side, 3 * patch))
        x = graph.op("Transpose", x, perm=[0, 2, 1, 3])
        x = graph.op("Reshape", x, graph.integers(side * side, len(kernel)))
        leading = len(start) - side * side
        layout = graph, leading, side * side
        # With no class token, a network keeps its notes in a few blank patches, which must stay.
        tokens = FewerTokens(*layout, x) if graph.int8 and leading else Tokens(*layout)
        x = tokens.chosen(graph.op("Pad", x, graph.integers(leading, 0, 0, 0)))
        x = graph.op("Cast", x, to=onnx.TensorProto.FLOAT)
        x = graph.op("MatMul", x, graph.constant(kernel @ self._rotation))
        return graph.op("Add", x, tokens.chosen(graph.constant(start @ self._rotation))), tokens

    def _block(self, x: str, tokens: Tokens, name: str, only_class: bool) -> str:
        graph = self._graph
        (first_norm, second_norm), (up, down) = self._family.norms, self._family.mlp
        *inputs, output = self._family.attention
        head_width = self._width // self._heads
        within_heads = np.kron(np.eye(self._heads), random_rotation(self._random, head_width))
        query, key, value = (
            self._reading(f"{name}.{part}", f"{name}.{first_norm}") for part in inputs
        )
        # Logits stay the same if a head's queries grow as its keys shrink, or all keys are shifted.
        # That lets one scale suit all heads.
        query_size, key_size = (
            np.linalg.norm(weight.reshape(self._width, self._heads, -1), axis=(0, 2)) + 1e-12
            for weight in (query[0], key[0])
        )
        growth = np.sqrt(key_size / query_size).repeat(head_width)
        for_queries = within_heads * growth * head_width**-0.5
        query = query[0] @ for_queries, query[1] @ for_queries
        key = key[0] @ within_heads / growth, np.zeros(self._width)
        value = value[0] @ within_heads, value[1] @ within_heads
        normalised = self._norm(x)
        if only_class:
            # One token costs little, and its rounding errors would reach the output undiluted.
            graph.int8, x = False, self._class_token(x)
            queries = graph.linear(self._class_token(normalised), *query)
            attended = self._attention_of_one(queries, normalised, key[0], value, tokens)
        else:
            queries, keys, values = graph.linears_of_normalised(normalised, [query, key, value])
            attended = self._attention(queries, keys, values, tokens)
        weight, bias = self._writing(f"{name}.{output}", f"{name}.layer_scale1")
        update = graph.linear_of_any_range(attended, within_heads.T @ weight, bias)
        x = graph.op("Add", x, update)

        widening = self._reading(f"{name}.{up}", f"{name}.{second_norm}")
        (hidden,) = graph.linears_of_normalised(self._norm(x), [widening])
        narrowing = self._writing(f"{name}.{down}", f"{name}.layer_scale2")
        update = graph.linear_of_gelu(self._gelu(hidden), *narrowing)
        return graph.op("Add", x, update)

    def _attention(self, queries: str, keys: str, values: str, tokens: Tokens) -> str:
        graph = self._graph

        def by_head(x: str, order: list[int]) -> str:
            # ONNX Runtime folds transposes of these two orders into a float product.
            shape = graph.integers(-1, self._heads, self._width // self._heads)
            return graph.op("Transpose", graph.op("Reshape", x, shape), perm=order)

        logits = graph.product(
            queries, keys, lambda q, k: (by_head(q, [1, 0, 2]), by_head(k, [1, 2, 0]))
        )
        mixed = graph.op("MatMul", tokens.softmax(logits), by_head(values, [1, 0, 2]))
        joined = graph.op("Transpose", mixed, perm=[1, 0, 2])
        return graph.op("Reshape", joined, graph.integers(-1, self._width))

    def _attention_of_one(
        self, query: str, normalised: str, key: Array, value: tuple[Array, Array], tokens: Tokens
    ) -> str:
        """The same products in another order, so that no token's key or value is computed."""
        graph, heads = self._graph, self._heads
        key, weight = (matrix.reshape(self._width, heads, -1) for matrix in (key, value[0]))
        query = graph.op("Reshape", query, graph.integers(heads, 1, -1))
        sought = graph.op("MatMul", query, graph.constant(key.transpose(1, 2, 0)))
        logits = graph.op("MatMul", sought, graph.op("Transpose", normalised))
        mixed = graph.op("MatMul", tokens.softmax(logits), normalised)
        values = graph.op("MatMul", mixed, graph.constant(weight.transpose(1, 0, 2)))
        joined = graph.op("Reshape", values, graph.integers(1, -1))
        return graph.op("Add", joined, graph.constant(value[1]))

    def _tap(self, x: str, tokens: Tokens, tap: Tap) -> str:
        if tap.token == "class":
            pooled = self._norm(self._class_token(x), TOKEN_EPSILON)
        else:
            pooled = tokens.mean(self._norm(x, TOKEN_EPSILON))
        return self._graph.op("MatMul", pooled, self._graph.constant(self._rotation.T))

    def _patches(self, x: str, tokens: Tokens) -> str:
        """As `in_levels` gives them."""
        graph, count = self._graph, patch_count(tokens.count)
        x = tokens.last(self._norm(x, TOKEN_EPSILON), count)
        if (means := cell_means(count)) is not None:
            x = graph.op("MatMul", graph.constant(means), x)
        zero, top = (graph.constant(level, np.uint8) for level in (TOKEN_ZERO, TOKEN_TOP))
        levels = graph.op("QuantizeLinear", x, graph.constant(TOKEN_STEP), zero)
        return graph.op("Unsqueeze", graph.op("Clip", levels, "", top), graph.integers(0))

    def _gelu(self, x: str) -> str:
        return self._graph.op("Gelu", x, **_GELUS[self._layout["hidden_act"]])

    def _class_token(self, x: str) -> str:
        return self._graph.op("Gather", x, self._graph.integers(0))

    def _norm(self, x: str, epsilon: float | None = None) -> str:
        """A bare layer normalisation, by the operator that ONNX Runtime is faster at."""
        graph, epsilon = self._graph, epsilon or self._layout["layer_norm_eps"]
        x = graph.op("Reshape", x, graph.integers(-1, 1, self._width))
        gain, shift = graph.constant([1]), graph.constant([0])
        x = graph.op("InstanceNormalization", x, gain, shift, epsilon=epsilon)
        return graph.op("Reshape", x, graph.integers(-1, self._width))

    def _reading(self, layer: str, norm: str) -> tuple[Array, Array]:
        """A layer that takes the rotated, bare normalisation of the tokens."""
        return self._folded(*self._layer(layer), norm)

    def _layer(self, name: str) -> tuple[Array, Array]:
        return self._get(f"{name}.weight").T, self._get(f"{name}.bias", 0)

    def _folded(self, weight: Array, bias: Array, norm: str) -> tuple[Array, Array]:
        bias = bias + self._get(f"{norm}.bias") @ weight
        return self._rotation.T @ (self._get(f"{norm}.weight")[:, None] * weight), bias

    def _writing(self, layer: str, scale: str) -> tuple[Array, Array]:
        """A layer whose output is added to the rotated tokens."""
        gain = self._get(f"{scale}.lambda1", 1)
        weight, bias = self._get(f"{layer}.weight").T * gain, self._get(f"{layer}.bias") * gain
        return weight @ self._rotation, bias @ self._rotation

    def _get(self, name: str, absent: float | None = None) -> Array:
        if absent is not None and name not in self._weights:
            return np.array(absent, np.float64)
        return self._weights[name].detach().double().numpy()
