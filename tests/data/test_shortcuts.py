"""Traits that give a class away."""

import random

import numpy as np
import pytest
from helpers import QUICK, picture, read_rows
from PIL import ExifTags, Image, ImageDraw, ImageOps

import tailwise
from tailwise.data.audit.shortcut_search import shortcuts_in
from tailwise.data.audit.traits import pixel_traits
from tailwise.data.manifest import Entry

COUNTS = {"ant": 24, "bee": 12, "cat": 8, "dog": 6}


def write(folder, plant=None, planted=("cat",), counts=COUNTS, seed=0):
    noise = np.random.default_rng(seed)
    for label, count in counts.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            kind = plant if label in planted else None
            image, exif = picture(label, noise, 48 if kind == "pixel size" else 64), Image.Exif()
            if kind == "greyscale":
                image = image.convert("L").convert("RGB")
            if kind == "border":
                image = ImageOps.expand(image.resize((56, 56)), 4, "white")
            exif[ExifTags.Base.Model] = "Z9" if kind == "camera" else f"D{number % 2}"
            day = 28 if kind == "capture date" else 1 + number % 4
            taken = {ExifTags.Base.DateTimeOriginal: f"2021:05:{day:02} {number:02}:00:00"}
            exif[ExifTags.IFD.Exif] = taken
            suffix = "webp" if kind == "file type" else "jpg"
            image.save(folder / label / f"{seed}-{number}.{suffix}", exif=exif, quality=90)
    return folder


@pytest.mark.parametrize(
    "kind", ["greyscale", "pixel size", "file type", "camera", "capture date", "border"]
)
def test_inspect_names_the_planted_property_and_its_class(tmp_path, kind):
    found = tailwise.inspect(write(tmp_path, kind))["shortcuts"]
    assert [one["classes"] for one in found if one["property"] == kind] == [["cat"]]
    assert all(one["classes"] == ["cat"] for one in found)


def test_clean_data_and_a_trait_of_every_class_raise_no_alarm(tmp_path):
    assert tailwise.inspect(write(tmp_path / "clean"))["shortcuts"] == []
    assert tailwise.inspect(write(tmp_path / "grey", "greyscale", COUNTS))["shortcuts"] == []


def test_the_few_classes_that_lack_a_trait_are_named(tmp_path, cli):
    write(tmp_path / "data", "greyscale", ("ant", "bee", "dog"))
    _, said, _ = cli("inspect", tmp_path / "data", "--out", tmp_path / "out")
    assert "100% of the images of 'cat' are not greyscale, against 0%" in said
    assert "are not greyscale" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_genus_of_small_classes_is_found_and_shuffled_labels_are_not():
    labels = [f"class {number}" for number in range(60) for _ in range(2 + number % 3)]
    genus = {f"class {number}" for number in range(6)}
    traits = [{"greyscale": ["greyscale"] * (label in genus)} for label in labels]
    assert [set(one.classes) for one in shortcuts_in(traits, labels)] == [genus]
    for seed in range(200):
        random.Random(seed).shuffle(labels)
        assert shortcuts_in(traits, labels) == []


def test_a_plain_background_is_no_border(tmp_path):
    leaf = Image.new("RGB", (90, 90), "white")
    ImageDraw.Draw(leaf).ellipse((5, 15, 85, 75), "green")
    leaf.save(tmp_path / "leaf.png")
    assert pixel_traits([Entry(str(tmp_path / "leaf.png"), "")])[0]["border"] == []


def test_train_says_how_far_the_score_holds(tmp_path):
    write(tmp_path / "data" / "train", "greyscale")
    write(tmp_path / "data" / "test", "greyscale", ["bee"], dict.fromkeys(COUNTS, 5), seed=1)
    (found,) = tailwise.train(tmp_path / "data", tmp_path / "run", **QUICK)["shortcuts"]
    pairs = [(r["label"], r["predicted"]) for r in read_rows(tmp_path / "run" / "predictions.csv")]
    scores = found["scores"]
    assert scores["unmarked"] == {"images": 5, "right": pairs.count(("cat", "cat"))}
    assert scores["marked_others"] == {"images": 5, "drawn_in": pairs.count(("bee", "cat"))}
    assert scores["if_never_right"] == pytest.approx(sum(a == b != "cat" for a, b in pairs) / 20)
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert f"it was right on {scores['unmarked']['right']} of the 5 images of such a class" in page
