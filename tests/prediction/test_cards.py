"""From a camera's card to the table: visits, empty frames, a person's answers, and the formats."""

import json
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
from cards import train_on_cards, trigger, write_card
from helpers import QUICK, read_rows, run_process
from PIL import Image
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.prediction.checking_queue import CheckingQueue, write_checked_table
from tailwise.runs.run import Run

HOUR = 3600
MORNING = [
    *trigger(0, "fox", "empty", "empty", "empty", "empty"),
    *trigger(120, "fox", "fox", "empty"),
    *trigger(HOUR, "empty", "empty", "empty"),
    *trigger(2 * HOUR, "deer", "deer", "fox"),
]


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    return train_on_cards(tmp_path_factory.mktemp("trap"))


@pytest.fixture
def card(tmp_path):
    return write_card(tmp_path / "survey/north", MORNING)


@pytest.fixture
def predict(trap, tmp_path):
    """Returns the rows of the images and of the groups."""

    def both(given=tmp_path / "survey", run=trap, **options):
        tailwise.predict(run, given, tmp_path / "p.csv", groups=tmp_path / "g.csv", **options)
        return read_rows(tmp_path / "p.csv"), read_rows(tmp_path / "g.csv")

    return both


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def write_labels(path, labels):
    path.write_text("path,label\n" + "".join(f"{file},{label}\n" for file, label in labels.items()))
    return path


def test_a_plain_folder_gives_its_triggers_and_empty_frames_outvote_no_animal(card, predict):
    rows, groups = predict()
    assert cells(groups, "predicted", "images", "start", "end") == [
        ("fox", "5", "2024-05-31 06:00:00", "2024-05-31 06:00:04"),
        ("fox", "3", "2024-05-31 06:02:00", "2024-05-31 06:02:02"),
        ("empty", "3", "2024-05-31 07:00:00", "2024-05-31 07:00:02"),
        ("deer", "3", "2024-05-31 08:00:00", "2024-05-31 08:00:02"),
    ]
    assert [group["also"] for group in groups] == ["", "", "", '["fox"]']
    assert Counter(row["group"] for row in rows) == {g["group"]: int(g["images"]) for g in groups}
    assert rows[5]["time"] == "2024-05-31 06:02:00"


def test_a_loaded_model_gives_the_time_too(card, trap):
    records = tailwise.load(trap).predict([card[5], Image.new("RGB", (8, 8))])
    assert [record["time"] for record in records] == ["2024-05-31 06:02:00", None]


def test_with_no_background_the_frames_vote(card, predict, tmp_path):
    _, groups = predict(run=train_on_cards(tmp_path, background="none"))
    assert groups[0]["predicted"] == "empty"


def test_any_class_can_be_named_the_background(card, predict, tmp_path):
    _, groups = predict(run=train_on_cards(tmp_path, background="deer"))
    assert groups[-1]["predicted"] == "fox"
    with pytest.raises(TailwiseError, match="background names"):
        train_only(tmp_path / "data", tmp_path / "other", background="wind", **QUICK)
    assert not (tmp_path / "other/manifest.csv").exists()


def test_a_gap_joins_the_triggers_of_one_camera_alone(predict, tmp_path):
    survey = tmp_path / "survey"
    write_card(survey / "north/DCIM/100RECNX", trigger(0, "fox", "fox"))
    write_card(survey / "north/DCIM/101RECNX", trigger(200, "fox") + trigger(501, "fox"))
    write_card(survey / "south", trigger(0, "deer", "deer"), serial="1")
    write_card(survey / "south", trigger(1, "fox"), serial="2", prefix="PIC")
    found = cells(predict(gap=5)[1], "predicted", "images")
    assert found == [("fox", "3"), ("fox", "1"), ("deer", "2"), ("fox", "1")]


def test_a_windy_day_does_not_make_two_visits_one(predict, tmp_path):
    wind = [("empty", minute * 60) for minute in (2, 4, 8, 10, 12)]
    write_card(tmp_path / "survey", [("fox", 0), *wind, ("fox", 14 * 60)])
    assert cells(predict(gap=5)[1], "predicted", "images") == [("fox", "3"), ("fox", "4")]


def test_a_table_in_any_order_gives_the_cameras_and_corrects_their_clocks(card, predict, tmp_path):
    lines = [
        f"{card[number]},{camera},2023-01-01T{time}:00+02:00"
        for number, camera, time in [(0, "a", "10:00"), (11, "b", "10:01"), (6, "a", "12:00")]
    ]
    lines.append(f"{card[5]},a,2023-01-01T10:03:00+02:00")
    (tmp_path / "in.csv").write_text("path,group,time\n" + "\n".join(lines))
    rows, groups = predict(tmp_path / "in.csv", gap=5)
    assert cells(rows, "input_group", "group") == [
        *[("a", "visit-1"), ("b", "visit-2"), ("a", "visit-3"), ("a", "visit-1")]
    ]
    assert groups[0]["end"] == "2023-01-01 10:03:00+02:00"


def test_a_date_that_may_be_march_or_april_is_not_guessed(card, trap, cli, tmp_path):
    (tmp_path / "in.csv").write_text(f"path,DateTime\n{card[0]},03/04/2024 10:00\n")
    _, _, errors = cli("predict", trap, tmp_path / "in.csv", "--out", tmp_path / "p.csv")
    assert "'03/04/2024 10:00'" in errors
    assert read_rows(tmp_path / "p.csv")[0]["time"] == "2024-05-31 06:00:00"


def test_without_times_bursts_are_found_by_likeness_and_order(predict, tmp_path):
    (tmp_path / "survey").mkdir()
    random = np.random.default_rng(0)
    for number, scene in enumerate(random.uniform(40, 210, (30, 8, 8, 3)).repeat(4, 0)):
        pixels = (scene + random.normal(0, 8, scene.shape)).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"survey/{number}.png")
    rows, _ = predict()
    assert [row["group"] for row in rows] == [f"burst-{1 + n // 4}" for n in range(120)]
    assert "time" not in rows[0]
    for asked in ({"gap": 5}, {"format": "camtrap-dp"}):
        with pytest.raises(TailwiseError, match="needs capture times"):
            predict(**asked)


def test_only_sure_background_away_from_any_subject_is_discarded(card, predict, tmp_path):
    rows, _ = predict(max_missed=0.2, sort_into=tmp_path / "sorted")
    assert [n for n, row in enumerate(rows) if row["discard"] == "true"] == [8, 9, 10]
    folders = Counter(file.parent.name for file in tmp_path.glob("sorted/*/*"))
    assert folders == {"_discard": 3, "empty": 5, "fox": 4, "deer": 2}

    labels = write_labels(tmp_path / "labels.csv", {card[9]: "fox"})
    rows, _ = predict(max_missed=0.2, sort_into=tmp_path / "sorted", labels=labels)
    assert {row["discard"] for row in rows} == {"false"}
    assert not [*tmp_path.glob("sorted/_discard/*")]


def test_nothing_is_discarded_on_a_promise_that_cannot_be_made(card, trap, cli, tmp_path):
    asked = ["predict", trap, tmp_path / "survey", "--out", tmp_path / "p.csv", "--max-missed"]
    status, out, errors = cli(*asked, 0.001)
    assert (status, "0 of 14" in out, "Too little was held out" in errors) == (0, True, True)
    remedy = errors.split()[errors.split().index("more.") - 2]
    _, out, errors = cli(*asked, remedy)
    assert ("3 of 14" in out, "Too little" in errors) == (True, False)


def test_a_persons_answer_stands_in_every_output(card, predict, tmp_path):
    labels = {card[0]: "empty", card[5]: "lynx", card[8]: "empty"} | dict.fromkeys(
        card[11:], "deer"
    )
    more = {"counts": tmp_path / "c.csv", "sort_into": tmp_path / "sorted"}
    rows, groups = predict(labels=write_labels(tmp_path / "labels.csv", labels), **more)
    shown = "predicted", "checked", "model_predicted"
    assert cells(rows[5:7], *shown) == [("lynx", "true", "fox"), ("fox", "false", "fox")]
    assert cells(groups, *shown, "also") == [
        ("empty", "false", "empty", ""),
        ("lynx", "false", "fox", ""),
        ("empty", "false", "empty", ""),
        ("deer", "true", "deer", ""),
    ]
    counts = {row["class"]: row for row in read_rows(tmp_path / "c.csv")}
    assert cells([counts["lynx"]], "estimate", "low", "high", "predicted") == [("1.0", *"111")]
    assert int(counts["deer"]["low"]) == 1
    assert sum(float(row["estimate"]) for row in counts.values()) == pytest.approx(4, abs=0.2)
    assert [file.name for file in tmp_path.glob("sorted/lynx/*")] == [card[5].name]


def test_counts_of_images_that_are_all_checked_are_exact(card, trap, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", dict.fromkeys(card, "deer"))
    asked = {"labels": labels, "counts": tmp_path / "c.csv"}
    summary = tailwise.predict(trap, tmp_path / "survey", tmp_path / "p.parquet", **asked)
    found = cells(summary["counts"]["rows"], "class", "low", "high")
    assert (found, summary["checked"]) == ([("deer", 14, 14), ("empty", 0, 0), ("fox", 0, 0)], 14)


def test_the_runs_own_labels_apply_unasked_and_follow_a_copied_picture(card, predict, tmp_path):
    run = train_on_cards(tmp_path, labels=write_labels(tmp_path / "l.csv", {card[8]: "deer"}))
    copy = shutil.copytree(tmp_path / "survey", tmp_path / "backup")
    assert cells(predict(copy, run)[0][8:9], "predicted", "checked") == [("deer", "true")]
    assert "checked" not in predict(copy, run, labels="none")[0][8]


def test_a_label_does_not_pass_to_the_next_cards_file_of_that_name(card, predict, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text(f"path,label,digest\n{card[0]},deer,{'0' * 32}\n")
    assert cells(predict(labels=labels)[0][:1], "predicted", "checked") == [("fox", "false")]


def test_the_queue_holds_the_tables_own_answers(card, trap, predict, tmp_path):
    rows, _ = predict()
    run, pool = Run(trap), Inputs([tmp_path / "survey"], DataOptions())
    queue = CheckingQueue.of(run, pool)
    assert [queue.classes[answer] for answer in queue.answers] == [r["predicted"] for r in rows]
    assert queue.members(3).tolist() == [11, 12, 13]
    assert sorted(queue.order(dict.fromkeys([11, 12, 13, 0], "deer"))) == [0, 1, 2]
    assert queue.errors_left(dict.fromkeys(range(14), "deer")) == 0
    labels = write_labels(tmp_path / "labels.csv", {card[0]: "deer"})
    write_checked_table(run, pool, labels, tmp_path / "t.csv")
    assert read_rows(tmp_path / "t.csv")[0]["predicted"] == "deer"


def test_timelapse_gets_relative_paths_and_the_same_answers(card, trap, tmp_path):
    card[-1].write_bytes(b"broken")
    labels = write_labels(tmp_path / "labels.csv", {card[1]: "Human"})
    out = tmp_path / "results.json"
    tailwise.predict(trap, tmp_path / "survey", out, format="timelapse", labels=labels)
    results = json.loads(out.read_text())
    fox, person, empty, *_, broken = results["images"]
    assert (fox["file"], empty["detections"], broken["detections"]) == (
        *("north/IMG_0001.JPG", [], None),
    )
    assert broken["failure"]
    for image, expected in ((fox, ("animal", "fox", False)), (person, ("person", "Human", True))):
        (found,) = image["detections"]
        kind = results["detection_categories"][found["category"]]
        name = results["classification_categories"][found["classifications"][0][0]]
        assert (kind, name, image["checked"]) == expected
        assert (found["bbox"], found["conf"] > 0.5) == ([0, 0, 1, 1], True)


def test_boxes_go_back_into_their_image_in_shares_of_its_sides(card, trap, tmp_path):
    (tmp_path / "in.csv").write_text(
        f'path\n"{card[0]}#xywh=0,0,16,15"\n"{card[0]}#xywh=1,0,20,16"'
    )
    tailwise.predict(trap, tmp_path / "in.csv", tmp_path / "r.json", format="timelapse")
    (image,) = json.loads((tmp_path / "r.json").read_text())["images"]
    boxes = [found["bbox"] for found in image["detections"]]
    assert boxes == [[0, 0, 1, 15 / 16], [1 / 16, 0, 15 / 16, 1]]


def test_camtrap_dp_has_media_and_events_by_machine_and_by_people(card, trap, tmp_path, cli):
    write_card(tmp_path / "survey/south", [("deer", 0), ("deer", None)], zone="+05:30")
    labels = write_labels(tmp_path / "labels.csv", {card[0]: "fox"})
    asked = ["--format=camtrap-dp", "--gap=5", "--utc-offset=-8", "--labels", labels]
    status, _, errors = cli(
        "predict", trap, tmp_path / "survey", "--out", tmp_path / "o.csv", *asked
    )
    assert (status, "leaves out 1 file" in errors) == (0, True)
    rows = read_rows(tmp_path / "o.csv")
    events = [row for row in rows if row["observationLevel"] == "event"]
    shown = "deploymentID", "observationType", "scientificName", "classificationMethod", "eventEnd"
    assert cells(events, *shown) == [
        ("north", "animal", "fox", "human", "2024-05-31T06:02:02-08:00"),
        ("north", "blank", "", "machine", "2024-05-31T07:00:02-08:00"),
        ("north", "animal", "deer", "machine", "2024-05-31T08:00:02-08:00"),
        ("north", "animal", "fox", "machine", "2024-05-31T08:00:02-08:00"),
        ("south", "animal", "deer", "machine", "2024-05-31T06:00:00+05:30"),
    ]
    assert {row["eventID"] for row in rows} == {row["eventID"] for row in events}
    assert (len(rows) - len(events), rows[0]["mediaID"]) == (15, "north/IMG_0001.JPG")

    time = {"type": "datetime", "format": "%Y-%m-%dT%H:%M:%S%z", "constraints": {"required": True}}
    rules = {
        "observationID": {"constraints": {"required": True, "unique": True}},
        "deploymentID": {"constraints": {"required": True}},
        "classificationProbability": {"type": "number", "constraints": {"maximum": 1}},
        **dict.fromkeys(("eventStart", "eventEnd"), time),
    }
    fields = [{"name": name, "type": "string"} | rules.get(name, {}) for name in rows[0]]
    (tmp_path / "schema.json").write_text(json.dumps({"fields": fields}))
    # In its own process: once pydantic is imported, cyclopts parses flags by other rules.
    validate = [sys.executable, "-m", "frictionless", "validate", "o.csv", "--schema=schema.json"]
    found = run_process(validate, cwd=tmp_path)
    assert (found.returncode, len(fields)) == (0, 28), found.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--gap=-1", "--gap must be"),
        ("--max-missed 5", "between 0 and 1"),
        ("--labels lost.csv", "does not exist"),
        ("--format timelapse", ".json"),
        ("--utc-offset 2", "--format camtrap-dp"),
        ("--format camtrap-dp --utc-offset 120", "hours"),
    ],
)
def test_a_mistake_is_refused(cli, trap, card, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, _, errors = cli("predict", trap, "survey", "--out", "p.csv", *arguments.split())
    assert (status, message in errors, [*tmp_path.glob("*.csv")]) == (2, True, [])


def test_an_output_never_replaces_the_labels(card, trap, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", {card[0]: "deer"})
    with pytest.raises(TailwiseError, match="replace an input"):
        tailwise.predict(trap, card[0], labels, labels=labels, overwrite=True)


def test_a_burst_of_an_animal_and_empty_frames_is_scored_and_not_doubted(tmp_path):
    random, lines = np.random.default_rng(0), []
    for burst in range(30):
        scene, animal = random.uniform(40, 210, (8, 8, 3)), ("deer", "fox")[burst % 2]
        for frame, label in enumerate([animal, "empty", "empty", "empty"]):
            pixels = (scene + random.normal(0, 3, scene.shape)).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"{4 * burst + frame}.png")
            lines.append(f"{4 * burst + frame}.png,{label}\n")
    (tmp_path / "in.csv").write_text("path,label\n" + "".join(lines))
    metrics = train_only(tmp_path / "in.csv", tmp_path / "run", **QUICK)
    assert metrics["bursts"]["conflicts"] == 0
    assert metrics["per_group"]["groups"] == pytest.approx(30, abs=2)  # a few look alike
    assert metrics["per_group"]["mixed"] == 0
    assert not any(row["burst_label"] for row in read_rows(tmp_path / "run/held_out.csv"))
