"""Clips, wherever images may be."""

import json
import os

import numpy as np
import pytest
from browser import opened
from clips import clip_of, write_clip
from helpers import QUICK, picture, read_rows, write_folder
from review_browsing import press, settle
from shortcuts import train_only

import tailwise
from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.data.reading import read_training_data
from tailwise.labelling.project import Project
from tailwise.prediction.visits.clip_answers import ClipAnswers


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A run on clips and photos, and a card of new ones. Do not change them."""
    root = tmp_path_factory.mktemp("survey")
    write_folder(root / "data", {"ant": 3, "bee": 2})
    for seed, name in enumerate(["ant/1.mp4", "ant/2.AVI", "ant/3.avi", "bee/1.mp4", "bee/2.avi"]):
        clip_of(root / "data" / name, name[:3], seed + 1)
    for seed, name in enumerate(["ant.mp4", "bee.avi", "bee2.avi"]):
        clip_of(root / "card" / name, name[:3], seed + 10)
    picture("ant", np.random.default_rng(20)).save(root / "card/photo.png")
    for broken in ("data/bee/cut.avi", "card/cut.avi"):
        (root / broken).write_bytes((root / "card/bee.avi").read_bytes()[:-5000])
    train_only(root / "data", root / "run", **QUICK)
    return root


def names(rows):
    return [os.path.basename(row["path"]) for row in rows]


def test_a_clip_trains_as_one_group_and_a_damaged_one_is_listed(survey):
    rows = read_rows(survey / "run/manifest.csv")
    frames = [row for row in rows if "#t=" in row["path"]]
    assert len(frames) == 20
    assert len({(row["path"].partition("#")[0], row["group"], row["fold"]) for row in frames}) == 5
    assert len({row["group"] for row in frames} - {""}) == 5
    found = tailwise.inspect(survey / "data")
    assert found["classes"] == {"ant": 15, "bee": 10}
    assert names(found["skipped"]) == ["cut.avi"]
    assert "cut short" in found["skipped"][0]["reason"]
    assert tailwise.evaluate(survey / "run", survey / "data")["balanced_accuracy"] == 1


def test_frames_get_rows_and_clips_get_answers_and_folders(survey, tmp_path):
    tables = {"groups": tmp_path / "groups.csv", "sort_into": tmp_path / "sorted"}
    tailwise.predict(survey / "run", survey / "card", tmp_path / "out.csv", **tables)
    rows, groups = read_rows(tmp_path / "out.csv"), read_rows(tables["groups"])
    assert names(rows[:4]) == [f"ant.mp4#t={second}" for second in range(4)]
    assert [(row["images"], row["predicted"]) for row in groups] == [
        *(("4", "ant"), ("4", "bee"), ("4", "bee"), ("0", ""), ("1", "ant"))
    ]
    assert "cut short" in rows[12]["reason"]
    placed = sorted(f"{file.parent.name}/{file.name}" for file in tmp_path.glob("sorted/*/*"))
    assert placed == [
        "_unreadable/cut.avi",
        "ant/ant.mp4",
        "ant/photo.png",
        "bee/bee.avi",
        "bee/bee2.avi",
    ]
    assert (tmp_path / "sorted/ant/ant.mp4").read_bytes() == (survey / "card/ant.mp4").read_bytes()

    tailwise.predict(survey / "run", tmp_path / "out.csv", tmp_path / "again.csv")
    again = read_rows(tmp_path / "again.csv")
    assert [(r["path"], r["confidence"]) for r in again] == [
        (r["path"], r["confidence"]) for r in rows
    ]


def test_the_library_takes_a_clip(survey):
    records = tailwise.load(survey / "run").predict(survey / "card/ant.mp4")
    assert names(records) == [f"ant.mp4#t={second}" for second in range(4)]


def test_a_table_may_list_clips_and_a_label_may_name_one(survey, tmp_path):
    clips = [survey / "data/ant/1.mp4", survey / "data/bee/2.avi", survey / "card/bee.avi"]
    table, labels = tmp_path / "table.csv", tmp_path / "labels.csv"
    table.write_text(f"path,label\n{clips[0]},ant\n{clips[1]},bee\n")
    labels.write_text(f"path,label\n{clips[2]},wasp\n{clips[2]}#t=3,bee\n")
    train_only(table, tmp_path / "run", labels=labels, **QUICK)
    added = [row for row in read_rows(tmp_path / "run/manifest.csv") if row["origin"]]
    assert [row["label"] for row in added] == ["wasp", "wasp", "wasp", "bee"]
    assert len({row["group"] for row in added}) == 1


def test_a_photo_and_a_clip_of_one_name_stay_together_and_an_id_means_the_photo(tmp_path):
    data = write_folder(tmp_path / "data", {"ant": 2, "bee": 2})
    clip_of(data / "ant/0-0.mov", "ant", seed=1)
    groups = [entry.group for entry in read_training_data(data, DataOptions()).entries]
    assert groups == [groups[0]] * 5 + [""] * 3
    (table := tmp_path / "ids.csv").write_text("path,label\ndata/ant/0-0,ant\ndata/bee/0-0,bee\n")
    assert tailwise.inspect(table)["classes"] == {"ant": 1, "bee": 1}


def test_the_page_shows_frames_and_saves_their_labels(survey, tmp_path):
    labels = tmp_path / "labels.csv"
    with (
        served(Project.open(survey / "run", survey / "card", DataOptions()), labels, 0, "cpu") as (
            link,
            _,
        ),
        opened(link) as page,
    ):
        card = page.locator('.card[data-name*="#t="]').first
        card.click()
        settle(page)
        assert card.locator("img").evaluate("(image) => image.naturalWidth") == 32
        press(page, "a")
    assert any("#t=" in row["path"] for row in read_rows(labels))


def test_suggest_offers_frames_that_can_be_loaded(survey, tmp_path):
    tailwise.suggest(survey / "run", survey / "card", tmp_path / "next.csv")
    paths = [str(tmp_path / row["path"]) for row in read_rows(tmp_path / "next.csv")]
    frames = [path for path in paths if "#t=" in path]
    assert {tailwise.load_image(path).size for path in frames} == {(32, 32)}
    assert len({path.partition("#")[0] for path in frames}) == len(frames) > 1


def test_clips_make_visits_and_timelapse_gets_their_frame_numbers(survey, tmp_path):
    card, random = tmp_path / "card", np.random.default_rng(0)
    for number, clock in enumerate(["18:00:00", "18:02:00", "19:00:00"]):
        frames = [picture("ant", random, 32) for _ in range(20)]
        write_clip(card / f"{number}.mp4", frames, began=f"2024-05-31T{clock}Z")
    tailwise.predict(survey / "run", card, tmp_path / "out.csv", groups=tmp_path / "g.csv", gap=5)
    visits = [(row["images"], row["end"][-8:]) for row in read_rows(tmp_path / "g.csv")]
    assert visits == [("8", "18:02:03"), ("4", "19:00:03")]
    tailwise.predict(survey / "run", card, tmp_path / "out.json", format="timelapse")
    first, *_ = json.loads((tmp_path / "out.json").read_text())["images"]
    assert (first["file"], first["frame_rate"]) == ("0.mp4", 5)
    numbers = [found["frame_number"] for found in first["detections"]]
    assert numbers == first["frames_processed"] == [0, 5, 10, 15]


def test_a_detectors_box_is_cut_from_its_own_frame(survey, tmp_path):
    random = np.random.default_rng(0)
    frames = [picture("ant" if number < 10 else "bee", random, 32) for number in range(20)]
    write_clip(tmp_path / "in/a.mp4", frames, began="2024-05-31T18:20:05Z")
    found = [
        {"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1], "frame_number": n} for n in (9, 10)
    ]
    results = {"images": [{"file": "a.mp4", "frame_rate": 5, "detections": found}]}
    (tmp_path / "md.json").write_text(json.dumps(results))
    tailwise.predict(
        survey / "run", tmp_path / "in", tmp_path / "out.csv", boxes=tmp_path / "md.json"
    )
    assert [(row["predicted"], row["time"]) for row in read_rows(tmp_path / "out.csv")] == [
        *(("ant", "2024-05-31 18:20:06"), ("bee", "2024-05-31 18:20:07"))
    ]


def test_empty_frames_never_outvote_a_subject_nor_the_model_a_person():
    def answer(*frames):
        clips = ClipAnswers("empty")
        for name, more in frames:
            clips.add("a.mp4", {"status": "ok", "predicted": name, "confidence": 0.9} | more)
        ((_, record),) = clips
        return record["predicted"], bool(record["discard"])

    empty, fox = ("empty", {"discard": True}), ("fox", {})
    assert answer(empty, empty) == ("empty", True)
    assert answer(empty, empty, ("empty", {"discard": False})) == ("empty", False)
    assert answer(empty, empty, empty, ("cat", {}), fox, fox) == ("fox", False)
    assert answer(fox, fox, ("cat", {"checked": True})) == ("cat", False)
