"""Whether a blend is kept, on made-up scores of two classes."""

import numpy as np
import pytest

from tailwise.learning.learners.stacking import Stack

IMAGES, VISIT = 1000, 10


def stack(margins):
    """A margin is how far the true class's score is above the other's."""
    rows, scores = np.arange(IMAGES), np.zeros((IMAGES, 2, 1), np.float32)
    scores[:, 0, 0] = margins
    classes = np.stack([rows % 2, 1 - rows % 2], 1)
    return Stack(scores, classes, np.zeros((IMAGES, 2)), rows % 2, rows // VISIT, rows // VISIT % 5)


@pytest.fixture
def margins():
    return np.random.default_rng(0).normal(2, 2, IMAGES)


def test_a_real_gain_is_kept_and_noise_is_not(margins):
    assert stack(margins + 1).is_clearly_better_than(stack(margins))
    assert not stack(margins).is_clearly_better_than(stack(margins + 1))
    noise = np.random.default_rng(1).normal(0, 0.3, IMAGES)
    assert not stack(margins + noise).is_clearly_better_than(stack(margins))


def test_one_odd_visit_does_not_hide_a_gain_on_all_the_others(margins):
    better = margins + 1
    better[:VISIT] = -15
    assert stack(better).is_clearly_better_than(stack(margins))


def test_the_share_set_aside_is_the_background_above_all_but_a_twentieth_of_the_rest(margins):
    limit = np.quantile(-margins[1::2], 0.95)
    expected = (margins[::2] > limit).mean()
    assert stack(margins).share_set_aside(0) == pytest.approx(expected, abs=0.02)
