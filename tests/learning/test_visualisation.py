from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.stats import vonmises_fisher

from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry
from tailwise.learning.visualisation import linear_templates, on_sphere, shown_classes
from tailwise.model.scorer import Head, HeadSpec
from tailwise.report.comparison_charts import RING_SHARE, ring_cosine, sphere


def linear_head(weight):
    classes, width = weight.shape
    nothing = np.zeros(classes, np.float32)
    weights = {"center": np.zeros(width, np.float32), "transform": np.float32(1)}
    weights |= {"classifier.weight": weight, "classifier.bias": nothing, "absent": nothing}
    return Head(HeadSpec("linear", width, classes, 1.0, False, 0), weights)


def test_the_shown_classes_span_the_sizes_and_were_all_scored():
    shown = shown_classes(np.arange(1, 100), list(range(100)))
    assert (len(set(shown)), shown[0], shown[-1]) == (10, 99, 1)
    assert shown == sorted(shown, reverse=True)


def test_the_sphere_recovers_distributions_that_were_hidden_in_more_dimensions():
    random, kappas = np.random.default_rng(0), [10, 20, 40, 80]
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5
    draws = [vonmises_fisher(*one).rvs(100, random) for one in zip(corners, kappas, strict=True)]
    features = np.vstack(draws) @ np.linalg.qr(random.normal(size=(16, 3))).Q.T
    images = ImageSet.of_arrays(features.astype(np.float32), np.arange(400) // 100, 4)
    found = on_sphere(linear_head(np.ones((4, 16), np.float32)), images, [0, 1, 2, 3])
    assert [one.kappa for one in found] == pytest.approx(kappas, rel=0.25)
    means = np.array([one.mean for one in found])
    np.testing.assert_allclose(means @ means.T, corners @ corners.T, atol=0.12)


@pytest.mark.charts
@pytest.mark.parametrize("features", [np.ones((2, 8)), np.eye(8)[:2]], ids=["alike", "apart"])
def test_two_classes_of_one_image_can_be_drawn(features):
    images = ImageSet.of_arrays(features.astype(np.float32), np.arange(2), 2)
    found = on_sphere(linear_head(np.ones((2, 8), np.float32)), images, [0, 1])
    drawn = sphere([one._asdict() | {"name": "_a", "train": 1} for one in found])
    assert "nan" not in drawn
    assert drawn.count("_a (1)") == 2


@pytest.mark.parametrize("kappa", [0.01, 2, 300])
def test_a_ring_holds_its_share_of_the_distribution(kappa):
    heights = vonmises_fisher([0, 0, 1], kappa).rvs(20_000, np.random.default_rng(0))[:, 2]
    assert (heights > ring_cosine(kappa)).mean() == pytest.approx(RING_SHARE, abs=0.015)


def test_the_templates_of_a_linear_classifier_on_pixels_are_its_weights(tmp_path):
    random = np.random.default_rng(0)

    def blocky(values):
        return np.kron(values, np.ones((8, 8), values.dtype))

    pixels = blocky(random.integers(0, 256, (300, 3, 4, 4), np.uint8))
    weight = blocky(random.normal(size=(3, 4, 4)).astype(np.float32)).ravel()
    entries = [Entry(str(tmp_path / f"{number}.png"), "a") for number in range(len(pixels))]
    for entry, image in zip(entries, pixels, strict=True):
        Image.fromarray(image.transpose(1, 2, 0)).save(entry.path)
    images = ImageSet.of(entries, ["a", "b"])
    images = replace(images, matrix=pixels.reshape(300, -1).astype(np.float32))
    (drawn,) = linear_templates(linear_head(np.stack([weight, -weight])), images, [1], "whole")
    assert np.corrcoef(np.asarray(drawn).transpose(2, 0, 1).ravel(), -weight)[0, 1] > 0.95
