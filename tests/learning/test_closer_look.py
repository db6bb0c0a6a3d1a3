"""The closer look, on scenes whose subject is too small to be told apart in the whole frame."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import read_rows
from PIL import Image
from shortcuts import train_only
from sklearn.linear_model import Ridge
from specks import HEIGHT, SIDE, WIDTH, tiny_dinov2, write_specks

import tailwise
from tailwise.answers.records import SUBJECT_FIELDS
from tailwise.arrays import normalize
from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry
from tailwise.learning.learners import members
from tailwise.learning.learners.subject_heads import weighted_head
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.runtime import open_session

EXAMPLE = Path(__file__).parents[2] / "examples/onnx_predict.py"


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return tiny_dinov2(tmp_path_factory.mktemp("vit")) | {"precision": "int8"}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    write_specks(root / "train", [70, 30, 20, 10], seed=0)
    return root, write_specks(root / "test", [8] * 4, seed=1)


@pytest.fixture(scope="module")
def closer(scenes, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("closer")
    return folder, train_only(scenes[0], folder, **quick)


def box_of(record):
    return [int(record[field]) for field in SUBJECT_FIELDS]


def share_found(run, corners):
    """How many of the boxes hold their subject's centre, and cover under a fifth of the frame."""
    boxes = np.array([box_of(record) for record in tailwise.load(run).predict(list(corners))])
    offsets = np.array(list(corners.values())) + SIDE / 2 - boxes[:, :2]
    inside = ((offsets > 0) & (offsets < boxes[:, 2:])).all(1)
    return (inside & (boxes[:, 2:].prod(1) < WIDTH * HEIGHT / 5)).mean()


def test_it_tells_apart_what_the_whole_frame_cannot(scenes, quick, closer, tmp_path, monkeypatch):
    monkeypatch.setattr(members, "_has_more_to_see", lambda *_: False)
    whole = train_only(scenes[0], tmp_path, **quick)
    assert whole["balanced_accuracy"] < 0.75 < 0.9 < closer[1]["balanced_accuracy"]
    assert share_found(closer[0], scenes[1]) > 0.9
    assert "subject_x" not in tailwise.load(tmp_path).predict(list(scenes[1]))[0]


@pytest.mark.parametrize("counts", [[70, 30, 20, 10], [0, 60, 40, 20]], ids=["good", "no such"])
def test_it_needs_no_class_named_empty(counts, scenes, quick, tmp_path):
    write_specks(tmp_path / "data", counts, seed=2, nothing="good")
    train_only(tmp_path / "data", tmp_path / "run", **quick)
    assert share_found(tmp_path / "run", scenes[1]) > 0.9


def test_shuffled_labels_score_at_chance_and_get_no_closer_look(quick, tmp_path):
    write_specks(tmp_path / "data", [40] * 4, seed=3, shuffled=True)
    assert train_only(tmp_path / "data", tmp_path / "run", **quick)["balanced_accuracy"] < 0.35
    assert not tailwise.load(tmp_path / "run").model.network.finder


def test_every_way_of_predicting_gives_the_scored_answers(closer, tmp_path):
    scored = read_rows(closer[0] / "predictions.csv")
    paths, model = [row["path"] for row in scored], tailwise.load(closer[0])
    tailwise.export(closer[0], tmp_path / "folder")
    table, script = tmp_path / "answers.csv", tmp_path / "folder/predict.py"
    subprocess.run([sys.executable, script, *paths, "--out", table], check=True)
    session = open_session(tmp_path / "folder/model.onnx", one_image=False)
    about, prepare = session.get_modelmeta().custom_metadata_map, runpy.run_path(EXAMPLE)["prepare"]
    pictures = np.stack([prepare(path, about) for path in paths])
    outputs = session.run(["probabilities", "confidence", "subject_box"], {"images": pictures})
    from_graph = [
        {"predicted": model.classes[choice.argmax()], "confidence": sure[choice.argmax()]}
        | dict(zip(SUBJECT_FIELDS, box, strict=True))
        for choice, sure, box in zip(*outputs, strict=True)
    ]
    in_memory = model.predict([Image.fromarray(picture) for picture in pictures])
    for records in (model.predict(paths), in_memory, read_rows(table), from_graph):
        for found, row in zip(records, scored, strict=True):
            assert (found["predicted"], box_of(found)) == (row["predicted"], box_of(row))
            assert float(found["confidence"]) == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_the_box_is_in_the_pixels_of_a_large_turned_photo(closer, scenes, tmp_path):
    path, corner = next(iter(scenes[1].items()))
    turned = Image.Exif()
    turned[0x0112] = 6
    with Image.open(path) as small:
        large = small.resize((16 * WIDTH, 16 * HEIGHT)).rotate(90, expand=True)
    large.save(tmp_path / "large.jpg", exif=turned)
    (record,) = tailwise.load(closer[0]).predict(tmp_path / "large.jpg")
    x, y, width, height = np.divide(box_of(record), 16)
    assert x < corner[0] + SIDE / 2 < x + width < x + WIDTH / 2
    assert y < corner[1] + SIDE / 2 < y + height


def test_timelapse_gets_the_box_and_empty_frames_are_set_aside(closer, scenes, tmp_path):
    photos, table = scenes[0] / "test", tmp_path / "answers.csv"
    tailwise.predict(closer[0], photos, table, max_missed=0.05)
    tailwise.predict(closer[0], photos, tmp_path / "timelapse.json", format="timelapse")
    rows = {Path(row["path"]).name: row for row in read_rows(table)}
    images = json.loads((tmp_path / "timelapse.json").read_text())["images"]
    boxes = {Path(i["file"]).name: i["detections"][0]["bbox"] for i in images if i["detections"]}
    assert len(boxes) == len(scenes[1])
    for name, box in boxes.items():
        assert np.multiply(box, (WIDTH, HEIGHT) * 2) == pytest.approx(box_of(rows[name]), abs=0.01)
    assert sum(row["discard"] == "true" for row in rows.values() if "empty" in row["path"]) >= 7


def test_a_second_look_is_taken_once_and_only_where_it_may_help(
    closer, scenes, quick, tmp_path, monkeypatch
):
    def counted(self, load, items):
        for row in run(self, load, items):
            passes.extend([row] if row else [])
            yield row

    passes, run = [], GraphEncoder.run
    monkeypatch.setattr(GraphEncoder, "run", counted)
    train_only(scenes[0], tmp_path / "again", **quick)
    tailwise.load(tmp_path / "again").predict(scenes[0] / "test")
    assert not passes
    write_specks(tmp_path / "new", [20, 4, 0, 0], seed=4)
    (tmp_path / "new/broken.png").write_text("no image")
    records = tailwise.load(closer[0]).predict(tmp_path / "new")
    assert 24 + 4 <= len(passes) <= 24 + 10
    assert [r["subject_x"] for r in records if r["status"] == "error"] == [None]


def test_explain_shows_the_same_answer_with_its_evidence_on_the_subject(closer, scenes, tmp_path):
    from tailwise.prediction.explain.explainer import Explainer

    path, corner = next(iter(scenes[1].items()))
    model = tailwise.load(closer[0])
    explained = Explainer(model, []).explain(str(path))
    assert explained.record == model.predict(path)[0]
    row, column = np.unravel_index(explained.evidence.argmax(), explained.evidence.shape)
    assert np.abs([column, row] - (corner + SIDE / 2) * 6 // (WIDTH, HEIGHT)).max() <= 1


def test_a_long_visit_counts_once_in_its_class_mean():
    random = np.random.default_rng(0)
    visits = np.repeat([0, 1, 2, 3], [40, 2, 4, 4])
    features = (np.eye(4)[visits] + random.normal(0, 0.01, (50, 4))).astype(np.float32)
    entries = [Entry(f"{n}.jpg", "ab"[v // 2], group=str(v)) for n, v in enumerate(visits)]
    head = weighted_head(ImageSet.of(entries), features, random.random(50), background=None)
    long, short = (head(features)[visits == visit, 0].mean() for visit in (0, 1))
    assert short == pytest.approx(long, rel=0.05)


def test_the_background_is_told_from_all_the_other_classes_by_ridge_regression():
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [30, 10, 10])
    features = (random.normal(size=(50, 6)) + np.eye(6)[labels]).astype(np.float32)
    images = ImageSet.of([Entry(f"{n}.jpg", "abc"[y]) for n, y in enumerate(labels)])
    head = weighted_head(images, features, random.random(50), background=0)
    points = normalize(head.embed(features))
    oracle = Ridge(4 * len(points) * points.var(0).mean()).fit(points, labels == 0)
    assert np.corrcoef(head(features)[:, 0], oracle.predict(points))[0, 1] > 0.9999
