"""What stays on one side of a split, and what is surely one scene, on made-up features."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from tailwise.answers.scoring.burst_scores import rival_labels
from tailwise.collection.grouping.units import mark_units
from tailwise.collection.image_set import ImageSet
from tailwise.data.groups.given_groups import tie_crops
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.paths.locations import Box, with_box
from tailwise.data.split import assign_folds
from tailwise.report import verdict
from tailwise.training.second_score import look_alikes

WIDTH = 96


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, WIDTH))


def marked(subjects, labels, scenes=None, shuffled=False, groups=None):
    names = np.random.default_rng(0).permutation(len(labels)) if shuffled else range(len(labels))
    entries = [Entry(f"{name}.jpg", str(label)) for name, label in zip(names, labels, strict=True)]
    for entry, group in zip(entries, groups or (), strict=False):
        entry.group = group
    blocks = [subjects] if scenes is None else [subjects, scenes]
    matrix = np.hstack(blocks).astype(np.float32)
    images = replace(ImageSet.of(entries), matrix=matrix, widths=(WIDTH,) * len(blocks))
    mark_units(images)
    assign_folds(entries, 0)
    return images


def remembered(images):
    """The cross-validated score of a model that only remembers its training images."""
    x, labels, folds = images.features(), images.labels, images.folds
    answers = labels.copy()
    for fold in set(folds) - {-1}:
        model = KNeighborsClassifier(1).fit(x[folds != fold], labels[folds != fold])
        answers[folds == fold] = model.predict(x[folds == fold])
    return balanced_accuracy_score(labels[folds >= 0], answers[folds >= 0])


@pytest.mark.parametrize(
    "sizes", [[5] * 9, [21] * 9, [60] * 9, [800] * 6, [5000, *[8] * 8]], ids=lambda s: str(s[0])
)
def test_bursts_of_any_length_are_found_in_any_order(sizes):
    scene = np.arange(len(sizes)).repeat(sizes)
    images = marked(noise(9)[scene] + 0.3 * noise(len(scene), seed=1), scene % 3, shuffled=True)
    assert adjusted_rand_score(scene, images.units) == 1


def test_an_empty_cameras_frames_are_one_unit_and_the_animals_are_not():
    labels = np.arange(4).repeat([2000, 40, 40, 40])
    spread = np.where(labels == 0, 0.05, 1)[:, None]
    images = marked(noise(4)[labels] + spread * noise(len(labels), seed=1), labels)
    assert len(set(images.units[labels == 0])) == 1
    assert not any(entry.burst for entry in images.entries[labels > 0])


def test_a_stray_image_does_not_make_the_rest_of_its_class_a_burst():
    labels = np.arange(3).repeat(40)
    x = 8 * noise(3)[labels] + noise(120, seed=1)
    x[:4] = x[40:44] + noise(4, seed=2)
    images = marked(x, labels)
    assert not any(entry.burst for entry in images.entries[4:40])
    assert np.bincount(images.units).max() <= 40 / 5


def test_subjects_that_recur_in_no_burst_cannot_flatter():
    """A third of the subjects were photographed twice, and their labels mean nothing."""
    subject = np.concatenate([np.arange(450), np.arange(0, 150)])
    x = noise(450)[subject] + 0.9 * noise(600, seed=1)
    images = marked(x, subject % 3, shuffled=True)
    assert remembered(images) < 0.4
    assert not any(entry.burst for entry in images.entries)
    for entry in images.entries:
        entry.unit = ""
    assign_folds(list(images.entries), 0)
    assert remembered(images) > 0.55


def test_a_rare_subject_is_found_again_among_many_images_that_resemble_it_more():
    """Zoom and light change much, in a few directions. What marks the individual is faint."""
    subject = np.concatenate([np.arange(1500), np.arange(20)])
    light = 10 * noise(1520, seed=2)[:, :8] @ noise(8, seed=3) / WIDTH**0.5
    x = noise(1500)[subject] + 0.9 * noise(1520, seed=1) + light
    units = marked(x, np.where(subject < 20, 2, subject % 2), shuffled=True).units
    assert (units[:20] == units[1500:]).mean() >= 0.9
    assert len(set(units[20:1500])) > 0.85 * 1480


def test_the_bursts_of_one_visit_stay_together():
    visit, burst = np.arange(36).repeat(15), np.arange(108).repeat(5)
    x = noise(36)[visit] + 1.3 * noise(108, seed=1)[burst] + 0.2 * noise(540, seed=2)
    images = marked(x, visit // 12)
    bursts = [entry.burst for entry in images.entries]
    assert adjusted_rand_score(visit, images.units) > 0.75 > adjusted_rand_score(visit, bursts)


def test_given_groups_are_not_joined_on_a_guess():
    labels = np.arange(3).repeat(60)
    x = 2 * noise(3)[labels] + noise(180, seed=1)
    assert len(set(marked(x, labels).units)) < 180
    assert len(set(marked(x, labels, groups=[str(n // 2) for n in range(180)]).units)) == 90


def test_a_shared_background_calls_no_label_doubtful_but_a_shared_subject_does():
    scene = np.arange(60).repeat(4)
    labels, shown = scene % 3, scene.copy()
    labels[0] = 1  # a mistake
    labels[4], shown[4] = 2, 60  # another object, on the same background
    labels[8:10], shown[8:10] = 0, 61  # the animal has left
    subjects = noise(62)[shown] + 0.1 * noise(240, seed=1)
    images = marked(subjects, labels, noise(60, seed=2)[scene] + 0.1 * noise(240, seed=3))
    assert rival_labels(Manifest(list(images.entries))) == {"0.jpg": "0"}
    assert all(len(set(images.units[scene == number])) == 1 for number in range(3))


def test_the_score_with_look_alikes_apart_is_given_beside_the_cautious_one():
    subject = np.concatenate([np.arange(150), np.arange(150)])
    images = marked(noise(150)[subject] + 0.9 * noise(300, seed=1), subject % 3, shuffled=True)
    for entry in images.entries:
        entry.burst = ""
    metrics = {"evaluated_on": "cross-validation", "balanced_accuracy": 1 / 3}
    found = look_alikes(images, metrics, seed=0)
    assert found["balanced_accuracy_if_separate"] > 0.45
    said = verdict.look_alikes(metrics | {"bursts": {"look_alikes": found}})
    assert (
        f"about {100 * (found['balanced_accuracy_if_separate'] - 1 / 3):.0f} points too low" in said
    )
    assert look_alikes(images, metrics | {"evaluated_on": "test"}, seed=0) is None


def test_the_boxes_of_one_file_may_still_look_like_those_of_another():
    labels = np.arange(3).repeat(60)
    images = marked(2 * noise(3)[labels] + noise(180, seed=1), labels)
    for number, entry in enumerate(images.entries):
        entry.path, entry.unit = with_box(f"/{number // 2}.jpg", Box(number % 2 / 2, 0, 0.5, 1)), ""
    tie_crops(images.entries.tolist(), "/")
    assert len(set(images.units)) == 90
    mark_units(images)
    assert len(set(images.units)) < 90
