import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import vonmises_fisher

from tailwise.arrays import normalize
from tailwise.learning.learners.closed_form import closed_form
from tailwise.learning.learners.density import fit_density


def fitted(whitened):
    labels = np.arange(60) % 3
    hidden = 4 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(60, 3))
    return fit_density(hidden, labels, 3, whitened), normalize(hidden)


def test_it_is_the_mixtures_density_over_the_uniform_one():
    density, points = fitted(whitened=False)
    components = zip(normalize(density.weight.astype(float)), density.concentration, strict=True)
    logs = [vonmises_fisher(mu, float(k)).logpdf(points) for mu, k in components]
    assert density(7 * points) == pytest.approx(logsumexp(logs, 0, b=4 * np.pi), abs=1e-4)


def test_a_long_whitened_vector_is_less_familiar_and_a_short_one_gains_little():
    density, points = fitted(whitened=True)
    typical = density.radius * points
    logs = [
        vonmises_fisher(mu, 100).logpdf(points) for mu in normalize(density.weight.astype(float))
    ]
    assert density(typical) == pytest.approx(logsumexp(logs, 0, b=4 * np.pi), abs=1e-3)
    assert density.concentration == pytest.approx(fitted(whitened=False)[0].concentration)
    assert (density(2 * typical) < density(typical)).all()
    assert density(typical / 2) == pytest.approx(density(typical / 100), abs=1e-4)
    assert density(np.zeros((1, 3))) < density(typical).min()


def test_noise_is_stranger_than_new_subjects_of_classes_that_were_learnt_from_bursts():
    random, width = np.random.default_rng(0), 400
    centres, shared = 0.4 * random.normal(size=(6, width)), random.normal(size=(20, width))

    def subjects(labels):
        usual = random.normal(size=(len(labels), 20)) @ shared / 5
        return centres[labels] + usual + 0.7 * random.normal(size=usual.shape)

    labels = np.arange(6).repeat([12, 8, 3, 2, 2, 2])
    frames = subjects(labels).repeat(5, 0) + 0.05 * random.normal(size=(5 * len(labels), width))
    head = closed_form(frames.astype(np.float32), labels.repeat(5), 6)
    density = fit_density(head.embed(frames), labels.repeat(5), 6, whitened=True)
    new = density(head.embed(subjects(np.arange(120) % 6)))
    noise = density(head.embed(2 * random.normal(size=(50, width))))
    assert noise.max() < np.quantile(new, 0.05)
