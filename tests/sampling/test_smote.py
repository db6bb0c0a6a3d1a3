import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestNeighbors

from tailwise.sampling import smote
from tailwise.sampling._smote import Interpolator


def test_points_lie_between_an_image_and_a_near_neighbour():
    x, y = torch.randn(260, 6), torch.tensor([0] * 250 + [1] * 10)
    new_x, new_y = smote(x, y, neighbors=2)
    assert new_y.bincount().tolist() == [250, 250]
    assert torch.equal(new_x[:260], x)
    rare = x[250:].numpy()
    nearest = NearestNeighbors(n_neighbors=2).fit(rare).kneighbors()[1]
    starts, ends = rare.repeat(2, 0), rare[nearest.flatten()]
    for point in new_x[260:].numpy():
        detour = np.linalg.norm([point - starts, point - ends], axis=2).sum(0)
        assert (detour - np.linalg.norm(starts - ends, axis=1)).min() < 1e-5


def test_pixels_and_classes_of_one_and_two():
    x = (
        torch.tensor([9] * 6 + [50, 100, 200], dtype=torch.uint8)
        .view(9, 1, 1, 1)
        .expand(9, 3, 2, 2)
    )
    new_x, new_y = smote(x, torch.tensor([0] * 6 + [1, 2, 2]))
    assert new_x.shape == (18, 3, 2, 2)
    assert (new_x[new_y == 1] == 50).all()
    assert len(new_x[new_y == 2].unique()) == 6
    assert new_x[new_y == 2].aminmax() == (100, 200)


def test_batches_are_as_synthetic_as_the_whole_would_be():
    x, y = torch.randn(50, 3), torch.tensor([0] * 40 + [1] * 10)
    rows = torch.arange(50).repeat(200)
    changed = (Interpolator(x, y).mix(rows, torch.Generator()) != x[rows]).any(1).float()
    assert changed[y[rows] == 0].sum() == 0
    assert changed[y[rows] == 1].mean() == pytest.approx(0.75, abs=0.03)
