"""Probabilistic contrastive learning (Du, Wang, Song and Huang, TPAMI 2024)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tailwise.losses._base import Counts, Form, Loss, check_contrastive, log_prior, without_autocast
from tailwise.vmf import estimate_kappa
from tailwise.vmf._bessel import log_normalizer_change, resultant_per_kappa


class ProCoLoss(Loss):
    """The supervised contrastive loss over infinitely many pairs from a von Mises-Fisher mixture.

    Class j's logit is l_j = log C_p(|kappa_j mu_j + z / tau|) - log C_p(kappa_j). The inside form
    is the cross-entropy of l + log(pi); the outside form is
    -A_p(kappa_y) mu_y.z / tau + logsumexp(l + log(pi)).

    mu and kappa come from the features of the previous epoch and of this one so far, so call
    `end_epoch` after each. A class that was in neither is uniform. These statistics are buffers
    and, like BatchNorm's, belong to one process.

    Args:
        class_counts: images per class, as the loss will see them after any sampler.
        dim: the size of z.
        temperature: tau.
        form: "inside" or "outside".
    """

    log_prior: Tensor
    window_sum: Tensor
    window_count: Tensor
    epoch_sum: Tensor
    epoch_count: Tensor

    def __init__(
        self, class_counts: Counts, dim: int = 128, temperature: float = 0.1, form: Form = "inside"
    ) -> None:
        super().__init__()
        check_contrastive(temperature, form)
        if dim < 2:
            raise ValueError(f"dim must be 2 or more, not {dim}")
        self.dim, self.temperature, self.form = dim, temperature, form
        prior = log_prior(class_counts)
        self.register_buffer("log_prior", prior)
        for span in ("window", "epoch"):
            self.register_buffer(f"{span}_sum", prior.new_zeros(len(prior), dim))
            self.register_buffer(f"{span}_count", torch.zeros_like(prior, dtype=torch.long))

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        """The mean loss of z (batch x dim). In training mode, z first joins the statistics."""
        if y.shape != z.shape[:1] or y.is_floating_point():
            raise ValueError(f"y must hold one class index for each of the {len(z)} rows of z")
        with without_autocast(z):
            z, y = self._normalized(z), y.long()
            if self.training:
                self._update(z.detach(), y)
            kappa_squared, increase = self._tilt(z)
            logits = log_normalizer_change(kappa_squared, increase, self.dim) + self.log_prior
            if self.form == "inside":
                return cross_entropy(logits, y)
            own = (increase.gather(1, y[:, None])[:, 0] - self.temperature**-2) / 2
            attraction = own * resultant_per_kappa(kappa_squared, self.dim)[y]
            return (logits.logsumexp(1) - attraction).mean()

    def logits(self, z: Tensor) -> Tensor:
        """l (batch x classes), without the prior. Changes nothing."""
        with without_autocast(z):
            return log_normalizer_change(*self._tilt(self._normalized(z)), self.dim)

    def end_epoch(self) -> None:
        """Forget the epoch before the one that has just ended."""
        self.window_sum.copy_(self.epoch_sum)
        self.window_count.copy_(self.epoch_count)
        self.epoch_sum.zero_()
        self.epoch_count.zero_()

    def extra_repr(self) -> str:
        return f"dim={self.dim}, temperature={self.temperature}, form={self.form}"

    def _normalized(self, z: Tensor) -> Tensor:
        if z.ndim != 2 or z.shape[1] != self.dim:
            raise ValueError(f"z must have shape (batch, {self.dim}), not {tuple(z.shape)}")
        z = z.to(torch.promote_types(z.dtype, self.window_sum.dtype))
        unit: Tensor = z * z.norm(dim=1, keepdim=True).clamp_min(1e-12).reciprocal()
        return unit

    def _update(self, z: Tensor, y: Tensor) -> None:
        # A step that overflows in half precision is skipped by the scaler; it must not stay here.
        finite = z.sum(1).isfinite().long()
        z = z.nan_to_num(0).to(self.window_sum.dtype)
        self.window_sum.index_add_(0, y, z)
        self.epoch_sum.index_add_(0, y, z)
        self.window_count.index_add_(0, y, finite)
        self.epoch_count.index_add_(0, y, finite)

    def _tilt(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """kappa^2 per class, and its increase 2 kappa mu.z / tau + 1 / tau^2 per row and class."""
        sums = self.window_sum.to(z.dtype)
        length = sums.norm(dim=1)
        kappa = estimate_kappa(length / self.window_count.clamp_min(1), self.dim)
        # A new tensor, so that a second call before the backward pass cannot change this one.
        scaled = sums * (2 / self.temperature * kappa / length.clamp_min(1e-12))[:, None]
        return kappa.square(), (z @ scaled.T).add_(self.temperature**-2)
