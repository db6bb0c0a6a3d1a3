"""The strategies, on made-up features whose classes and bursts are known."""

from collections import Counter

import numpy as np
import pytest
import torch
from made_up_collection import collection_of, under

from tailwise import TailwiseError
from tailwise.arrays import normalize
from tailwise.data.manifest import Entry
from tailwise.labelling.advisor import Advisor
from tailwise.labelling.quick_classifier import QuickClassifier
from tailwise.labelling.self_training import pseudo_labels

WIDTH = 48
LABELLED = {"common": 80, "usual": 40, "rare": 3}


def subjects(names, width=WIDTH):
    def centre(name):
        return torch.randn(width, generator=torch.Generator().manual_seed(sum(name.encode())))

    return torch.stack([1.2 * centre(name) + torch.randn(width) for name in names])


def spelt_out(counts):
    return [name for name, count in counts.items() for _ in range(count)]


class World:
    """`truth` and `scene` say what each image of the collection really is."""

    def __init__(self, pool, frames=1, shuffled=False, width=WIDTH, group=lambda scene: ""):
        known, names = spelt_out(LABELLED), spelt_out(pool)
        names = known + [names[i] for i in torch.randperm(len(names))]
        features = torch.cat([subjects(names, width), torch.randn(len(names), WIDTH)], 1)
        rest = torch.arange(len(known), len(names)).repeat_interleave(frames)
        scenes = torch.cat(
            [torch.arange(len(known)), rest[torch.randperm(len(rest))] if shuffled else rest]
        )
        self.features = features[scenes] + 0.2 * torch.randn(len(scenes), width + WIDTH)
        self.features = self.features.numpy()
        self.scene, self.truth = scenes.tolist(), [names[scene] for scene in scenes]
        groups = ["" if n < len(known) else group(scene) for n, scene in enumerate(self.scene)]
        self.collection = collection_of(self.features, known, width, groups)

    def advisor(self, labels=None):
        return Advisor(self.collection, under(self.collection, labels or {}))

    def classes(self, picks):
        return Counter(self.truth[pick.number] for pick in picks)


@pytest.fixture(scope="module")
def world():
    torch.manual_seed(0)
    lone = {"x" * n: 1 for n in range(1, 6)}
    return World({"common": 400, "usual": 150, "rare": 12, "new": 6} | lone)


@pytest.mark.parametrize("width", [WIDTH, 600])
def test_the_smallest_class_is_filled_first(width):
    world = World({"common": 400, "usual": 150, "rare": 12}, width=width)
    picks = world.advisor().suggest(20)
    assert world.classes(picks)["rare"] >= 10  # chance would give 0.4
    assert all(
        pick.number >= sum(LABELLED.values()) and 0 <= pick.confidence <= 1 for pick in picks
    )
    assert any("'rare', which has 3 labelled images" in pick.why for pick in picks)


def test_a_cluster_of_an_unknown_kind_comes_before_lone_oddities(world):
    assert world.classes(world.advisor().new_kinds(1)[0])["new"] >= 5
    first = next(pick for pick in world.advisor().suggest(6) if "new class" in pick.why)
    assert world.truth[first.number] == "new"


def test_one_label_teaches_a_new_class(world):
    advisor = world.advisor({world.truth.index("new"): "moth"})
    assert advisor.counts == LABELLED | {"moth": 1}
    assert world.classes(advisor.find(["moth"], 5)) == {"new": 5}
    assert advisor.alternatives([world.truth.index("new")])[0][0][0] == "moth"


def test_find_like_and_skip(world):
    advisor, example = world.advisor(), world.truth.index("new")
    assert world.classes(advisor.find(["rare", "usual"], 10)) == {"rare": 5, "usual": 5}
    assert world.classes(advisor.like([example], 5)) == {"new": 5}
    assert world.classes(advisor.like([120], 2, labelled=True)) == {"rare": 2}
    first = [pick.number for pick in advisor.suggest(10)]
    assert not {pick.number for pick in advisor.suggest(10, first)} & set(first)
    with pytest.raises(TailwiseError, match="no class 'new'"):
        advisor.find(["new"], 1)


@pytest.mark.parametrize("shuffled", [False, True])
def test_one_pick_is_spent_on_a_burst(shuffled):
    world = World({"common": 250, "usual": 40, "rare": 10}, frames=5, shuffled=shuffled)
    advisor = world.advisor()
    picks = advisor.suggest(60)
    scenes = {world.scene[pick.number] for pick in picks}
    assert len(scenes) == 60
    for pick in picks[:5]:
        same = [n for n, scene in enumerate(world.scene) if scene == world.scene[pick.number]]
        mates = advisor.burst(pick.number)
        assert set(same) <= {pick.number, *mates}
        assert len(mates) < 10
    later = world.advisor({pick.number: world.truth[pick.number] for pick in picks}).suggest(60)
    assert not scenes & {world.scene[pick.number] for pick in later}


def test_a_small_group_is_a_burst_and_a_large_one_is_a_site():
    assert len(World({"common": 60}, group=lambda n: str(n % 6)).advisor().suggest(20)) == 6
    assert len(World({"common": 60}, group=lambda n: "pond").advisor().suggest(20)) == 20


def test_the_scene_of_a_test_image_is_not_offered():
    world = World({"common": 50, "rare": 2})
    wanted = world.advisor().find(["rare"], 1)[0].number
    world.collection.test_scenes = world.collection.scenes.place(world.features[wanted, None] + 0.1)
    assert wanted not in [pick.number for pick in world.advisor().suggest(60)]


def test_a_wrong_label_is_doubted_until_someone_decides():
    world = World({"common": 1})
    mistake = Entry("/wrong", "rare", digest="f")
    world.collection.add([mistake], world.features[:1], np.array([len(world.truth)]))
    (doubt, *_), wrong = world.advisor().doubtful(5), len(world.truth)
    assert (doubt.number, doubt.why) == (wrong, "Labelled 'rare', but looks like 'common'.")
    assert world.advisor().members("rare", 1)[0].number == wrong
    assert wrong not in world.advisor().examples("rare", 9)
    assert wrong not in [pick.number for pick in world.advisor({wrong: "rare"}).doubtful(5)]
    assert [world.advisor({wrong: ""}).label_of(n) for n in (0, wrong - 1, wrong)] == [
        "common",
        None,
        "",
    ]


def test_no_pool_and_no_label_left_are_no_failure():
    advisor = World({}).advisor(dict.fromkeys(range(sum(LABELLED.values())), ""))
    assert advisor.suggest(5) == advisor.new_kinds(5) == advisor.examples("rare", 5) == []


def test_a_labelled_image_is_judged_without_itself():
    features, labels = subjects(spelt_out({"a": 5, "b": 4})).numpy(), np.array([0] * 5 + [1] * 4)
    quick = QuickClassifier(features, labels, 2)
    directions = quick.directions(features)
    slow = directions[0] @ normalize(directions[1:5].sum(0))
    assert float(quick.fit[0]) == pytest.approx(float(slow), abs=1e-5)
    assert np.allclose(quick.cosines_with(directions[:1]), directions @ directions[0], atol=1e-5)


@pytest.mark.parametrize(
    "pool",
    [
        {"common": 400, "usual": 200, "rare": 15},
        {"common": 10, "usual": 100, "rare": 400},
        {"common": 400, "usual": 200, "rare": 15, "new": 200},
        {"common": 400, "usual": 200},
    ],
    ids=["same mix", "reversed", "unknown class", "absent class"],
)
def test_pseudo_labels_are_right_whatever_the_pool_holds(pool):
    classes, known, hidden = list(LABELLED), spelt_out(LABELLED), spelt_out(pool)
    labels = np.array([*map(classes.index, known), *[-1] * len(hidden)])
    rows, guessed, weights = guesses = pseudo_labels(subjects(known + hidden).numpy(), labels, 3)
    assert rows.min() >= len(known)
    assert np.bincount(rows, weights).max() <= 0.2501
    assert (np.bincount(guessed, minlength=3) <= 6 * np.bincount(labels[: len(known)])).all()
    taken = Counter()
    for row, guess, weight in zip(*(column.tolist() for column in guesses), strict=True):
        taken[classes[guess], (known + hidden)[row]] += weight / 0.25
    assert sum(images for (guess, name), images in taken.items() if guess != name) <= 2
    assert taken["rare", "rare"] >= min(8, pool.get("rare", 0))
