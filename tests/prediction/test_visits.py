"""What a visit holds, and that every table says the same of it."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest
from cards import DAWN, train_on_cards, trigger, write_card
from clips import write_clip
from helpers import picture, read_rows
from review_site import Site

import tailwise
from tailwise.answers.group_scores import GroupSums
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.paths.locations import identify

HOUR = 3600


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    return train_on_cards(tmp_path_factory.mktemp("trap"))


@pytest.fixture
def tables(trap, tmp_path):
    """Returns the rows of the images, the visits, the counts and Camtrap DP."""

    def predict(given, **options):
        files = [tmp_path / f"{name}.csv" for name in ("images", "groups", "counts", "dp")]
        options = {"gap": 30} | options
        tailwise.predict(trap, given, files[0], groups=files[1], counts=files[2], **options)
        tailwise.predict(trap, given, files[3], format="camtrap-dp", utc_offset=1, **options)
        return [read_rows(file) for file in files]

    return predict


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def level(observations, name):
    return [row for row in observations if row["observationLevel"] == name]


def write_labels(path, labels):
    path.write_text("path,label\n" + "".join(f"{file},{label}\n" for file, label in labels.items()))
    return path


def test_two_species_do_not_average_to_a_third():
    skunk, bobcat = [-5, 6, -4, 4], [-5, -4, 6, 4]
    sums = GroupSums(4, background=0)
    sums.add(np.zeros(9, int), np.array([skunk] * 5 + [bobcat] * 4, float), np.zeros(9))
    assert next(sums.batches(0.5))[0].argmax() == 1


@pytest.mark.parametrize("background", [None, 2])
@pytest.mark.parametrize("skew", [0, 2])
def test_a_groups_subject_is_always_the_answer_for_one_of_its_images(background, skew):
    random, sums = np.random.default_rng(0), GroupSums(6, background)
    numbers, prior = np.arange(3000).repeat(3), skew * random.normal(size=6)
    logits = 3 * random.normal(size=(9000, 6))
    own = (logits + prior).argmax(1)
    sums.add(numbers, logits, logits[:, 0], own)
    answers = np.concatenate([(some + prior).argmax(1) for some, _ in sums.batches(0.3, prior)])
    assert ((own.reshape(-1, 3) == answers[:, None]).any(1) | (answers == background)).all()


@pytest.mark.parametrize("checked", [False, True])
def test_a_visit_counts_for_each_of_its_species(tables, tmp_path, checked):
    shown = ["fox", "fox", "fox", "deer", "deer", "fox", "empty"]
    files = write_card(tmp_path / "in", trigger(0, *shown))
    labels = write_labels(tmp_path / "l.csv", dict(zip(files, shown, strict=True)))
    _, (visit,), counts, _ = tables(tmp_path / "in", labels=labels if checked else "none")
    assert (visit["predicted"], visit["also"]) == ("fox", '["deer"]')
    assert float(visit["confidence"]) > 0.9
    found = {row["class"]: (round(float(row["estimate"])), row["predicted"]) for row in counts}
    assert found == {"fox": (1, "1"), "deer": (1, "1"), "empty": (0, "0")}


@pytest.mark.parametrize(
    ("decided", "row", "counted"),
    [
        (["", None, None], ("fox", "ok", "false"), {"fox": 1}),
        (["", "empty", ""], ("empty", "ok", "true"), {"empty": 1}),
        (["", "", ""], ("", "abstained", "true"), {}),
        (["fox", "fox", None], ("fox", "ok", "false"), {"fox": 1}),
    ],
)
def test_a_frame_that_was_left_out_has_no_answer_and_no_vote(
    trap, tables, tmp_path, decided, row, counted
):
    files = write_card(tmp_path / "in", trigger(0, "deer", "fox", "fox"))
    pairs = [(str(file), one) for file, one in zip(files, decided, strict=True) if one is not None]
    labels = LabelsFile(tmp_path / "labels.csv")
    labels.append([Decision(path, label, identify(path).digest) for path, label in pairs])
    images, visits, counts, observations = tables(tmp_path / "in", labels=labels.path)
    assert cells(images[:1], "predicted", "model_predicted") == [(decided[0], "deer")]
    assert cells(visits, "predicted", "status", "checked", "also") == [(*row, "")]
    assert +Counter({one["class"]: round(float(one["estimate"])) for one in counts}) == counted
    assert "deer" not in [one["scientificName"] for one in observations]
    out = tmp_path / "timelapse.json"
    tailwise.predict(trap, tmp_path / "in", out, format="timelapse", labels=labels.path)
    (first,) = json.loads(out.read_text())["images"][0]["detections"]
    assert ("classifications" in first) == bool(decided[0])


def test_a_blank_in_a_persons_own_table_leaves_the_models_answer(tables, tmp_path):
    files = write_card(tmp_path / "in", trigger(0, "fox", "deer"))
    labels = write_labels(tmp_path / "l.csv", {files[0]: "fox", files[1]: ""})
    images, *_ = tables(tmp_path / "in", labels=labels)
    assert cells(images, "predicted", "checked") == [("fox", "true"), ("deer", "false")]


def test_a_track_shows_one_thing_so_it_counts_once(trap, tmp_path):
    files = write_card(tmp_path, trigger(0, "fox", "fox", "fox", "deer", "deer"))
    (tmp_path / "in.csv").write_text("path,group\n" + "".join(f"{file},t\n" for file in files))
    summary = tailwise.predict(
        trap, tmp_path / "in.csv", tmp_path / "p.csv", counts=tmp_path / "c.csv"
    )
    assert sum(row["estimate"] for row in summary["counts"]["rows"]) == pytest.approx(1, abs=0.15)


def test_a_species_number_is_its_most_boxes_in_one_frame(tables, tmp_path):
    files = write_card(tmp_path / "in", [*trigger(0, "fox", "fox", "deer"), ("empty", 2 * HOUR)])
    boxes = [[0, 0, 1, 1], [0, 0, 0.97, 1], [0, 0, 1, 0.97]]
    images = [
        {"file": file.name, "detections": [{"category": "1", "conf": 1, "bbox": b} for b in some]}
        for file, some in zip(files, (boxes, boxes[:2], boxes[:2], []), strict=True)
    ]
    (tmp_path / "md.json").write_text(json.dumps({"images": images}))
    _, visits, _, observations = tables(tmp_path / "in", boxes=tmp_path / "md.json")
    assert cells(visits, "predicted", "individuals") == [("fox", "3"), ("empty", "0")]
    assert cells(level(observations, "event"), "scientificName", "count") == [
        *(("fox", "3"), ("deer", "2"), ("", ""))
    ]
    assert [row["count"] for row in level(observations, "media")] == ["1"] * 7 + [""]


@pytest.mark.parametrize("options", [{}, {"group_column": "locationID"}])
def test_two_cameras_at_one_location_keep_their_deployments(tables, tmp_path, options):
    files = write_card(tmp_path / "in", trigger(0, "fox", "fox", "fox", "fox"))
    rows = (f"{file},pond,d{number % 2}\n" for number, file in enumerate(files))
    (tmp_path / "in.csv").write_text("path,locationID,deploymentID\n" + "".join(rows))
    _, visits, _, observations = tables(tmp_path / "in.csv", **options)
    assert cells(visits, "camera", "images") == [("d0", "2"), ("d1", "2")]
    assert [row["deploymentID"] for row in observations] == ["d0", "d1"] * 3


def test_a_workbooks_times_are_dates(trap, tmp_path):
    write_card(tmp_path / "in", trigger(0, "fox", "fox"), zone="+02:00")
    tailwise.predict(trap, tmp_path / "in", tmp_path / "p.xlsx", groups=tmp_path / "g.xlsx")
    for name, column, seconds in (("p", "time", 0), ("g", "start", 0), ("g", "end", 1)):
        header, row, *_ = openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active.values
        assert row[header.index(column)] == DAWN + timedelta(seconds=seconds)


def test_a_clock_that_goes_back_gets_a_warning(trap, cli, tmp_path):
    write_card(tmp_path / "in", [("fox", 0), ("fox", -1e8)])
    _, _, errors = cli("predict", trap, tmp_path / "in", "--out", tmp_path / "p.csv", "--gap", 30)
    assert "clock goes back" in errors


class Visit(NamedTuple):
    camera: str
    start: datetime
    files: dict  # what each shows
    checked: bool


def made_up_cards(root, random):
    """Cameras that fire at the same moments, so that nothing but the camera parts their visits."""
    for camera in ("east", "north/a", "north/b")[: random.integers(2, 4)]:
        zone, serial = random.choice(["", "+02:00", "-08:00"]), random.choice(["", "S1"])
        overflow, count = random.choice(["DCIM/{}RECNX", "{}_BTCF", "DCIM/{}EK113"]), 0
        for hour in range(0, 2 * random.integers(2, 5), 2):
            species = random.permutation(["fox", "deer"])[: random.integers(3)].tolist()
            files, seconds = {}, hour * HOUR
            for step, label in enumerate([*species, "empty"]):
                count += 1
                folder = root / camera / overflow.format(100 + count // 3)
                frames, name = trigger(seconds, label, label), f"{camera[-1]}{count:03}"
                made = write_card(folder, frames, str(serial), str(zone), prefix=name)
                if random.random() < 0.5:
                    began = f"{DAWN + timedelta(seconds=seconds + 3):%FT%TZ}"
                    pictures = [picture(label, random, 32, 15) for _ in range(10)]
                    made.append(write_clip(folder / f"{name}_0003.MP4", pictures, began=began))
                files |= dict.fromkeys(map(str, made), label)
                seconds += int(random.integers(10, 600)) * (step + 1) // 2 + 10
            if checked := bool(species) and random.random() < 0.5:
                # A person finds a species that the model does not know, and checks each photo.
                swap = {species[-1]: "lynx"} if random.random() < 0.5 else {}
                files = {file: swap.get(label, label) for file, label in files.items()}
            yield Visit(camera, DAWN + timedelta(hours=hour), files, checked)


@pytest.mark.parametrize("seed", range(6))
def test_every_table_agrees_with_the_cards(seed, trap, tables, tmp_path, tmp_path_factory):
    cards = tmp_path / "cards"
    truth = list(made_up_cards(cards, np.random.default_rng(seed)))
    checks = {
        file: label
        for visit in truth
        for file, label in visit.files.items()
        if visit.checked and file.endswith(".JPG")
    }
    labels = write_labels(tmp_path / "labels.csv", checks or {tmp_path / "other.jpg": "fox"})
    images, groups, counts, observations = tables(cards, labels=labels)

    members, events = defaultdict(list), defaultdict(list)
    for row in images:
        members[row["group"]].append(row)
    for row in level(observations, "event"):
        events[row["eventID"]].append(row)
    media = level(observations, "media")
    assert [row["scientificName"] or "empty" for row in media] == [r["predicted"] for r in images]
    event_of = {row["group"]: own["eventID"] for row, own in zip(images, media, strict=True)}
    assert len(groups) == len(truth) == len(events) == len({row["eventID"] for row in media})

    seen, known = Counter(), Counter()
    by_start = {(row["camera"], row["start"][:19]): row for row in groups}
    for visit in truth:
        group = by_start[visit.camera, str(visit.start)]
        rows, event = members[group["group"]], events[event_of[group["group"]]]
        assert {row["path"].partition("#")[0] for row in rows} == set(visit.files)
        times = sorted(row["time"] for row in rows)
        assert cells([group], "images", "start", "end") == [(str(len(rows)), times[0], times[-1])]

        answers = [group["predicted"], *json.loads(group["also"] or "[]")]
        assert set(answers) == (set(visit.files.values()) - {"empty"} or {"empty"})
        assert set(answers) <= {row["predicted"] for row in rows}
        assert group["checked"] == json.dumps(checks.keys() >= visit.files.keys())
        assert [row["scientificName"] or "empty" for row in event] == answers
        for row in event:
            assert row["classificationMethod"] == ("human" if visit.checked else "machine")
            assert row["deploymentID"] == visit.camera
            assert row["eventEnd"][:19] == group["end"][:19].replace(" ", "T")
        seen.update(answers)
        known.update(answers if visit.checked else ())

    assert +Counter({row["class"]: int(row["predicted"]) for row in counts}) == seen
    for row in counts:
        assert known[row["class"]] <= int(row["low"]) <= seen[row["class"]] <= int(row["high"])
    assert sum(float(row["estimate"]) for row in counts) == pytest.approx(seen.total(), abs=0.3)

    site = Site(tmp_path, tmp_path_factory)
    site.run, site.pool = trap, cards
    with site.served(labels=labels, gap=30):
        for name in ("images", "groups"):
            status, body = site.request(f"/{site.token}/table/{name}")
            assert (status, body) == (200, (tmp_path / f"{name}.csv").read_bytes())
