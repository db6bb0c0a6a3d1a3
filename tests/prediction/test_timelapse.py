"""MegaDetector's format, as Timelapse imports it and as detectors write it."""

import json

import numpy as np
import pytest
from cards import train_on_cards, write_card
from clips import write_clip
from helpers import QUICK, picture, read_rows, write_folder
from shortcuts import train_only

import tailwise

UNEVEN = [*range(10), *range(10, 40, 3)]  # ten frames a second, and then a third of that


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    return train_on_cards(tmp_path_factory.mktemp("trap"))


def exported(run, given, tmp_path, **options):
    tailwise.predict(run, given, tmp_path / "r.json", format="timelapse", **options)
    return json.loads((tmp_path / "r.json").read_text())


def as_timelapse_shows(results):
    """Give each file's class by the rules of its FileDatabase.cs and RecognitionSelections.cs."""
    info, names = results["info"], results["classification_categories"]
    typical = info.get("classifier_metadata", {}).get("typical_classification_threshold", 0.5)
    assert not names or names[min(names)] not in results["detection_categories"].values()
    for image in results["images"]:
        shown = "empty"
        for found in image["detections"]:
            if found["conf"] >= info["detector_metadata"]["typical_detection_threshold"]:
                listed = found.get("classifications", [])[::-1]
                kept = [pair for pair in listed if pair[1] >= max(0.03, typical / 2.5)]
                shown = results["detection_categories"][found["category"]]
                shown = names[max(kept, key=lambda pair: pair[1])[0]] if kept else shown
        yield shown


@pytest.mark.parametrize(
    "classes",
    [
        {"empty": 400, "deer": 100, "lynx": 6},
        {"empty": 20, "animal": 20, "fox": 20},
        {"empty": 20, "animal": 20, "person": 20},
    ],
)
def test_timelapse_shows_every_answer_however_rare(classes, tmp_path):
    write_folder(tmp_path / "data", classes, noise=120)
    pool = write_folder(tmp_path / "pool", dict.fromkeys(classes, 40), seed=1, noise=120)
    train_only(tmp_path / "data", tmp_path / "run", **QUICK)
    tailwise.predict(tmp_path / "run", pool, tmp_path / "p.csv")
    rows = read_rows(tmp_path / "p.csv")
    assert "lynx" not in classes or min(float(row["confidence"]) for row in rows) < 0.03
    shown = as_timelapse_shows(exported(tmp_path / "run", pool, tmp_path))
    assert list(shown) == [row["predicted"] for row in rows]


def test_a_frame_with_no_answer_is_not_shown_as_empty(trap, tmp_path):
    pool = write_folder(tmp_path / "in", {"empty": 30}, noise=60)
    tailwise.predict(trap, pool, tmp_path / "p.csv", min_confidence=1)
    rows = read_rows(tmp_path / "p.csv")
    shown = as_timelapse_shows(exported(trap, pool, tmp_path, min_confidence=1))
    withheld = [row["status"] == "abstained" for row in rows]
    assert any(withheld)
    assert [name == "animal" for name in shown] == withheld


def test_clips_have_true_frame_numbers_and_the_required_fields_even_if_damaged(trap, tmp_path):
    frames = [picture("fox", np.random.default_rng(0), 32, 15)] * len(UNEVEN)
    write_clip(tmp_path / "in/a.mp4", frames, rate=10, ticks=UNEVEN)
    (tmp_path / "in/b.mp4").write_bytes(b"broken")
    whole, damaged = exported(trap, tmp_path / "in", tmp_path)["images"]
    tailwise.predict(trap, tmp_path / "in", tmp_path / "p.csv")
    times = [float(row["path"].split("t=")[-1]) for row in read_rows(tmp_path / "p.csv")[:-1]]
    expected = [sum(tick / 10 <= time for tick in UNEVEN) - 1 for time in times]
    assert [found["frame_number"] for found in whole["detections"]] == expected
    assert (damaged["frame_rate"], damaged["frames_processed"], damaged["detections"]) == (
        0,
        [],
        None,
    )


@pytest.mark.parametrize("rate", [{}, {"frame_rate": 5.1}])
@pytest.mark.parametrize("as_pool", [False, True])
def test_a_box_is_cut_from_the_frame_of_its_number(trap, tmp_path, rate, as_pool):
    random = np.random.default_rng(0)
    frames = [picture("fox" if n == 8 else "deer", random, 32, 15) for n in range(len(UNEVEN))]
    write_clip(tmp_path / "in/a.mp4", frames, rate=10, ticks=UNEVEN)
    found = [{"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1], "frame_number": 8}]
    results = tmp_path / "in/md.json"
    results.write_text(json.dumps({"images": [{"file": "a.mp4", "detections": found} | rate]}))
    given, boxes = (results, {}) if as_pool else (tmp_path / "in", {"boxes": results})
    tailwise.predict(trap, given, tmp_path / "p.csv", **boxes)
    assert [row["predicted"] for row in read_rows(tmp_path / "p.csv")] == ["fox"]


def test_addaxai_names_its_detector_elsewhere_and_marks_verified_boxes(trap, tmp_path):
    write_card(tmp_path / "in", [("fox", 0)])
    found = [
        {"category": "1", "conf": conf, "bbox": [conf, 0, 0.5, 1], "verified": verified}
        for conf, verified in ((0.3, False), (0.1, False), (0.05, True))
    ]
    info = {"format_version": "1.6", "addaxai": {"version": "7", "detection_model": "MD5A-0-0"}}
    results = tmp_path / "in/addaxai-recognitions.json"
    images = [{"file": "IMG_0001.JPG", "detections": found}]
    results.write_text(json.dumps({"images": images, "info": info}))
    tailwise.predict(trap, results, tmp_path / "p.csv")
    assert [row["box_x"] for row in read_rows(tmp_path / "p.csv")] == ["0.3", "0.05"]
