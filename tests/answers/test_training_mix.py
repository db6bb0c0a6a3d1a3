"""With no prior, what is said of the answers is true of new images in the training mix."""

from dataclasses import replace

import numpy as np
import pytest

from tailwise.answers.answering import Answering
from tailwise.answers.calibration import uncalibrated
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import choose_prior
from tailwise.answers.scoring.assessment import Assessment, learn_from_held_out
from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry
from tailwise.learning.learners.closed_form import closed_form
from tailwise.learning.learners.density import scorer_around
from tailwise.model.classifier import Classifier

SIZES, NAMES = np.array([1500, 600, 200, 60, 18, 15]), list("abcdef")


def draw(counts, seed):
    labels = np.repeat(range(6), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 16))
    return np.float32(2.2 * np.eye(16)[labels] + noise), labels


def scored(model, counts, seed):
    features, labels = draw(counts, seed)
    images = ImageSet.of([Entry("", NAMES[label]) for label in labels])
    return OutOfFold.of(model.scorer, replace(images, matrix=features))


@pytest.fixture(scope="module")
def model():
    features, labels = draw(SIZES, 0)
    scorer = scorer_around(
        closed_form(features, labels, 6), ImageSet.of_arrays(features, labels, 6)
    )
    sizes = {"counts": SIZES.tolist(), "mix": SIZES.tolist(), "shots": (20, 100)}
    model = Classifier(scorer=scorer, classes=NAMES, calibration=uncalibrated(None, 6), **sizes)
    learn_from_held_out(model, scored(model, 3 * SIZES, 1))
    return model


def answers(model, prior="default", **rules):
    """The columns of the records for new images in the training mix, with their `label`."""
    new, answering = (
        scored(model, 4 * SIZES, 2),
        Answering(model, choose_prior(model, prior), **rules),
    )
    rows = [row for batch in new.logits(model.calibration) for row in answering.records(*batch)]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return columns | {"label": np.array(NAMES)[new.labels], "counted": answering.unfamiliar}


def test_the_choice_is_balanced_and_a_rare_answer_is_as_often_right_as_it_says(model):
    usual, balanced = answers(model), answers(model, "balanced")
    for rank in ("predicted", "predicted_2", "predicted_3"):
        assert (usual[rank] == balanced[rank]).all()
    rare = np.isin(usual["predicted"], ["e", "f"])
    right = np.mean((usual["predicted"] == usual["label"])[rare])
    assert usual["confidence"][rare].mean() == pytest.approx(right, abs=0.05)
    assert balanced["confidence"][rare].mean() > right + 0.3


def test_a_balanced_test_split_foretells_the_training_mix(model):
    test = scored(model, [2000] * 6, 3)
    metrics, new = Assessment(model, test).metrics("test"), answers(model, abstain=True)
    right, kept = new["nearest"] == new["label"], new["status"] == "ok"
    for name, figures in metrics["per_class"].items():
        assert figures["precision"] == pytest.approx(right[new["nearest"] == name].mean(), abs=0.05)
    foretold = [metrics["abstention"][key] for key in ("share", "accuracy")]
    assert foretold == pytest.approx([1 - kept.mean(), right[kept].mean()], abs=0.02)
    assert np.mean(new["reason"][right] == "doubtful") == pytest.approx(0.05, abs=0.015)
    assert metrics["ece"] < 0.05
    given = Assessment(model, test, choose_prior(model, "balanced")).metrics("test")
    assert given["per_class"]["f"]["precision"] > metrics["per_class"]["f"]["precision"] + 0.3


def test_unfamiliarity_is_written_and_counted_without_abstaining(model):
    plain, careful = answers(model), answers(model, abstain=True)
    strange = careful["reason"] == "unlike every class"
    assert ((plain["unfamiliarity"] > 0) == strange).all()
    assert plain["counted"] == strange.sum() > 0
