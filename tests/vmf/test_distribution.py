import math

import oracles
import pytest
import torch
from scipy import stats
from torch.distributions import kl_divergence

from tailwise.vmf import VonMisesFisher, VonMisesFisherMixture, fit


@pytest.mark.parametrize("dim", [2, 3, 9])
def test_density_and_entropy_match_scipy(dim):
    ours = VonMisesFisher(torch.randn(dim, dtype=torch.float64), 7.0)
    theirs, z = stats.vonmises_fisher(ours.loc.numpy(), 7.0), ours.sample((5,))
    assert ours.log_prob(z).numpy() == pytest.approx(theirs.logpdf(z.numpy()))
    assert ours.entropy().item() == pytest.approx(theirs.entropy())


@pytest.mark.parametrize("kappa", [0.5, 20, 1e4])
def test_sampled_cosines_follow_the_closed_form_on_the_sphere(kappa):
    distribution = VonMisesFisher(torch.randn(3, dtype=torch.float64), kappa)
    cosine = distribution.sample((5000,)) @ distribution.loc
    uniform = ((kappa * (cosine - 1)).exp() - math.exp(-2 * kappa)) / -math.expm1(-2 * kappa)
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


@pytest.mark.parametrize(("dim", "kappa"), [(2, 0), (2, 3), (5, 10), (128, 80), (128, 1e5)])
def test_sample_mean(dim, kappa):
    distribution = VonMisesFisher(torch.randn(dim), kappa)
    z = distribution.sample((20000,))
    expected = float(oracles.resultant(dim, kappa)) * distribution.loc
    torch.testing.assert_close(z.norm(dim=1), torch.ones(len(z)))
    torch.testing.assert_close(distribution.mean, expected)
    torch.testing.assert_close(z.mean(0), expected, atol=0.02, rtol=0)


def test_batches_broadcast():
    distribution = VonMisesFisher(torch.randn(4, 1, 6), torch.tensor([0.0, 1, 50]))
    assert distribution.sample((2,)).shape == (2, 4, 3, 6)
    assert distribution.log_prob(distribution.sample()).shape == (4, 3)
    assert distribution.expand((5, 4, 3)).entropy().shape == (5, 4, 3)


def test_kl_is_the_mean_log_ratio():
    p, q = VonMisesFisher(torch.randn(6), 12.0), VonMisesFisher(torch.randn(6), 3.0)
    z = p.sample((50000,))
    sampled = (p.log_prob(z) - q.log_prob(z)).mean().item()
    assert kl_divergence(p, q) == pytest.approx(sampled, abs=0.03)
    assert kl_divergence(p, p) == pytest.approx(0, abs=1e-6)


def test_exact_fit_matches_scipy_where_that_works():
    z = VonMisesFisher(torch.randn(4, dtype=torch.float64), 6.0).sample((300,))
    direction, kappa = stats.vonmises_fisher.fit(z.numpy())
    assert fit(z, exact=True).concentration.item() == pytest.approx(kappa)
    assert fit(z).loc.numpy() == pytest.approx(direction)


def test_mixture_is_bayes_rule_and_tolerates_an_absent_class():
    z = VonMisesFisher(torch.randn(2, 3, dtype=torch.float64), 9.0).sample((40,))
    z, y = torch.cat([z[:, 0], z[:10, 1]]), torch.tensor([0] * 40 + [1] * 10)
    mixture = VonMisesFisherMixture.fit(z, y, classes=3, exact=True)
    parts = [stats.vonmises_fisher(*stats.vonmises_fisher.fit(z[y == j].numpy())) for j in (0, 1)]
    first, second = 0.8 * parts[0].pdf(z.numpy()), 0.2 * parts[1].pdf(z.numpy())
    assert mixture.log_prob(z).exp().numpy() == pytest.approx(first + second)
    assert mixture.posterior(z)[:, 0].numpy() == pytest.approx(first / (first + second))
    assert not mixture.posterior(z)[:, 2].any()


@pytest.mark.parametrize("kappa", [1e17, 1e30, 1e308])
def test_a_huge_concentration_is_sampled_with_its_tiny_spread(kappa):
    pole = torch.tensor([0, 0, 1], dtype=torch.float64)
    z = VonMisesFisher(pole, kappa).sample((2000,))
    assert stats.kstest(z[:, 0] * math.sqrt(kappa), "norm").pvalue > 0.001
