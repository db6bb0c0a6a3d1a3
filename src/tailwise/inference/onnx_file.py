"""A model as one ONNX file, checked against PyTorch before it is kept."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.data import images
from tailwise.decisions.priors import Prior
from tailwise.errors import TailwiseError
from tailwise.features.prepared import probe_images, trace
from tailwise.features.runtime import open_session
from tailwise.files import replacing, to_json
from tailwise.models.model import Model
from tailwise.models.readout import Readout

TOLERANCE = 1e-4


class _Graph(nn.Module):
    offset: Tensor

    def __init__(self, model: Model, prior: Prior) -> None:
        super().__init__()
        self.backbone, self.head = Readout(model.backbone, model.taps), model.scorer.head
        self.scale = model.calibration.scale
        offset = torch.tensor(model.calibration.bias) + prior.log
        self.register_buffer("offset", offset.clamp_min(-1e30))

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.backbone(images.permute(0, 3, 1, 2)))
        return (self.scale * scores + self.offset).softmax(1)


def write_onnx(model: Model, prior: Prior, path: Path) -> float:
    """Returns the largest difference in probability from PyTorch, on made-up images."""
    spec, graph = model.backbone.spec, _Graph(model, prior).requires_grad_(False).eval()
    probes = probe_images(spec.image_size)
    program = trace(graph, probes[:2], spec.name, "images", "probabilities")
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
        session = open_session(scratch, one_image=False)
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
