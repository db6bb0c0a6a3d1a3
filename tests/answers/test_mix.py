import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from tailwise.answers.counting.mix import em_mix, estimate_mix


def gaussian_logits(counts, separation):
    """The exact log likelihoods of unit Gaussians at the corners of a simplex."""
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(0).normal(size=(len(labels), len(counts)))
    return np.float32(separation * (noise + separation * np.eye(len(counts))[labels]))


def test_em_finds_the_optimum_that_a_general_optimiser_does():
    logits = gaussian_logits([200, 40, 5, 60], 1.5)

    def cost(free):
        log_mix = free - logsumexp(free)
        return -logsumexp(logits.astype(float) + log_mix, 1).sum() - log_mix.sum()

    assert em_mix(logits) == pytest.approx(softmax(minimize(cost, np.zeros(4)).x), abs=1e-3)


@pytest.mark.parametrize("training", [[50] * 6, [600, 300, 100, 50, 20, 5]])
def test_a_clear_mix_is_kept_whatever_the_training_mix(training):
    counts = np.array([30, 900, 0, 300, 10, 600])
    mix = estimate_mix(gaussian_logits(counts, 5), training)
    assert mix == pytest.approx(counts / counts.sum(), abs=0.005)


def test_a_models_own_bias_is_not_taken_for_a_shift():
    bias = np.float32(np.random.default_rng(1).normal(0, 0.3, 30))
    logits = gaussian_logits([200] * 30, 2.5) + bias
    assert np.log(estimate_mix(logits, [50] * 30)).std() < np.log(em_mix(logits)).std() / 3


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.booleans(), min_size=1, max_size=6), st.integers(1, 9), st.floats(0, 1e4))
def test_any_input_gives_a_mix_of_the_possible_classes(ruled_out, images, scale):
    out = np.array([False, *ruled_out])
    logits = scale * np.random.default_rng(0).standard_normal((images, len(out)), np.float32)
    mix = estimate_mix(np.where(out, -np.inf, logits), list(range(1, len(out) + 1)))
    assert float(mix.sum()) == pytest.approx(1)
    assert (mix == 0).tolist() == out.tolist()
