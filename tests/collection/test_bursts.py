import json
from collections import defaultdict

import numpy as np
import pytest
from helpers import QUICK, picture, read_rows
from shortcuts import train_only
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from tailwise.collection.grouping import neighbours
from tailwise.collection.grouping.links import Links, find_leaks
from tailwise.collection.grouping.neighbours import nearest, scene_space


def find_bursts(points, labels, taken=None):
    links = Links(points, labels)
    return links.bursts(links.frames(links.across(np.arange(len(points))), taken))


def scenes(count, frames, jitter, classes=4):
    """Points, their labels and their true bursts."""
    random, burst = np.random.default_rng(0), np.arange(count).repeat(frames)
    labels = burst * classes // count
    x = random.normal(size=(classes, 48))[labels] + random.normal(size=(count, 48))[burst]
    x = (x + jitter * random.normal(size=x.shape)).astype(np.float32)
    return scene_space(x)(x), labels, burst


def test_neighbours_are_scikit_learns_and_partitions_keep_the_close_ones(monkeypatch):
    points, _, burst = scenes(200, 3, 0.2)
    distance, index = NearestNeighbors(metric="cosine").fit(points).kneighbors(n_neighbors=5)
    found = nearest(points, 5)
    assert (found.rows == index).mean() > 0.999
    assert found.distance == pytest.approx(distance, abs=1e-5)
    monkeypatch.setattr(neighbours, "_MOST_EXACT", 100)
    monkeypatch.setattr(neighbours, "_LEAF", 80)
    order = np.random.default_rng(0).permutation(len(points))
    rough = nearest(points[order], 5).rows
    assert (burst[order][rough[:, :2]] == burst[order][:, None]).mean() > 0.95
    assert all(len({row, *others}) == 6 for row, others in enumerate(rough))


@pytest.mark.parametrize(("count", "frames", "jitter"), [(80, 5, 0.5), (24, 40, 0.05)])
def test_short_and_long_bursts_are_found_in_any_order(count, frames, jitter):
    points, labels, burst = scenes(count, frames, jitter)
    order = np.random.default_rng(0).permutation(len(points))
    assert adjusted_rand_score(burst[order], find_bursts(points[order], labels[order])) > 0.95


@pytest.mark.parametrize("count", [2, 3, 8, 30, 600])
def test_independent_images_are_left_alone(count):
    points, labels, _ = scenes(count, 1, 0, classes=2)
    assert len(set(find_bursts(points, labels))) == count


@pytest.mark.parametrize("size", [5, 12, 60])
def test_distinct_classes_are_no_bursts_but_a_copy_in_one_is(size):
    random, labels = np.random.default_rng(0), np.arange(3).repeat(size)
    x = (8 * random.normal(size=(3, 48))[labels] + random.normal(size=(3 * size, 48))).astype("f")
    x[0] = x[1] + 0.01
    found = find_bursts(scene_space(x)(x), labels)
    assert (found[0], len(set(found))) == (found[1], 3 * size - 1)


def test_order_and_time_link_frames_that_look_less_alike():
    points, labels, burst = scenes(80, 5, 1.05)
    order = np.random.default_rng(0).permutation(len(points))

    def score(rows, taken=None):
        return adjusted_rand_score(burst[rows], find_bursts(points[rows], labels[rows], taken))

    blind = score(order)
    assert score(slice(None)) > blind + 0.1
    assert score(order, 60.0 * burst[order]) > 0.9 > blind
    assert score(order, np.zeros(len(order))) == blind


def test_leaks_name_the_training_image_of_the_same_scene():
    points, labels, burst = scenes(100, 2, 0.1)
    held_out = (np.arange(200) % 2 == 1) | (burst % 4 == 0)
    expected = np.where(burst % 4 == 0, -1, np.arange(200) - 1)[held_out]
    found = find_leaks(points, labels, held_out, points)
    assert (found == expected)[expected >= 0].all()
    assert (found[expected < 0] < 0).mean() > 0.9


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Labels say nothing about these scenes, so only a leak can score above chance."""
    root, random = tmp_path_factory.mktemp("filmed"), np.random.default_rng(0)
    for scene in range(36):
        for frame in range(4):
            label = "b" if (scene, frame) == (0, 0) else "abc"[scene % 3]
            split = "test" if scene >= 30 or (scene, frame) == (5, 3) else "train"
            (root / split / label).mkdir(parents=True, exist_ok=True)
            picture(str(scene), random, noise=8).save(root / split / label / f"{scene}-{frame}.png")
    return root


def test_bursts_cannot_flatter_a_score(filmed, tmp_path):
    honest = train_only(filmed / "train", tmp_path / "run", **QUICK)
    flattered = train_only(filmed / "train", tmp_path / "off", find_bursts=False, **QUICK)
    # Chance is a third, with a standard deviation of 0.09 over 30 scenes.
    assert honest["balanced_accuracy"] < 0.65 < 0.85 < flattered["balanced_accuracy"]
    rows = read_rows(tmp_path / "run/manifest.csv")
    assert len({(row["path"].rpartition("-")[0][-2:], row["fold"]) for row in rows}) == 30
    assert (honest["bursts"]["bursts"], honest["bursts"]["conflicts"]) == (30, 1)
    assert flattered["bursts"] is None
    rows = read_rows(tmp_path / "run/held_out.csv")
    marked = [(row["path"][-7:], row["burst_label"]) for row in rows if row["burst_label"]]
    assert marked == [("0-0.png", "a")]


@pytest.mark.usefixtures("no_tracing")
def test_a_hold_out_keeps_them_whole_and_a_leak_is_scored_apart(filmed, tmp_path):
    options = {"recipe": "cifar-lt", "image_size": 8, "epochs": 1, "lr": 0.01, "holdout": 0.2}
    found = train_only(filmed, tmp_path, **options)["bursts"]
    splits = defaultdict(set)
    for row in read_rows(tmp_path / "manifest.csv"):
        splits[row["path"].rpartition("-")[0][-2:].strip("/\\")] |= {row["split"]} - {"test"}
    assert {len(sides) for sides in splits.values()} == {0, 1}
    assert {"val"} in splits.values()
    assert (found["leaks"], found["without_leaks"]["images"]) == (1, 24)
    ((held, _),) = json.loads((tmp_path / "details.json").read_text())["bursts"]["leaks"]
    assert held.endswith("5-3.png")
