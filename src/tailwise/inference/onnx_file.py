"""A model as one ONNX file, checked against PyTorch before it is kept."""

import contextlib
import io
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from tailwise.data import images
from tailwise.decisions.priors import Prior
from tailwise.errors import TailwiseError, first_line
from tailwise.files import replacing, to_json
from tailwise.models.model import Model

TOLERANCE = 1e-4


class _Graph(nn.Module):
    offset: Tensor

    def __init__(self, model: Model, prior: Prior) -> None:
        super().__init__()
        self.backbone, self.head = model.backbone, model.scorer.head
        self.scale = model.calibration.scale
        offset = torch.tensor(model.calibration.bias) + prior.log
        self.register_buffer("offset", offset.clamp_min(-1e30))

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.backbone(images.permute(0, 3, 1, 2)))
        return (self.scale * scores + self.offset).softmax(1)


def write_onnx(model: Model, prior: Prior, path: Path) -> float:
    """Returns the largest difference in probability from PyTorch, on made-up images."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise TailwiseError(
            "Export needs the 'onnx' extra: pip install onnx onnxscript onnxruntime"
        ) from error

    spec, graph = model.backbone.spec, _Graph(model, prior).requires_grad_(False).eval()
    probes = _probe_images(spec.image_size)
    program = _trace(graph, probes[:2], spec.name)
    program.model.metadata_props.update(
        classes=to_json(model.classes, None),
        image_size=str(spec.image_size),
        resize=spec.resize,
        interpolation="bicubic",
        background=str(images.BACKGROUND[0]),
        center_crop=str(images.CENTER_CROP),
        jpeg_draft_side=str(images.draft_side(spec.image_size)),
        prior=Path(prior.name).name,
        calibrated=to_json(model.calibration.state == "fitted"),
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = max(
            float(
                np.abs(session.run(None, {"images": batch.numpy()})[0] - graph(batch).numpy()).max()
            )
            for batch in (probes[:1], probes)
        )
        if not difference <= TOLERANCE:
            raise TailwiseError(
                f"The ONNX graph of {spec.name} differs from PyTorch by {difference:.1e} in "
                "probability, so it was not written. Upgrade torch and onnxruntime, or use "
                "another backbone."
            )
    return difference


def _trace(graph: _Graph, example: Tensor, name: str) -> torch.onnx.ONNXProgram:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=["images"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise TailwiseError(
            f"PyTorch cannot export {name} ({cause}). Use another backbone."
        ) from error
    assert program is not None
    return program


def _probe_images(size: int) -> Tensor:
    """Blobs from coarse to fine. Plain noise would leave most models sure of one class."""
    generator = torch.Generator().manual_seed(0)
    blobs = [
        interpolate(torch.rand(1, 3, side, side, generator=generator), size, mode="bilinear")
        for side in (2, 4, 8, 16, 32)
    ]
    return (255 * torch.cat(blobs)).byte().permute(0, 2, 3, 1).contiguous()
