"""A head while it trains."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from tailwise.learning.hardware import quickest_float
from tailwise.model.scorer import Head, HeadSpec

_LEAST_WIDTH_FOR_BF16 = 256


class TrainableHead(nn.Module):
    """Computes what `Head` does, with gradients."""

    center: Tensor
    transform: Tensor
    absent: Tensor

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.spec, width = spec, spec.features
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("transform", torch.eye(width) if spec.whitened else torch.tensor(1.0))
        self.register_buffer("absent", torch.zeros(spec.classes))
        self.reads_whitened = False  # its source has applied `center` and `transform` already
        self.mlp = None
        if spec.mlp_width:
            last = nn.Linear(spec.mlp_width, width, bias=False)
            nn.init.zeros_(last.weight)
            self.mlp = nn.Sequential(nn.Linear(width, spec.mlp_width), nn.GELU(), last)
        self.classifier = nn.Linear(width, spec.classes, bias=spec.kind == "linear")

    def forward(self, features: Tensor) -> Tensor:
        return self.classify(self.embed(features))

    def embed(self, features: Tensor) -> Tensor:
        """What both branches see. Columns beyond the head's own are not read."""
        hidden = features[..., : self.spec.features]
        if not self.reads_whitened:
            centred = hidden - self.center
            hidden = centred @ self.transform if self.spec.whitened else centred * self.transform
        if self.mlp is None:
            return hidden
        with self._quickly(hidden):
            correction: Tensor = self.mlp(hidden)
        return hidden + correction

    def classify(self, hidden: Tensor) -> Tensor:
        weight, bias = self.classifier.weight, self.absent
        if self.spec.kind == "cosine":
            directions, weight = normalize(hidden, dim=1), normalize(weight, dim=1)
            with self._quickly(hidden):
                cosines = linear(directions, weight)
            return bias.add(cosines, alpha=self.spec.scale)
        return linear(hidden, weight, bias + self.classifier.bias)

    def _quickly(self, hidden: Tensor) -> AbstractContextManager[object]:
        """A wide head starts near its goal, so its steps can do with a few digits."""
        is_wide = self.mlp is not None and self.spec.features >= _LEAST_WIDTH_FOR_BF16
        if is_wide and self.training and hidden.is_cpu and quickest_float() == torch.bfloat16:
            return torch.autocast("cpu", torch.bfloat16)
        return nullcontext()

    def linear_weight(self) -> Tensor:
        """A linear head's W, in the units of the features as they were given."""
        return self.classifier.weight * self.transform

    @torch.no_grad()
    def start_from(self, start: Head) -> None:
        """A class that `start` cannot point at keeps its random direction."""
        weights = {name: torch.from_numpy(array) for name, array in start.weights.items()}
        if self.spec.kind == "cosine":
            pointing = weights["classifier.weight"]
            known = pointing.norm(dim=1, keepdim=True) > 0
            weights["classifier.weight"] = pointing.where(known, self.classifier.weight.cpu())
        self.load_state_dict(self.state_dict() | weights)

    def finished(self) -> Head:
        return Head(self.spec, {name: w.cpu().numpy() for name, w in self.state_dict().items()})
