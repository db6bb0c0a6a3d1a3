"""The von Mises-Fisher distribution, as a `torch.distributions` class."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions import Beta, Distribution, constraints, register_kl
from torch.nn.functional import normalize

from tailwise.vmf._bessel import log_normalizer, mean_resultant, widened


class _UnitSphere(constraints.Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        close: Tensor = (value.norm(dim=-1) - 1).abs() < 1e-2
        return close


class VonMisesFisher(Distribution):
    """Density exp(kappa mu.z) / C_p(kappa) on the unit sphere; kappa = 0 is uniform.

    Args:
        loc: (..., dim). Only its direction mu counts.
        concentration: (...), kappa >= 0.
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "concentration": constraints.nonnegative,
    }
    support = _UnitSphere()

    def __init__(
        self, loc: Tensor, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        if loc.ndim == 0 or loc.shape[-1] < 2:
            raise ValueError("loc needs a last dimension of size 2 or more")
        loc = loc.to(torch.promote_types(loc.dtype, torch.float32))
        kappa = torch.as_tensor(concentration, dtype=loc.dtype, device=loc.device)
        batch = torch.broadcast_shapes(loc.shape[:-1], kappa.shape)
        self.dim = loc.shape[-1]
        self.loc = normalize(loc, dim=-1).expand(*batch, self.dim)
        self.concentration = kappa.expand(batch)
        super().__init__(batch, loc.shape[-1:], validate_args)

    def expand(
        self, batch_shape: Sequence[int], _instance: Distribution | None = None
    ) -> "VonMisesFisher":
        return VonMisesFisher(self.loc, self.concentration.expand(batch_shape), self._validate_args)

    @property
    def mean(self) -> Tensor:
        """E[z] = A_p(kappa) mu, which lies inside the sphere."""
        return mean_resultant(self.concentration, self.dim)[..., None] * self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        kappa, dtype = widened(self.concentration)
        return (kappa * (self.loc * value).sum(-1) - log_normalizer(kappa, self.dim)).to(dtype)

    def entropy(self) -> Tensor:
        kappa, dtype = widened(self.concentration)
        return (log_normalizer(kappa, self.dim) - kappa * mean_resultant(kappa, self.dim)).to(dtype)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(torch.Size(sample_shape))
        kappa = self.concentration.cpu().double().expand(shape[:-1])
        gap = _sample_gap(kappa.flatten(), self.dim).view(*shape[:-1], 1)
        tangent = torch.randn(shape, dtype=self.loc.dtype, device=self.loc.device)
        for _ in range(2):  # once leaves rounding along mu when the noise lies close to it
            along = (tangent * self.loc).sum(-1, keepdim=True)
            tangent = normalize(tangent - along * self.loc, dim=-1)
        cosine, sine = 1 - gap, (gap * (2 - gap)).clamp_min(0).sqrt()
        return normalize(cosine.to(tangent) * self.loc + sine.to(tangent) * tangent, dim=-1)


def _sample_gap(kappa: Tensor, dim: int) -> Tensor:
    """Draw 1 - mu.z by rejection (Wood 1994). At a large kappa, mu.z itself would round to 1."""
    if not kappa.isfinite().all():
        raise ValueError("cannot sample at an infinite or NaN concentration")
    half = kappa.new_tensor((dim - 1) / 2)
    b = (half / 2) / (kappa / 2 + torch.hypot(kappa / 2, half / 2))
    peak = 2 * b / (1 + b)
    gap = torch.full_like(kappa, math.nan)
    while len(todo := gap.isnan().nonzero()[:, 0]):
        beta, top = Beta(half, half).sample(todo.shape), peak[todo]
        proposal = 2 * b[todo] * beta / (1 - beta + b[todo] * beta)
        envelope = (1 + proposal / top - proposal) / (2 - top)
        log_acceptance = kappa[todo] * (top - proposal) + (dim - 1) * envelope.log()
        gap[todo] = proposal.where(torch.rand_like(beta).log() <= log_acceptance, math.nan)
    return gap


def _kl_divergence(p: VonMisesFisher, q: VonMisesFisher) -> Tensor:
    (kappa_p, dtype), (kappa_q, _) = widened(p.concentration), widened(q.concentration)
    cosine = torch.cosine_similarity(widened(p.loc)[0], widened(q.loc)[0], dim=-1)
    expected = mean_resultant(kappa_p, p.dim) * (kappa_p - kappa_q * cosine)
    return (expected - log_normalizer(kappa_p, p.dim) + log_normalizer(kappa_q, q.dim)).to(dtype)


register_kl(VonMisesFisher, VonMisesFisher)(_kl_divergence)
