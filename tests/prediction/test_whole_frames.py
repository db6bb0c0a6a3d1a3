"""A model of boxes, given images that have none."""

import json

import pytest
from helpers import QUICK, read_rows, write_folder
from PIL import Image
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.data.manifest import Entry
from tailwise.model.boxes import boxes_in


def detections(folder, missed=0):
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.8, 0.8]}
    images = [
        {"file": file.relative_to(folder).as_posix(), "detections": [box] * (number >= missed)}
        for number, file in enumerate(sorted(folder.rglob("*.png")))
    ]
    results = folder.with_suffix(".json")
    results.write_text(json.dumps({"images": images, "detection_categories": {"1": "animal"}}))
    return str(results)


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    root = tmp_path_factory.mktemp("boxed")
    frames = write_folder(root / "frames", {"ant": 12, "bee": 8})
    train_only(frames, root / "run", boxes=detections(frames), **QUICK)
    return root / "run/model.safetensors", write_folder(root / "new", {"ant": 2, "bee": 2}, seed=1)


def test_whole_frames_are_refused_and_both_remedies_work(boxed, tmp_path):
    (model, new), out = boxed, tmp_path / "out.csv"
    one = new / "ant/1-0.png"
    for ask in (
        lambda **how: tailwise.predict(model, new, out, **how)["ok"] == 4,
        lambda **how: tailwise.evaluate(model, new, **how)["images"] == 4,
        lambda **how: tailwise.load(model).predict(one, **how)[0]["predicted"] == "ant",
        lambda **how: tailwise.load(model).predict_proba(new, **how).shape == (4, 2),
    ):
        with pytest.raises(TailwiseError, match='boxes="none"'):
            ask()
        assert ask(boxes="none")
        assert ask(boxes=detections(new))
    with pytest.raises(TailwiseError, match="trained on boxes"):
        tailwise.load(model).predict(Image.open(one))
    with pytest.raises(TailwiseError, match="trained on boxes"):
        tailwise.suggest(model.parent, new, tmp_path / "next.csv")


def test_a_frame_where_nothing_was_detected_gets_no_animal(boxed, tmp_path):
    (model, new), out = boxed, tmp_path / "out.csv"
    tailwise.predict(model, new, out, boxes=detections(new, missed=1))
    found = [(row["status"], row["predicted"]) for row in read_rows(out)]
    assert found == [("abstained", ""), ("ok", "ant"), ("ok", "bee"), ("ok", "bee")]
    assert tailwise.evaluate(model, new, boxes=detections(new, missed=1))["images"] == 3


def test_many_empty_frames_leave_it_a_model_of_boxes():
    animals, empty = [Entry("a.jpg#xywh=1,1,5,5", "fox")], [Entry("b.jpg", "empty")] * 50
    assert [boxes_in(some) for some in (animals, animals + empty, empty)] == ["all", "most", "none"]
