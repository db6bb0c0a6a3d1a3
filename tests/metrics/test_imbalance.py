import numpy as np
import pytest

from tailwise.metrics import imbalance_measures, long_tailed_subset
from tailwise.metrics._imbalance import shot_groups


def test_worked_example():
    expected = {
        "imbalance_factor": 100,
        "std": 208.6564,
        "mean_median_ratio": 5.0909,
        "gini": 0.683,
    }
    assert imbalance_measures([5, 500, 50, 5]) == pytest.approx(expected, abs=5e-5)


def test_shot_group_limits():
    assert shot_groups([101, 100, 20, 19], (20, 100)).tolist() == [
        "many",
        "medium",
        "medium",
        "few",
    ]


@pytest.mark.parametrize(
    ("classes", "factor", "total"), [(100, 100, 10847), (10, 100, 12406), (100, 50, 12608)]
)
def test_the_sizes_of_cifar_lt(classes, factor, total):
    assert len(long_tailed_subset(np.arange(50000) % classes, factor)) == total


def test_step_profile_on_text_labels():
    labels = np.array(list("abcd") * 20)
    rows = long_tailed_subset(labels, 10, profile="step")
    assert np.unique(labels[rows], return_counts=True)[1].tolist() == [20, 20, 2, 2]
    assert len(set(rows)) == len(rows)


def test_too_few_images_is_an_error():
    with pytest.raises(ValueError, match="class 0 has 2 images"):
        long_tailed_subset([0, 0, 1, 1], 2, largest=3)
