"""What each tool's own description of its format says."""

import json
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from clips import clip_of
from exports import FRACTIONS, SHOTS, coco_of, document, package, save, table

from tailwise import TailwiseError, inspect, load_image
from tailwise.config import DataOptions
from tailwise.data.formats.marks import marks_of
from tailwise.data.images import UnreadableImage
from tailwise.data.inputs import Inputs
from tailwise.data.paths.locations import parse
from tailwise.data.reading import read_training_data

ALL = {"fox": 7, "roe deer": 5}


def read(data, **options):
    return read_training_data(data, DataOptions(**options))


def test_camtrap_dp_people_machines_and_positions(tmp_path):
    media = [(s.id, "d", name, s.id) for s, name in save(tmp_path, shots=SHOTS[:4])]
    header = "deploymentID mediaID eventID observationLevel scientificName classificationMethod"
    seen = [
        ("d", "", "im00", "event", "fox", "human"),
        ("d", "im00", "im00", "media", "cat", "machine", *FRACTIONS),
        ("d", "", "im01", "event", "fox", "human"),
        ("d", "im01", "im01", "media", "hare", "human", 0.5, 0.5),
        ("d", "im02", "im02", "media", "cat", "machine"),
        ("d", "", "im03", "event", "owl", "machine"),
    ]
    observations = (f"{header} bboxX bboxY bboxWidth bboxHeight", seen)
    found = read(package(tmp_path, ("mediaID deploymentID filePath eventID", media), observations))
    assert [(e.label, bool(parse(e.path).box)) for e in found.used()] == [
        *(("fox", True), ("hare", False))
    ]
    assert "2 images that only a machine has classified" in found.warnings[0]


@pytest.mark.parametrize("name", ["{id}.png", "all/{site}/{id}.png", "m{id}.png"])
def test_camtrap_dp_whose_images_were_downloaded(tmp_path, name):
    save(tmp_path / "downloads", name)
    media = [(f"m{s.id}", s.site, f"https://example.org/{s.id}/file", f"{s.id}.png") for s in SHOTS]
    seen = ("deploymentID mediaID scientificName", [(s.site, f"m{s.id}", s.label) for s in SHOTS])
    header = "mediaID deploymentID filePath fileName"
    data = package(tmp_path / "package", (header, media), seen)
    assert inspect(data, root=tmp_path / "downloads")["classes"] == ALL
    # Another camera's file has the same name, and was not downloaded.
    seen[1].extend([("s9", "other", "owl"), ("s9", "own", "hare")])
    media.append(("own", "s9", save(tmp_path / "package", "media/a.png", SHOTS[:1])[0][1], ""))
    media.append(("other", "s9", "https://example.org/other/file", "im00.png"))
    found = inspect(
        package(tmp_path / "package", (header, media), seen), root=tmp_path / "downloads"
    )
    assert found["classes"] == ALL | {"hare": 1, "fox": 6 if name == "{id}.png" else 7}


def test_coco_annotations_of_no_image_are_counted(tmp_path):
    content = coco_of(save(tmp_path))
    del content["images"][:2]
    assert inspect(document(tmp_path / "a.json", content))["left_out"] == [
        {"reason": "an annotation of no listed image", "folder": ".", "count": 2}
    ]


def detection(conf=0.9, category="1"):
    return {"category": category, "conf": conf, "bbox": FRACTIONS}


@pytest.mark.parametrize(
    ("info", "boxes"),
    [
        ({"detector": "md_v4.1.0.pb"}, 0),
        ({"detector": "megadetector_v4.1"}, 0),
        ({"format_version": "1.0"}, 0),
        ({"detector": "md_v5a.0.0.pt"}, 1),
        ({"detector": "md_v1000.0.0-redwood.pt"}, 1),
        (
            {"detector": "md_v4.1.0.pb", "detector_metadata": {"typical_detection_threshold": 0.4}},
            1,
        ),
    ],
)
def test_megadetectors_threshold_follows_its_version(tmp_path, info, boxes):
    save(tmp_path, shots=SHOTS[:1])
    images = [{"file": "im00.png", "detections": [detection(0.5)]}]
    data = document(tmp_path / "md.json", {"info": info, "images": images})
    assert sum(bool(parse(at).box) for at, _ in Inputs([data], DataOptions()).jobs([])) == boxes


@pytest.mark.parametrize("as_pool", [False, True])
@pytest.mark.parametrize(
    ("section", "path", "failure"),
    [("images", "file", {"failure": "x"}), ("predictions", "filepath", {"failures": ["DETECTOR"]})],
)
def test_a_failure_is_no_empty_frame(tmp_path, capsys, section, path, failure, as_pool):
    names = [name for _, name in save(tmp_path, "photos/{id}.png", SHOTS[:3], framed=True)]
    found = [failure, {"detections": [detection(category="9")]}, {"detections": [detection()]}]
    images = [{path: name, **own} for name, own in zip(names, found, strict=True)]
    data = document(tmp_path / "md.json", {section: images})
    options = DataOptions(boxes="" if as_pool else str(data))
    pool = Inputs([data if as_pool else tmp_path / "photos"], options)
    (failed, fields), (unlisted, _), (boxed, _) = pool.jobs([])
    assert (load_image(unlisted).size, load_image(boxed).size) == ((80, 40), (16, 16))
    assert (fields["path"].endswith("im00.png"), fields["box_x"]) == (True, None)
    with pytest.raises(UnreadableImage, match="no box is known"):
        load_image(failed)
    assert "The detector failed on 1 image" in capsys.readouterr().err


def packed(mask):
    """As Label Studio packs a mask's RGBA values, each run here with a 16-bit length."""
    values = np.repeat(mask.ravel(), 4)
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    bits += "".join(f"111{len([*run]) - 1:016b}{value:08b}" for value, run in groupby(values))
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


MASK = np.zeros((40, 80), int)
MASK[10:20, 20:30] = MASK[15:26, 25:36] = 255
ELLIPSE = {"ellipselabels": ["a"], "x": 35, "y": 45, "radiusX": 10, "radiusY": 10}


@pytest.mark.parametrize(
    ("value", "box"),
    [
        (ELLIPSE, (0.25, 0.35, 0.2, 0.2)),
        (ELLIPSE | {"rotation": 90}, (0.3, 0.25, 0.1, 0.4)),
        ({"brushlabels": ["a"], "format": "rle", "rle": packed(MASK)}, FRACTIONS),
        ({"keypointlabels": ["a"], "x": 35, "y": 45, "width": 0.3}, None),
    ],
)
def test_label_studios_other_shapes(value, box):
    (mark,) = marks_of(value | {"original_width": 80, "original_height": 40})
    assert (mark.label, mark.box and mark.box[:4]) == ("a", box and pytest.approx(box))


def test_ecotaxas_warning_comes_once_for_all_its_files(tmp_path):
    header = "object_id img_file_name object_annotation_status object_annotation_category"
    for part, shots in {"a": SHOTS[:5], "b": SHOTS[5:]}.items():
        saved = enumerate(save(tmp_path / part, shots=shots))
        rows = [(s.id, name, "validated" if n else "dubious", s.label) for n, (s, name) in saved]
        table(tmp_path / part / f"ecotaxa_{part}.tsv", header, rows, "\t")
    (warning,) = (line for line in inspect(tmp_path)["warnings"] if "Left out" in line)
    assert "Left out 2 labels" in warning


def test_biigles_shapes(tmp_path):
    shapes = {
        "Rectangle": [20, 10, 36, 10, 36, 26, 20, 26],
        "Circle": [28, 18, 8],
        "Ellipse": [28, 10, 36, 18, 28, 26, 20, 18],
        "Polygon": [20, 18, 28, 10, 36, 26],
        "Point": [28, 18],
    }
    shots = save(tmp_path, shots=SHOTS[3:8], framed=True)
    rows = [
        (name, s.label, shape, json.dumps(points))
        for (s, name), (shape, points) in zip(shots, shapes.items(), strict=True)
    ]
    found = read(table(tmp_path / "t.csv", "filename label_name shape_name points", rows))
    assert [(box := parse(e.path).box) and box[:4] for e in found.used()] == [
        *[(20, 10, 16, 16)] * 4,
        None,
    ]
    assert "1 label a point" in found.warnings[0]


def test_biigles_shapes_on_a_clip_belong_to_their_key_frames(tmp_path):
    clip_of(tmp_path / "dive.mp4", "cod")
    first, second = [2, 2, 10, 2, 10, 10, 2, 10], [12, 4, 20, 4, 20, 12, 12, 12]
    shapes = [
        ("cod", "Rectangle", [first, [], second], [0.4, None, 2.6]),
        ("ray", "Circle", [[16, 16, 4]], [1.2]),
        ("ray", "Point", [[16, 16]], [1.6]),
        ("sand", "WholeFrame", [], [3, 3.4]),
    ]
    rows = [(a, a, "dive.mp4", b, json.dumps(c), json.dumps(d)) for a, b, c, d in shapes]
    header = "label_name label_hierarchy video_filename shape_name points frames"
    found = read(table(tmp_path / "t.csv", header, rows))
    assert [(e.label, e.path.partition("#")[2]) for e in found.used()] == [
        ("cod", "t=0.4&xywh=2,2,8,8"),
        ("cod", "t=2.6&xywh=12,4,8,8"),
        ("ray", "t=1.2&xywh=12,12,8,8"),
        ("ray", "t=1.6&xywh=percent:0,0,100,100"),
        ("sand", "t=3&xywh=percent:0,0,100,100"),
        ("sand", "t=3.4&xywh=percent:0,0,100,100"),
    ]


def test_addaxais_table_of_files_keeps_its_blanks_and_drops_its_guesses(tmp_path):
    header = (
        "file_id event_id file_type relative_path absolute_path observation_type "
        "classification_label classification_confidence scientific_name common_name is_verified"
    )
    rows = []
    for shot, name in save(tmp_path, "{site}/{id}.png"):
        kind, species = ("blank", "") if shot.label == "fox" else ("animal", shot.label)
        verified = "FALSE" if shot.id == "im00" else "TRUE"
        cells = kind, species, species and 0.9, species, species, verified
        rows.append((shot.id, shot.id, "image", name, f"D:/cards/{name}", *cells))
    table(tmp_path / "addaxai-files.csv", header, rows)
    found = inspect(tmp_path / "addaxai-files.csv")
    verified = Counter("blank" if shot.label == "fox" else shot.label for shot in SHOTS[1:])
    assert found["classes"] == verified
    assert any("Left out 1 label that no person" in warning for warning in found["warnings"])


def test_addaxais_results(tmp_path):
    header = "absolute_path relative_path label human_verified"
    rows = [("D:/a", n, s.label, s.id != "im00") for s, n in save(tmp_path, "{site}/{id}.png")]
    table(tmp_path / "results_detections.csv", header, rows)
    found = inspect(tmp_path)
    assert found["classes"] == Counter(shot.label for shot in SHOTS[1:])
    assert any("Left out 1 label that no person" in warning for warning in found["warnings"])


@pytest.mark.parametrize("no", [False, "FALSCH"])
def test_an_export_that_nobody_has_verified_is_a_pool_and_no_data(tmp_path, no):
    header = "absolute_path relative_path label human_verified"
    rows = [("D:/a", name, s.label, no) for s, name in save(tmp_path, "{site}/{id}.png")]
    data = table(tmp_path / "results.csv", header, rows)
    assert len(list(Inputs([data], DataOptions()).jobs(()))) == len(SHOTS)
    with pytest.raises(TailwiseError, match="remove the column 'human_verified'"):
        inspect(data)
    table(data, header.rpartition(" ")[0], [row[:-1] for row in rows])
    assert inspect(data)["classes"] == ALL


@pytest.mark.parametrize(
    ("classes", "target"),
    [
        (["roe deer", "fox"], lambda label: int(label == "fox")),
        (None, lambda label: label),
        (None, lambda label: {"label": label, "confidence": 1}),
        (None, lambda label: [{"label": label, "bounding_box": FRACTIONS}]),
    ],
)
def test_fiftyones_labels(tmp_path, classes, target):
    save(tmp_path / "data")
    labels = {shot.id: target(shot.label) for shot in SHOTS} | {"im00": None}
    document(tmp_path / "labels.json", {"classes": classes, "labels": labels})
    assert inspect(tmp_path)["classes"] == ALL | {"fox": 6}


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("start", [b"\0\0\x30\n\x10\0\0\0MotionPhoto_Data", b"\xff\x01", b""])
def test_a_jpeg_whose_end_marker_is_replaced_by_a_video(tmp_path, start, progressive):
    SHOTS[0].pixels.resize((64, 64)).save(path := tmp_path / "a.jpg", progressive=progressive)
    whole, pixels = path.read_bytes(), np.asarray(load_image(path))
    video = start + b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(5000)
    path.write_bytes(whole[:-2] + video)
    assert np.array_equal(load_image(path), pixels)
