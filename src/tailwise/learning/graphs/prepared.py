"""A backbone as an ONNX graph: built or traced once, checked against PyTorch, and cached."""

import contextlib
import io
import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate

from tailwise.console import note
from tailwise.data.images import BACKGROUND
from tailwise.errors import TailwiseError, explain_exhaustion, first_line
from tailwise.files import to_json
from tailwise.learning.backbones.readout import Readout
from tailwise.learning.graphs import transformer
from tailwise.learning.graphs.cache import GRAPHS
from tailwise.model.graph import Graph, fuse_integer_layers
from tailwise.model.graph_encoder import GraphEncoder, tokens_output
from tailwise.model.network import MAX_INT8_PAIR_SUM

_LEAST_COSINE = {"float32": 0.9999, "int8": 0.97}


class NoGraph(TailwiseError):
    """The backbone cannot run as a graph in that precision. PyTorch can still run it."""


def graph_encoder(
    readout: Readout, precision: str, max_int8_pair_sum: int = MAX_INT8_PAIR_SUM
) -> GraphEncoder:
    """`precision` is float32 or int8, and `readout` is on the CPU."""
    spec = readout.backbone.spec
    if precision == "int8" and not transformer.is_known(spec):
        raise NoGraph(
            f"{spec.name} has no int8 form; DINOv2, ViT and SigLIP do. Use --precision float32."
        )
    if spec.name == "pixels":
        return GraphEncoder(_pixel_graph(spec.image_size), spec, precision)
    taps = [tuple(tap) for tap in readout.taps]
    facts = readout.backbone.cache_key(), taps, precision, max_int8_pair_sum, transformer.VERSION
    if graph := GRAPHS.get(facts):
        return GraphEncoder(graph, spec, precision)
    try:
        with explain_exhaustion():
            model = _converted(readout, precision, max_int8_pair_sum)
            encoder = GraphEncoder(
                _described(model, readout.widths(), readout.grids()), spec, precision
            )
            _check(encoder, readout)
    except TailwiseError:
        raise
    except Exception as error:  # three libraries convert, and their errors have no common base
        remedy = "Use --precision float32" if precision == "int8" else "Use another backbone"
        raise NoGraph(
            f"{spec.name} could not be converted to {precision} ({first_line(error)}). {remedy}."
        ) from error
    GRAPHS.put(facts, encoder.graph)
    return encoder


def traced(readout: Readout) -> onnx.ModelProto:
    """Of any backbone, in float32, for batches of any size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    spec = readout.backbone.spec
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _ChannelsLast(readout).eval(),
                (probe_images(spec.image_size)[:2],),
                input_names=["images"],
                output_names=["features", *map(tokens_output, readout.grids())],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise NoGraph(
            f"PyTorch cannot export {spec.name} ({cause}). Use another backbone."
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return program.model_proto


def probe_images(size: int) -> Tensor:
    """Blobs from coarse to fine. Plain noise would leave most models sure of one class."""
    generator = torch.Generator().manual_seed(0)
    blobs = [
        interpolate(torch.rand(1, 3, side, side, generator=generator), size, mode="bilinear")
        for side in (2, 4, 8, 16, 32)
    ]
    images = (255 * torch.cat(blobs)).byte().permute(0, 2, 3, 1).contiguous()
    images[-1, : size // 8] = images[-1, size - size // 8 :] = BACKGROUND[0]  # as a 4:3 photo is
    return images


class _ChannelsLast(nn.Module):
    def __init__(self, readout: Readout) -> None:
        super().__init__()
        self.readout = readout

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, tokens = self.readout.with_tokens(images.permute(0, 3, 1, 2))
        return features, *tokens.values()


def _converted(readout: Readout, precision: str, max_int8_pair_sum: int) -> onnx.ModelProto:
    backbone, int8 = readout.backbone, precision == "int8"
    if not transformer.is_known(backbone.spec):
        note(f"Preparing {backbone.spec.name} to run without PyTorch.")
        return traced(readout)
    model = transformer.transformer_graph(backbone, readout.taps, int8, max_int8_pair_sum)
    if int8:
        fuse_integer_layers(model)
    return model


def _pixel_graph(size: int) -> bytes:
    graph = Graph(int8=False)
    planes = graph.op("Flatten", graph.op("Transpose", "images", perm=[0, 3, 1, 2]))
    floats = graph.op("Cast", planes, to=onnx.TensorProto.FLOAT)
    model = graph.model(graph.op("Div", floats, graph.constant(255)), size, 3 * size**2)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return _described(model, (3 * size**2,), {})


def _described(
    model: onnx.ModelProto, widths: tuple[int, ...], grids: dict[int, tuple[int, int]]
) -> bytes:
    model.metadata_props.add(key="grids", value=to_json(grids, None))
    model.metadata_props.add(key="widths", value=to_json(widths, None))
    return bytes(model.SerializeToString())


def _check(encoder: GraphEncoder, readout: Readout) -> None:
    probes = probe_images(encoder.image_size)[2:4].permute(0, 3, 1, 2)
    rows = torch.from_numpy(np.stack([encoder.encoded(image).features for image in probes.numpy()]))
    with torch.no_grad():
        expected = readout.eval().parts(probes)
    for found, part in zip(rows.split_with_sizes(encoder.widths, 1), expected, strict=True):
        if not (cosine := cosine_similarity(found, part).mean()) > _LEAST_COSINE[encoder.precision]:
            raise ValueError(f"its features have a cosine of only {cosine:.4f} with PyTorch's")
