"""The supervised contrastive loss (Khosla et al., NeurIPS 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tailwise.losses._base import Form, Loss, check_contrastive, widened_features, without_autocast


class SupConLoss(Loss):
    """Pulls each anchor towards the others of its class in the batch, and from the rest.

    With q_ip = exp(z_i.z_p / tau) / sum over a != i of exp(z_i.z_a / tau), the outside form is
    the mean over positives p of -log(q_ip), and the inside form is -log of the mean of q_ip.
    Anchors with no positive are left out; a batch of them gives 0.

    Call it with z (batch x dim), which it normalises, and labels y. Concatenate several views.
    """

    def __init__(self, temperature: float = 0.1, form: Form = "outside") -> None:
        super().__init__()
        check_contrastive(temperature, form)
        self.temperature, self.form = temperature, form

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        with without_autocast(z):
            z = normalize(widened_features(z, self.temperature), dim=1)
            excluded = torch.finfo(z.dtype).min / 4
            itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
            log_q = (z @ z.T / self.temperature).masked_fill(itself, excluded).log_softmax(1)
            positive = (y[:, None] == y) & ~itself
            has_positive, positives = positive.any(1), positive.sum(1).clamp_min(1).to(z.dtype)
            if self.form == "inside":
                losses = positives.log() - log_q.where(positive, excluded).logsumexp(1)
            else:
                losses = -log_q.where(positive, 0).sum(1) / positives
            return losses.where(has_positive, 0).sum() / has_positive.sum().clamp_min(1)
