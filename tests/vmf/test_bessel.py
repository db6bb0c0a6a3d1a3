import mpmath as mp
import oracles
import pytest
import torch

from tailwise.vmf import estimate_kappa, log_normalizer, mean_resultant

DIMS = [2, 3, 4, 5, 8, 17, 33, 49, 50, 51, 64, 128, 129, 384, 1024, 2047, 4096]
KAPPAS = [0, 1e-8, 1e-3, 0.5, 1, 3, 7, 12, 20, 35, 60, 119, 300, 1e3, 3e3, 1e4, 1e5, 1e6]


@pytest.mark.parametrize("dim", DIMS)
def test_float64_agrees_with_mpmath(dim):
    kappa = torch.tensor(KAPPAS, dtype=torch.float64, requires_grad=True)
    log_c, resultant = log_normalizer(kappa, dim), mean_resultant(kappa, dim)
    (slope,) = torch.autograd.grad(log_c.sum(), kappa)
    (curvature,) = torch.autograd.grad(resultant.sum(), kappa)
    for i, value in enumerate(KAPPAS):
        exact = oracles.resultant(dim, value)
        assert log_c[i].item() == pytest.approx(float(oracles.log_c(dim, value)), 1e-10, 1e-10)
        assert resultant[i].item() == pytest.approx(float(exact), rel=1e-10, abs=0)
        assert slope[i].item() == pytest.approx(float(exact), rel=1e-10, abs=0)
        riccati = 1 - exact**2 - (dim - 1) * exact / value if value else 1 / dim
        assert curvature[i].item() == pytest.approx(float(riccati), abs=1e-10)


def test_the_oracle_is_the_bessel_definition():
    definition = mp.log((2 * mp.pi) ** 3.5 * mp.besseli(2.5, 9) / mp.mpf(9) ** 2.5)
    assert mp.almosteq(oracles.log_c(7, 9), definition, 1e-25)
    assert mp.almosteq(oracles.summed_near_peak(200, mp.mpf(10**6)), mp.hyp0f1(200, 10**6), 1e-25)


@pytest.mark.parametrize("function", [log_normalizer, mean_resultant])
@pytest.mark.parametrize("dim", [2, 3, 128])
def test_gradcheck(function, dim):
    kappa = torch.tensor([0.01, 2, 90], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda k: function(k, dim), kappa)
    assert torch.autograd.gradgradcheck(lambda k: function(k, dim), kappa)


def test_half_precision_is_widened():
    result = log_normalizer(torch.tensor([6e4], dtype=torch.float16), 128)
    assert result.dtype == torch.float32
    assert result.item() == pytest.approx(float(oracles.log_c(128, 6e4)))


@pytest.mark.parametrize("dim", [2, 3, 72, 1024])
@pytest.mark.parametrize("kappa", [0, 0.1, 3, 200, 5e4])
def test_exact_estimate_inverts_the_mean_resultant(dim, kappa):
    length = float(oracles.resultant(dim, kappa))
    assert estimate_kappa(length, dim, exact=True).item() == pytest.approx(kappa, rel=1e-7)
    assert estimate_kappa(length, dim).item() == pytest.approx(kappa, rel=0.07)


@pytest.mark.parametrize("exact", [False, True])
def test_one_sample_is_capped(exact):
    assert estimate_kappa(1.0, 128, exact=exact) == 1e5


def test_one_dimension_is_refused():
    with pytest.raises(ValueError, match="from 2 up"):
        log_normalizer(1.0, 1)
