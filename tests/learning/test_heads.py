from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import write_folder
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from tailwise.answers import calibration
from tailwise.arrays import sample_per_class
from tailwise.collection.features.extraction import embed
from tailwise.collection.image_set import Guesses, ImageSet
from tailwise.config import LearningOptions, resolve, sized
from tailwise.data.manifest import Entry
from tailwise.data.reading import read_training_data
from tailwise.data.split import assign_folds
from tailwise.learning.engine import Engine
from tailwise.learning.learners.choosing import choose_width
from tailwise.learning.learners.closed_form import ClosedForm, closed_form, starting_head
from tailwise.learning.learners.learner import cross_validate
from tailwise.learning.learners.trained_head import TrainedHead
from tailwise.learning.learners.tuning import TunedBackbone
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.torch_encoder import best_encoder, new_backbone, usual_readout
from tailwise.model.classifier import Calibration
from tailwise.model.scorer import HeadSpec

LABELS = np.arange(300) % 5


def columns(signal, scale=1.0):
    return scale * (signal * torch.randn(5, 8)[LABELS] + torch.randn(300, 8)).numpy()


@given(st.lists(st.integers(0, 60), min_size=1, max_size=8).filter(any), st.integers(1, 200))
def test_a_sample_thins_only_the_largest_classes(counts, most):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    rows = sample_per_class(labels, most)
    fitting = [q for q in range(1, 61) if np.minimum(counts, q).sum() <= most]
    expected = np.minimum(counts, max(fitting, default=1))
    assert np.bincount(labels[rows], minlength=len(counts)).tolist() == expected.tolist()
    assert (np.diff(rows) > 0).all()


def test_the_closed_form_is_the_nearest_mean_after_whitening():
    features = np.hstack([columns(1), columns(1, scale=3)])
    x, y = features.astype(float), LABELS
    x /= np.sqrt(x.var(0) + 1e-3 * x.var(0).mean())
    means = np.array([x[y == c].mean(0) for c in range(5)])
    within = (x - means[y]).T @ (x - means[y]) / 295
    shrunk = 0.8 * within + 0.2 * np.trace(within) / 16 * np.eye(16)
    z = (x - means.mean(0)) @ fractional_matrix_power(shrunk, -0.5)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    centres = np.array([z[y == c].mean(0) for c in range(5)])
    cosines = z @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T
    assert closed_form(features, LABELS, 5)(features) == pytest.approx(20 * cosines, abs=1e-3)


def test_a_weight_counts_as_that_many_copies():
    features, copies = columns(1), 1 + np.arange(300) % 3
    spec = HeadSpec.of(LearningOptions(), 8, 5)
    weighted = starting_head(features, LABELS, spec, False, copies.astype(np.float32))
    expected = starting_head(*(x.repeat(copies, 0) for x in (features, LABELS)), spec, False)
    assert weighted(features) == pytest.approx(expected(features), abs=1e-3)


@pytest.mark.parametrize("kind", ["cosine", "linear"])
def test_a_finished_head_computes_what_it_did_in_training(kind):
    head, features = TrainableHead(HeadSpec.of(LearningOptions(head=kind), 8, 5)), columns(1)
    for weight in head.state_dict().values():
        weight += 0.3 * torch.randn_like(weight)
    expected = head(torch.from_numpy(features)).detach().numpy()
    assert head.finished()(features) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("head", ["cosine", "linear"])
def test_right_guesses_help_a_head_that_has_one_label_a_class(head):
    images = ImageSet.of_arrays(features := columns(1), LABELS, 5)
    taught = replace(images[:5], guesses=Guesses(images[5:100], np.full(95, 0.25, np.float32)))
    learner = TrainedHead(sized(resolve({"head": head, "epochs": 60}), 5))
    before, after = (
        (learner.fit(some).scorer(features)[0].argmax(1) == LABELS)[100:].mean()
        for some in (images[:5], taught)
    )
    assert after > before + 0.1


@pytest.mark.parametrize(("inner_signal", "chosen"), [(0, 8), (1, 16)])
def test_inner_blocks_are_read_only_where_they_help(inner_signal, chosen):
    features = np.hstack([columns(0.6), columns(inner_signal, scale=0.2)])
    images = replace(ImageSet.of_arrays(features, LABELS, 5), widths=(8, 4, 4))
    entries = np.array([Entry("", "", fold=row // 5 % 5) for row in range(300)])
    assert choose_width(replace(images, entries=entries)) == chosen
    assert choose_width(images) == 8


def test_rows_of_a_larger_matrix_train_as_their_copy_does():
    matrix, rows = np.hstack([columns(1), columns(1)]), np.arange(1, 300, 2)
    learner = TrainedHead(LearningOptions(epochs=2, batch_size=50))
    view = replace(ImageSet.of_arrays(matrix, LABELS, 5), widths=(8, 8))[rows].narrowed(8)
    copy = ImageSet.of_arrays(matrix[rows, :8].copy(), LABELS[rows], 5)
    found, expected = learner.fit(view).scorer(matrix), learner.fit(copy).scorer(matrix[:, :8])
    torch.testing.assert_close(found, expected)


def test_every_learner_is_scored_on_the_same_images_and_never_sees_them(tiny_vit, tmp_path):
    given = {"backbone": tiny_vit, "image_size": 16, "epochs": 1, "precision": "float32"}
    frozen, adapter = (sized(resolve(given | {"mode": m}), 12) for m in ("frozen", "adapter"))
    entries = read_training_data(write_folder(tmp_path, {"a": 7, "b": 5}), frozen).used()
    assign_folds(entries, 0)
    engine = Engine.alone(torch.device("cpu"))
    images = embed(
        best_encoder(usual_readout(new_backbone(frozen)), "float32", engine.device), entries
    )

    class Watched:
        def fit(self, images, fold):
            seen.append({entry.fold for entry in images.entries})
            return learner.fit(images, fold)

    for learner in (ClosedForm(), TrainedHead(frozen), TunedBackbone(adapter, engine)):  # noqa: B007
        seen = []
        scores = cross_validate(Watched(), images)
        assert list(scores.entries) == sorted(entries, key=lambda entry: entry.fold)
        assert seen == [set(range(5)) - {fold} for fold in range(5)]
        assert np.concatenate([some for some, _ in scores.scored()]).shape == (12, 2)


def test_calibrating_on_rivals_matches_all_of_many_classes(monkeypatch):
    labels, counts = torch.arange(400).repeat(3), list(range(1, 401))
    scores = 1.5 * (3 * torch.eye(400)[labels] + torch.randn(1200, 400))
    scores += 0.2 * torch.tensor(counts).log()
    start = Calibration("uncalibrated", 1.0, [0.0] * 400)
    fits = []
    for rivals in (32, 400):
        monkeypatch.setattr(calibration, "_RIVALS", rivals)
        fits.append(
            calibration.calibrate(start, np.array_split(scores.numpy(), 3), labels.numpy(), counts)
        )
    assert fits[0].scale == pytest.approx(fits[1].scale, rel=0.01)
    assert fits[0].bias == pytest.approx(fits[1].bias, abs=0.1)


@pytest.mark.parametrize(
    ("images", "expected"), [(20, (30, 16)), (1200, (7, 16)), (4000, (5, 32)), (10_000, (5, 64))]
)
def test_adapters_get_their_steps_from_smaller_batches_first(images, expected):
    options = sized(resolve({"mode": "adapter"}), images)
    assert (options.epochs, options.batch_size) == expected
