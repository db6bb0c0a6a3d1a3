"""The von Mises-Fisher distribution on the unit sphere, in every dimension from 2 up."""

from tailwise.vmf._bessel import log_normalizer, mean_resultant
from tailwise.vmf._distribution import VonMisesFisher
from tailwise.vmf._estimation import estimate_kappa, fit
from tailwise.vmf._mixture import VonMisesFisherMixture

__all__ = [
    "VonMisesFisher",
    "VonMisesFisherMixture",
    "estimate_kappa",
    "fit",
    "log_normalizer",
    "mean_resultant",
]
