"""The report says only what its run shows."""

import shlex

import numpy as np
import pytest
from browser import opened
from helpers import QUICK, picture, write_folder
from made_up_run import answer, write_run

import tailwise
from tailwise.answers.scoring.burst_scores import rival_labels
from tailwise.data.audit.diagnosis import diagnose
from tailwise.data.manifest import Entry, Manifest
from tailwise.report.next_steps import next_steps
from tailwise.report.pages import write_run_report
from tailwise.runs.run import Run

LONG = "fish_larvae_atlantic_cod_early_stage_with_yolk_sac"
# What each image was taken for. None is an image that could not be scored.
ANSWERS = {
    "ant": ["ant"] * 70 + ["bee"] * 40,
    "bee": ["bee", "ant"],
    "cat": ["ant", "ant"],
    LONG: [None] * 4,
} | {f"moth {number:02}": [None] for number in range(60)}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    root, random, entries, answers = tmp_path_factory.mktemp("r"), np.random.default_rng(0), [], []
    for label, taken_for in ANSWERS.items():
        for number, predicted in enumerate(taken_for):
            picture(label, random).save(path := root / f"{label}-{number}.png")
            entries.append(Entry(str(path), label, burst="one" * (label == LONG)))
            answers.append(predicted and answer(label, predicted, 0.6 if label == "ant" else 0.98))
    answers[0]["burst_label"] = "cat"
    write_run_report(Run(write_run(root / "run", entries, answers)))
    with opened(root / "run/report.html", width=1280) as opened_page:
        yield opened_page


def shown_for(page, name):
    """The caption and the pictures at the head of a class's view."""
    page.get_by_role("searchbox").fill(name)
    page.keyboard.press("Enter")
    figure = page.locator("#class-view[open] > div > figure")
    found = figure.inner_text(), [img.get_attribute("alt") for img in figure.locator("img").all()]
    page.keyboard.press("Escape")
    page.get_by_role("searchbox").fill("")
    return found


def test_no_doubted_picture_is_typical(page):
    assert shown_for(page, "bee") == ("Typical images", ["bee-0.png"])
    assert shown_for(page, "ca")[0] == "Some of its images"
    for figure in page.locator(".pair figure", has_text="ypical").all():
        assert not figure.locator("img[alt^=cat], img[alt='bee-1.png']").count()


def test_counts_say_what_they_leave_out(page):
    assert "2 of the 63 classes with under 20" in page.locator(".tile.few").inner_text()
    assert "43 training images. These are its clearest" in page.locator("#doubted").inner_text()
    assert "burst" not in page.locator("#suspects").inner_text()


def test_the_class_table_hides_nothing(page):
    frame = page.locator(".scroll:has(#classes)")
    assert frame.evaluate("frame => frame.scrollWidth - frame.clientWidth") == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    page.locator("#classes tbody a").nth(30).focus()
    for _ in range(15):
        page.keyboard.press("Shift+Tab")
        heading = page.locator("#classes th").first.bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= heading["y"] + heading["height"]


@pytest.mark.parametrize(
    ("labels", "rivals"), [("aab", {"2": "a"}), ("ab", {}), ("aabb", {}), ("aabcd", {})]
)
def test_only_most_of_a_burst_speaks_against_a_label(labels, rivals):
    entries = [Entry(str(number), label, burst="one") for number, label in enumerate(labels)]
    assert rival_labels(Manifest(entries)) == rivals


@pytest.mark.parametrize(("size", "advised"), [(1.4, True), (4.6, False)])
def test_advice_names_every_weak_class_and_no_useless_list(tmp_path, size, advised):
    entries = [Entry(f"/{label}/{n}.png", label) for label in "abcde" for n in range(4)]
    taken_for = {"a": "a", "b": "a"}
    answers = [e.label in taken_for and answer(e.label, taken_for[e.label]) for e in entries]
    metrics = {"evaluated_on": "test", "candidates": {"mean_size": size}}
    steps = next_steps(Run(write_run(tmp_path, entries, answers, metrics=metrics)))
    (more,) = [step for step in steps if "more images" in step.title]
    assert more.why.startswith("4 classes")
    assert sorted(shlex.split(more.commands[0].partition("--find")[2])) == [*"bcde"]
    assert ("--coverage" in steps[-1].commands[0]) == advised


def test_copies_with_different_labels_are_not_said_to_be_harmless():
    def advice(*labels):
        entries = [Entry(f"/{n}.png", label, pixel_digest="x") for n, label in enumerate(labels)]
        entries.append(Entry("/other.png", "c", pixel_digest="y"))
        return " ".join(diagnose(Manifest(entries), (20, 100))["advice"])

    assert ("Copies" in advice("a", "a"), "Copies" in advice("a", "b")) == (True, False)


def test_wrong_test_labels_and_scores_on_training_images(tmp_path):
    write_folder(tmp_path / "data/train", {"a": 20, "b": 10, "c": 10})
    write_folder(tmp_path / "data/test", {"a": 3, "b": 3, "c": 3}, seed=1)
    (tmp_path / "data/test/a/1-0.png").rename(tmp_path / "data/test/b/swapped.png")
    tailwise.train(tmp_path / "data", run := tmp_path / "run", **QUICK)
    tailwise.evaluate(run, tmp_path / "data/train", out=tmp_path / "scored", only=["a", "b"])
    with opened(run / "report.html") as page:
        first = page.locator("#suspects figure").first.inner_text()
        assert first.startswith("Test image, labelled b")
        assert "swapped" in first
    with opened(tmp_path / "scored/report.html") as page:
        text = page.locator("main").inner_text()
        assert "Measured on 30 images, covering" in text
        assert "--only leaves it out" in text
        for untrue in ("test split", "new images like these", "include none of it"):
            assert untrue not in text
