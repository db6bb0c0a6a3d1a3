"""A model as an ONNX file, checked against what `predict` computes before it is kept."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from tailwise.answers.ranking import usual_abstention
from tailwise.arrays import softmax
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.views import MultiViewEncoder
from tailwise.data import images
from tailwise.errors import TailwiseError
from tailwise.files import to_json
from tailwise.learning.graphs.prepared import probe_images, traced
from tailwise.learning.torch_encoder import restored_readout
from tailwise.model.cascade import CascadeEncoder
from tailwise.model.cascade_graph import add_box_output, views_graph
from tailwise.model.closer_look import backbone_of
from tailwise.model.graph import for_any_batch, in_standard_operators
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.model import Model
from tailwise.model.network import Network
from tailwise.model.pooling import PooledEncoder
from tailwise.model.pooling_graph import add_poolings, keep_outputs
from tailwise.model.runtime import open_session
from tailwise.model.scorer_graph import add_answers
from tailwise.prediction.rule import Rule
from tailwise.runs.outputs import Output, copy_out

TOLERANCE = 1e-4
_POOLED_TOLERANCE = 1e-2  # the least difference can move a token to its next level
_MOST_BYTES_IN_ONE_FILE = 1536 * 2**20  # the format ends at 2 GB


class Written(NamedTuple):
    files: list[Path]
    difference: float  # the largest in probability from `predict`, on made-up images


def write_onnx(
    model: Model, encoder: Encoder, rule: Rule, out: Output, outputs: tuple[str, ...]
) -> Written:
    spec, int8 = model.network.spec, encoder.precision == "int8"
    graph = _for_batches(model, encoder)
    prior, discarding = rule
    threshold = discarding.threshold if discarding else None
    add_answers(graph, model, prior.log, prior.log_expected, outputs, threshold)
    about = _metadata(model, rule, int8)
    probes = probe_images(spec.image_size).numpy()
    if encoder.finds_subject:
        add_box_output(graph, encoder.width)
    if isinstance(encoder, MultiViewEncoder):
        # A program that fits each image to a square still works, and this size leaves it detail.
        about |= {"resize": encoder.resize, "image_size": str(2 * spec.image_size)}
        probes = probe_images(2 * spec.image_size).numpy()[:, spec.image_size // 2 :]
    onnx.helper.set_model_props(graph, about)
    features = np.array(list(encoder.encode(np.asarray, list(probes.transpose(0, 3, 1, 2)))))
    scores, familiarity = model.scorer(features)
    logits = model.calibration.balanced_logits(scores)
    expected = np.stack([softmax(logits + log) for log in (prior.log, prior.log_expected)])

    tolerance = _POOLED_TOLERANCE if backbone_of(encoder) is not encoder else TOLERANCE

    def checked(file: Path) -> float:
        session = open_session(file, one_image=False)
        one, several = (session.run(None, {"images": batch}) for batch in (probes[:1], probes))
        gaps = (np.abs(found[:2] - expected[:, : len(found[0])]) for found in (one, several))
        difference = float(np.max([gap.max() for gap in gaps]))
        familiar = len(outputs) < 4 or np.allclose(several[3], familiarity, rtol=1e-3, atol=0.05)
        if not (difference <= tolerance and familiar):
            raise TailwiseError(
                f"The ONNX graph of {spec.name} differs from predict "
                f"{f'by {difference:.1e} in probability' if familiar else 'in familiarity'}, so it "
                "was not written. Upgrade torch and onnxruntime, or use another backbone."
            )
        return difference

    return _saved(graph, out, checked)


def _for_batches(model: Model, encoder: Encoder) -> onnx.ModelProto:
    """In standard operators. A float32 graph of one view takes a batch at once, as a GPU wants."""
    one_image = encoder.precision == "int8" or isinstance(encoder, MultiViewEncoder)
    graph = _backbone_graph(model.network, backbone_of(encoder), one_image)
    if isinstance(encoder, PooledEncoder):
        add_poolings(graph, encoder)
    if isinstance(encoder, MultiViewEncoder):
        views = encoder.views if isinstance(encoder, CascadeEncoder) else ()
        others = [_backbone_graph(view.network, own, one_image) for view, own in views]
        graph = views_graph(encoder, [graph, *others])
    keep_outputs(graph, ["features"])
    if one_image:
        for_any_batch(graph)
    return graph


def _backbone_graph(network: Network, backbone: Encoder, one_image: bool) -> onnx.ModelProto:
    graph = onnx.load_from_string(backbone.graph) if isinstance(backbone, GraphEncoder) else None
    if not graph or not (one_image or graph.graph.input[0].type.tensor_type.shape.dim[0].dim_param):
        graph = traced(restored_readout(network))
    in_standard_operators(graph)
    return graph


def _metadata(model: Model, rule: Rule, int8: bool) -> dict[str, str]:
    (prior, discarding), spec, limits = rule, model.network.spec, None
    if model.thresholds:
        limits = asdict(usual_abstention(model, prior))
    return {
        "classes": to_json(model.classes, None),
        "image_size": str(spec.image_size),
        "resize": spec.resize,
        "interpolation": "bicubic",
        "background": str(images.BACKGROUND[0]),
        "center_crop": str(images.CENTER_CROP),
        "jpeg_draft_side": str(images.draft_side(spec.image_size)),
        "prior": Path(prior.name).name,
        "costs": to_json(None if prior.costs is None else prior.costs.tolist(), None),
        "max_missed": to_json(discarding.max_missed if discarding else None),
        "calibrated": to_json(model.calibration.state == "fitted"),
        "precision": "int8" if int8 else "float32",
        "possible_classes": str(int(prior.possible.sum())),
        "thresholds": to_json(limits, None),
        "boxes": model.boxes,
    }


def _saved(graph: onnx.ModelProto, out: Output, checked: Callable[[Path], float]) -> Written:
    if sum(tensor.ByteSize() for tensor in graph.graph.initializer) <= _MOST_BYTES_IN_ONE_FILE:
        with out.writing() as scratch:
            scratch.write_bytes(graph.SerializeToString())
            return Written([out.path], checked(scratch))

    # The graph names the file of its weights, so both are made under their final names.
    beside = out.beside(f"{out.path.name}.data")
    out.path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.path.parent) as folder:
        file = Path(folder, out.path.name)
        onnx.save(graph, file, "protobuf", save_as_external_data=True, location=beside.path.name)
        difference = checked(file)
        out.path.unlink(missing_ok=True)  # an old graph must never meet the new weights
        copy_out(file.parent, {output.path.name: output for output in (beside, out)})
    return Written([out.path, beside.path], difference)
