"""Probabilistic contrastive learning (Du, Wang, Song and Huang, TPAMI 2024)."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tailwise.losses._base import (
    Counts,
    Form,
    Loss,
    check_contrastive,
    log_prior,
    widened_features,
    without_autocast,
)
from tailwise.vmf import estimate_kappa
from tailwise.vmf._bessel import change_and_ratio, log_normalizer_change, resultant_per_kappa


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
        z, y = self._widened(z), y.long()
        wants_gradient = z.requires_grad and torch.is_grad_enabled()
        with without_autocast(z), torch.no_grad():
            unit, inverse_length = _normalized(z)
            if self.training:
                self._update(unit, y)
            sums, kappa_squared, scale = self._classes(z.dtype)
            increase = (unit @ sums.T).mul_(scale).add_(self.temperature**-2)
            loss, slope = self._loss_and_slope(kappa_squared, increase, y[:, None])
            if not wants_gradient:
                return loss
            # Taken now: a backward pass would need its own copy of the sums, as they change.
            gradient = slope.mul_(scale / (2 * len(z))) @ sums
            radial = torch.linalg.vecdot(gradient, unit)[:, None]
            gradient.addcmul_(unit, radial, value=-1).mul_(inverse_length)
        attached: Tensor = _KnownGradient.apply(z, loss, gradient)
        return attached

    def logits(self, z: Tensor) -> Tensor:
        """l (batch x classes), without the prior. Changes nothing."""
        with without_autocast(z):
            unit, _ = _normalized(self._widened(z))
            sums, kappa_squared, scale = self._classes(unit.dtype)
            increase = unit @ (sums * scale[:, None]).T + self.temperature**-2
            return log_normalizer_change(kappa_squared, increase, self.dim)

    def end_epoch(self) -> None:
        """Forget the epoch before the one that has just ended."""
        self.window_sum.copy_(self.epoch_sum)
        self.window_count.copy_(self.epoch_count)
        self.epoch_sum.zero_()
        self.epoch_count.zero_()

    def extra_repr(self) -> str:
        return f"dim={self.dim}, temperature={self.temperature}, form={self.form}"

    def _widened(self, z: Tensor) -> Tensor:
        if z.ndim != 2 or z.shape[1] != self.dim:
            raise ValueError(f"z must have shape (batch, {self.dim}), not {tuple(z.shape)}")
        z = widened_features(z, self.temperature)
        return z.to(torch.promote_types(z.dtype, self.window_sum.dtype))

    def _update(self, z: Tensor, y: Tensor) -> None:
        # A step that overflows in half precision is skipped by the scaler; it must not stay here.
        finite = z.sum(1).isfinite().long()
        z = z.nan_to_num(0).to(self.window_sum.dtype)
        self.window_sum.index_add_(0, y, z)
        self.epoch_sum.index_add_(0, y, z)
        self.window_count.index_add_(0, y, finite)
        self.epoch_count.index_add_(0, y, finite)

    def _classes(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Per class: its sum, kappa^2, and the scale that takes sum.z to 2 kappa mu.z / tau."""
        sums = self.window_sum.to(dtype)
        length = sums.norm(dim=1)
        kappa = estimate_kappa(length / self.window_count.clamp_min(1), self.dim)
        return sums, kappa.square(), 2 / self.temperature * kappa / length.clamp_min(1e-12)

    def _loss_and_slope(
        self, kappa_squared: Tensor, increase: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean loss, and twice each row's derivative in the increase of kappa^2."""
        logits, ratio = change_and_ratio(kappa_squared, increase, self.dim)
        log_posterior = logits.add_(self.log_prior).log_softmax(1)
        losses, pull = -log_posterior.gather(1, y), ratio.gather(1, y)
        if self.form == "outside":
            pull = resultant_per_kappa(kappa_squared, self.dim)[y]
            attraction = pull * (increase.gather(1, y) - self.temperature**-2) / 2
            losses += logits.gather(1, y) - attraction
        return losses.mean(), log_posterior.exp_().mul_(ratio).scatter_add_(1, y, -pull)


def _normalized(z: Tensor) -> tuple[Tensor, Tensor]:
    inverse_length = z.norm(dim=1, keepdim=True).clamp_min(1e-12).reciprocal()
    return z * inverse_length, inverse_length


class _KnownGradient(torch.autograd.Function):
    """Joins a loss to z in the graph, given its gradient."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        return outer * ctx.saved_tensors[0], None, None
