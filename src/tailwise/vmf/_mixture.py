"""One von Mises-Fisher distribution per class."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tailwise.vmf._bessel import log_normalizer, widened
from tailwise.vmf._distribution import VonMisesFisher
from tailwise.vmf._estimation import estimate_kappa


class VonMisesFisherMixture:
    """The density sum_j pi_j vMF(z; mu_j, kappa_j).

    Args:
        components: a `VonMisesFisher` whose batch is the classes.
        prior: (classes,) counts or probabilities.
    """

    def __init__(self, components: VonMisesFisher, prior: Tensor) -> None:
        if components.batch_shape != prior.shape or prior.ndim != 1:
            raise ValueError("components and prior must both have one entry per class")
        self.components = components
        self.prior = (prior / prior.sum()).to(components.loc)

    @classmethod
    def fit(
        cls, z: Tensor, y: Tensor, classes: int | None = None, *, exact: bool = False
    ) -> "VonMisesFisherMixture":
        """Estimate from features `z` and labels `y`. A class with no samples gets a prior of 0."""
        wide, dtype = widened(z)
        counts = torch.bincount(y, minlength=classes or 0)
        sums = wide.new_zeros(len(counts), z.shape[1]).index_add_(0, y, normalize(wide, dim=1))
        kappa = estimate_kappa(sums.norm(dim=1) / counts.clamp_min(1), z.shape[1], exact=exact)
        return cls(VonMisesFisher(sums.to(dtype), kappa.to(dtype)), counts)

    def log_prob(self, z: Tensor) -> Tensor:
        """The log density at unit vectors `z` (..., dim)."""
        return self._log_joint(z).logsumexp(-1).to(self.prior.dtype)

    def posterior(self, z: Tensor) -> Tensor:
        """P(class | z), of shape (..., classes)."""
        return self._log_joint(z).softmax(-1).to(self.prior.dtype)

    def _log_joint(self, z: Tensor) -> Tensor:
        kappa, _ = widened(self.components.concentration)
        cosine = z.to(kappa) @ self.components.loc.to(kappa).T
        return kappa * cosine - log_normalizer(kappa, self.components.dim) + self.prior.log()
