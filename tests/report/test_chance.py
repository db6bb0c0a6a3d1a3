"""A model that has learnt nothing says so before anything else."""

import re

import numpy as np
import pytest
from helpers import QUICK, flags, picture

from tailwise.metrics._scores import score
from tailwise.report.chance import is_at_chance

SAID = "This model is no better than chance"


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    """Unrelated pictures, dealt into three folders."""
    root, random = tmp_path_factory.mktemp("shuffled"), np.random.default_rng(0)
    for number in range(90):
        (folder := root / "abc"[number % 3]).mkdir(exist_ok=True)
        picture(str(number), random).save(folder / f"{number}.png")
    return root


def first_paragraph(page):
    return re.search(r'<p class="(?:warning|lead.*?)">(.*?)</p>', page.read_text("utf-8"), re.S)[1]


def test_shuffled_labels_are_named_first_and_no_larger_model_is_advised(
    cli, shuffled, tiny_vit, tmp_path
):
    options = flags({"backbone": tiny_vit, "image_size": 16, "find_bursts": False})
    said = cli("train", shuffled, "--out", tmp_path, *options)[1]
    for text in (said, first_paragraph(tmp_path / "report.html")):
        assert text.startswith(SAID)
        assert "guessing would score 33%" in text
        assert "matched to the wrong images" in text
    assert re.findall(r"^Next: (.*?)\.", said, re.M) == ["Check that the labels fit the pictures"]


def test_a_comparison_says_so_too(cli, shuffled, tmp_path):
    more = ["--methods", "focal", "--seeds", 1, *flags(QUICK)]
    said = cli("compare", shuffled, "--out", tmp_path, *more)[1]
    for text in (said, first_paragraph(tmp_path / "comparison.html")):
        assert text.startswith("No method does better than chance")


def test_a_model_that_has_learnt_is_not_accused(cli, run, data):
    assert "chance" not in cli("evaluate", run, data)[1] + first_paragraph(run / "report.html")


def metrics_of(labels, predicted, classes):
    names, sure = [str(number) for number in range(classes)], np.ones(len(labels))
    found = score(np.array(labels), np.array(predicted), sure, names, [9] * classes, (20, 100))
    return found | {"evaluated_on": "test", "abstain": False}


@pytest.mark.parametrize(("classes", "each"), [(2, 100), (10, 20), (100, 3)])
def test_guessing_is_nearly_always_caught(classes, each):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(classes), each)
    guesses = random.integers(classes, size=(40, len(labels)))
    assert sum(is_at_chance(metrics_of(labels, one, classes)) for one in guesses) >= 37


def test_few_images_all_right_or_few_classes_of_many_are_not_chance():
    assert not is_at_chance(metrics_of([0, 1], [0, 1], 2))
    assert not is_at_chance(metrics_of([0, 1] * 20, [0, 1] * 8 + [5] * 24, 50))
