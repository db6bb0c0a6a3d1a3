"""The corners of each format, and that what a message advises works."""

import json
import os
import re
import sys

import numpy as np
import pytest
from exports import SHOTS, WRITERS, coco_of, document, of, package, save, table
from helpers import write_folder
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tailwise import TailwiseError, inspect
from tailwise.calling import naming_flags
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.paths import walking
from tailwise.data.paths.locations import parse
from tailwise.data.reading import read_training_data
from tailwise.data.split import unit_numbers
from tailwise.data.tables import json_stream as documents

ALL, TRAIN = {"fox": 7, "roe deer": 5}, {"fox": 6, "roe deer": 4}


def entries(data, **options):
    return read_training_data(data, DataOptions(**options)).entries


def reasons(found):
    return [file["reason"] for file in found["skipped"]]


def said(found):
    return " ".join(found["warnings"])


def refusal(data, **options):
    with naming_flags(), pytest.raises(TailwiseError) as error:
        inspect(data, **options)
    return str(error.value)


def listed(root, header="", cells=lambda shot: (), name="t.csv"):
    rows = [(path, shot.label, *cells(shot)) for shot, path in save(root)]
    return table(root / name, f"path label {header}", rows)


@pytest.mark.parametrize(
    ("train", "held", "split"),
    [
        ("seg_train", "seg_test", "test"),
        ("train_images", "test_images", "test"),
        ("Training", "Testing", "test"),
        ("TrainSet", "ValidationSet", "val"),
        ("trainset", "testset", "test"),
        ("train2017", "val2017", "val"),
        ("train", "dev", "val"),
        ("1. Training data", "2. Evaluation data", "test"),
        ("ISIC_2019_Training_Input", "ISIC_2019_Test_Input", "test"),
        ("train_augmented", "test_original", "test"),
    ],
)
def test_split_folders_by_any_name(tmp_path, train, held, split):
    save(tmp_path / train, "{label}/{id}.png", of("train"))
    save(tmp_path / held, "{label}/{id}.png", of("test"))
    found = inspect(tmp_path)
    assert (found["classes"], found["splits"][split]) == (TRAIN, 2)


@pytest.mark.parametrize("deeper", ["", "/site"])
def test_classes_that_only_sound_like_splits(tmp_path, deeper):
    names = ["bullet_train", "test_tube", "valley", "contest"]
    write_folder(tmp_path, {name + deeper: 2 for name in names})
    assert inspect(tmp_path)["classes"] == dict.fromkeys(names, 2)


def test_splits_with_no_classes_are_refused_until_they_are_called_classes(tmp_path):
    save(tmp_path, "seg_{split}/{id}.png")
    assert "--split-column none" in refusal(tmp_path)
    assert inspect(tmp_path, split_column="none")["classes"] == {"seg_train": 10, "seg_test": 2}


def test_classes_a_level_deeper(tmp_path):
    save(tmp_path, "{split}/{site}/{label}/{id}.png")
    assert "--class-level 2" in said(found := inspect(tmp_path))
    assert set(found["classes"]) == {"s0", "s1", "s2"}
    assert inspect(tmp_path, class_level=2)["classes"] == TRAIN
    assert "--class-level" not in said(inspect(tmp_path, class_level=1))
    assert "smaller --class-level" in refusal(tmp_path, class_level=3)


def test_a_folder_around_the_classes(tmp_path):
    save(tmp_path, "archive/{label}/{id}.png")
    assert "--class-level 2" in refusal(tmp_path)
    assert inspect(tmp_path, class_level=2)["classes"] == ALL


@pytest.mark.parametrize("name", ["no_label", "unlabeled", "Unlabelled"])
def test_what_nobody_has_labelled_is_listed(tmp_path, name):
    write_folder(tmp_path, {"a": 2, "b": 2, name: 9})
    found = inspect(tmp_path)
    assert (found["classes"], reasons(found)) == ({"a": 2, "b": 2}, ["not labelled"] * 9)


def test_folders_nested_past_the_limit(tmp_path):
    write_folder(tmp_path, {"a": 1, "b/" + "d/" * (walking.MAX_DEPTH - 1): 1})
    assert inspect(tmp_path)["images"] == 2
    (deepest := tmp_path / ("b/" + "d/" * walking.MAX_DEPTH)).mkdir()
    assert "nested more than 100 deep" in refusal(tmp_path)
    with pytest.raises(TailwiseError, match="nested"):
        Inputs([tmp_path], DataOptions())
    deepest.rmdir()
    assert inspect(tmp_path)["images"] == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no pipes")
def test_pipes_among_the_images_hang_nothing(tmp_path):
    write_folder(tmp_path, {"a": 2, "b": 2})
    for name in ("a/pipe.jpg", "a/pipe.dcm", "a/bare", "metadata.csv"):
        os.mkfifo(tmp_path / name)
    assert reasons(inspect(tmp_path)) == ["not a file"] * 2
    assert len(Inputs([tmp_path], DataOptions())) == 6


def test_images_that_the_table_does_not_label_are_counted(tmp_path):
    save(tmp_path / "train_images")
    write_folder(tmp_path, {"test_images": 30})
    (tmp_path / "test_images/0-0.png").rename(tmp_path / "test_images/im00.png")
    table(tmp_path / "train.csv", "id label", [(s.id, s.label) for s in SHOTS])
    table(tmp_path / "test.csv", "id", [["0-1"]])
    found = inspect(tmp_path)
    assert (found["classes"], found["splits"]["test"]) == (ALL, 0)
    assert "'train.csv'" in found["read_as"]
    assert found["warnings"] == ["Left out 30 images that 'train.csv' does not list."]


def test_a_name_that_two_splits_have_is_taken_from_the_tables_own(tmp_path):
    for split in ("train", "val"):
        content = coco_of(save(tmp_path / f"{split}2017"))
        data = document(tmp_path / f"annotations/instances_{split}2017.json", content)
        assert all(f"{split}2017/im" in entry.path for entry in entries(data))
    with pytest.raises(TailwiseError, match="More than one file fits"):
        Inputs([data.rename(data.with_name("pool.json"))], DataOptions())


def test_a_table_beside_folders_of_sites_gives_the_classes(tmp_path):
    rows = [(name, s.label) for s, name in save(tmp_path, "{site}/{id}.png")]
    table(tmp_path / "survey.csv", "file species", rows)
    found = inspect(tmp_path)
    assert (found["classes"], "--class-level 1" in said(found)) == (ALL, True)
    assert set(inspect(tmp_path, class_level=1)["classes"]) == {"s0", "s1", "s2"}


@pytest.mark.parametrize(
    "labels", [["fox"] * 3, ["0"] * 6 + ["1"] * 4 + ["0", "1"], ["owl", *["fox"] * 5]]
)
def test_a_stray_table_leaves_class_folders_as_they_are(tmp_path, labels):
    names = [name for _, name in save(tmp_path, "{label}/{id}.png")]
    table(tmp_path / "labels.csv", "path label", zip(names, labels, strict=False))
    table(tmp_path / "weather.csv", "id rain", [(1, 2)])
    table(tmp_path / "review.csv", "path label action", [(name, "owl", "") for name in names])
    document(tmp_path / "notes.json", {"by": "us"})
    found = inspect(tmp_path)
    assert found["classes"] == ALL
    assert ("give it as DATA" in said(found)) == (labels[-1] != "fox" or labels[0] != "fox")


def test_one_split_in_class_folders_and_one_in_a_table(tmp_path):
    save(tmp_path, "train/{label}/{id}.png", of("train"))
    rows = [(name, s.label) for s, name in save(tmp_path, "test/{id}.png", of("test"))]
    table(tmp_path / "Test.csv", "path label", rows)
    found = inspect(tmp_path)
    assert (found["classes"], found["splits"]["test"]) == (TRAIN, 2)


def test_a_table_in_the_folder_that_needs_help(tmp_path):
    rows = [(name, s.label) for s, name in save(tmp_path, "images/{id}.png")]
    table(tmp_path / "a.csv", "path beast", rows)
    assert "--label-column" in refusal(tmp_path)
    assert inspect(tmp_path, label_column="beast")["classes"] == ALL
    table(tmp_path / "b.csv", "path beast", rows)
    assert "Give the one that you mean" in refusal(tmp_path, label_column="beast")
    assert inspect(tmp_path / "b.csv", label_column="beast")["classes"] == ALL


def test_advice_for_images_and_a_table_that_are_apart(tmp_path):
    rows = [(name, s.label) for s, name in save(tmp_path / "images")]
    data = table(tmp_path / "t.csv", "path label", rows)
    root = re.search(r"Add --root (.*)\.$", refusal(data))[1]
    assert f"give {data} as DATA with --root {root}" in refusal(root)
    assert inspect(data, root=root)["classes"] == ALL


@pytest.mark.parametrize("start", ["C:\\Users\\me\\", "/mnt/old/", "https://example.org/a/"])
def test_paths_from_another_machine(tmp_path, start):
    shots = save(tmp_path / "copy", "{site}/{id}.png")
    data = table(tmp_path / "a/t.csv", "path label", [(start + n, s.label) for s, n in shots])
    assert "--root" in refusal(data)
    assert inspect(data, root=tmp_path / "copy")["classes"] == ALL


def test_two_files_that_fit(tmp_path):
    for folder in ("images", "masks"):
        save(tmp_path / folder)
    data = table(tmp_path / "t.csv", "image label", [(s.id, s.label) for s in SHOTS])
    assert "More than one file fits 'im00'" in refusal(data, root=tmp_path)
    assert inspect(data, root=tmp_path / "images")["classes"] == ALL
    SHOTS[1].pixels.save(tmp_path / "images/im00.JPG")
    assert "im00.JPG" in refusal(data, root=tmp_path / "images")
    data.write_text(data.read_text().replace("im00", "im00.png"))
    assert inspect(data, root=tmp_path / "images")["classes"] == ALL


@pytest.mark.skipif(sys.platform == "win32", reason="a name cannot hold a backslash")
def test_a_real_backslash_and_a_dot_in_an_id(tmp_path):
    save(tmp_path, "a\\{id}.1.png")
    data = table(tmp_path / "t.csv", "path label", [(f"a\\{s.id}.1.png", s.label) for s in SHOTS])
    assert inspect(data)["classes"] == ALL
    save(tmp_path, "a/{id}.1.png")
    assert "More than one file fits" in refusal(data)
    assert (
        inspect(table(data, "id label", [(f"a/{s.id}.1", s.label) for s in SHOTS]))["images"] == 12
    )


@pytest.mark.parametrize("header", ["folder file", "directory filename", "path filename"])
def test_a_folder_column_and_a_file_column(tmp_path, header):
    save(tmp_path, "{site}/{id}.png")
    rows = [(s.site, f"{s.id}.png", s.label) for s in SHOTS]
    assert inspect(table(tmp_path / "t.csv", f"{header} label", rows))["classes"] == ALL


@pytest.mark.parametrize(
    ("column", "train", "held", "split"),
    [
        ("is_valid", "False", "True", "val"),
        ("is_valid", "0", "1", "val"),
        ("isTest", "", "yes", "test"),
        ("is_training_img", "1", "0", "test"),
        ("valid", "FALSE", "TRUE", "val"),
        ("is_valid", "FALSCH", "WAHR", "val"),
        ("set", "train", "valid", "val"),
        ("partition", "", "Test", "test"),
        ("purpose", "TRAINING", "holdout", "test"),
        ("x", "train_set", "dev", "val"),
    ],
)
def test_a_split_column_under_another_name(tmp_path, column, train, held, split):
    data = listed(tmp_path, column, lambda s: [train if s.split == "train" else held])
    found = inspect(data)
    assert (found["classes"], found["splits"][split]) == (TRAIN, 2)
    assert inspect(data, split_column="none")["classes"] == ALL


@pytest.mark.parametrize("values", [("valid", "invalid"), ("train", "bus"), ("valid", "")])
def test_columns_that_only_sound_like_splits(tmp_path, values):
    assert (
        inspect(listed(tmp_path, "note", lambda s: [values[s.split == "test"]]))["classes"] == ALL
    )


def test_a_flag_that_is_neither_true_nor_false_is_not_trained_on(tmp_path):
    data = listed(tmp_path, "is_test", lambda s: ["?" if s.id == "im11" else s.split == "test"])
    found = inspect(data)
    assert (found["classes"], found["splits"]["test"], len(found["skipped"])) == (TRAIN, 1, 1)


def test_doubtful_split_columns_name_the_option(tmp_path):
    data = listed(tmp_path, "a b", lambda s: [s.split, "val" if s.site == "s0" else "train"])
    assert "more than one split column" in refusal(data)
    assert inspect(data, split_column="a")["classes"] == TRAIN
    data = listed(tmp_path, "is_valid", lambda s: [s.split == "train"])
    assert "--split-column is_valid" in refusal(data)
    assert inspect(data, split_column="is_valid")["splits"]["val"] == 10
    data = listed(tmp_path, "partition", lambda s: [s.site[1]])
    assert "'partition' may give splits" in said(inspect(data))
    assert "--split-column none" in refusal(data, split_column="partition")
    assert inspect(data, split_column="none")["warnings"] == []


def test_a_table_that_trains_on_a_test_folder_says_so(tmp_path):
    rows = [(name, s.label) for s, name in save(tmp_path, "{split}/{id}.png")]
    data = table(tmp_path / "t.csv", "path label", rows)
    assert "trains on 2 images from val or test" in said(inspect(data))
    assert inspect(data, split_column="none")["warnings"] == []


def test_cells_that_list_classes(tmp_path):
    several = ['{"choices": ["a", "b"]}', "['a', 'b']", "a;b", "b | a"]
    single = ["a", "b", '["a"]', '{"taxonomy": [["x", "b"]]}', "Gull, herring", "[red]x"]
    names = [name for _, name in save(tmp_path)]
    found = inspect(
        table(tmp_path / "t.csv", "path label", zip(names, several + single, strict=False))
    )
    assert found["classes"] == {"a": 2, "b": 2, "Gull, herring": 1, "[red]x": 1}
    assert reasons(found) == ["labelled with several classes"] * 4


def test_one_column_per_class(tmp_path):
    marks = [(1, 0), (1.0, 0.0), (0, 1), ("", 1), (True, False), ("n/a", 0), (1, 1)]
    rows = [(n, *mark, 7, 0) for (_, n), mark in zip(save(tmp_path), marks, strict=False)]
    found = inspect(table(tmp_path / "t.csv", "image train car age is_valid", rows))
    assert found["classes"] == {"train": 3, "car": 2}
    assert reasons(found) == ["empty label", "labelled with several classes"]


def test_ecotaxas_own_guesses_are_left_out(tmp_path):
    data = WRITERS["ecotaxa"](tmp_path).data
    data.write_text(data.read_text().replace("validated", "predicted", 3))
    assert "Left out 3 labels" in said(found := inspect(tmp_path))
    assert reasons(found) == ["no person has confirmed its label"] * 3


def test_group_patterns(tmp_path):
    save(root := tmp_path / "s9_", "{label}/{site}_{id}.png")
    assert {e.group for e in entries(root, group_pattern=r"(\w+)/(s[01])_")} == {
        *("fox/s0", "fox/s1", "deer/s0", "deer/s1", "")
    }
    assert "does not match 4 paths" in said(inspect(root, group_pattern="s[01]_im"))
    assert "such as 'fox/s0_im00.png'" in refusal(root, group_pattern="camera")
    example = re.search("For example, '(.*)' finds", refusal(root, group_pattern="("))[1]
    assert {e.group for e in entries(root, group_pattern=example)} == {"s0", "s1", "s2"}
    assert "--group-pattern" in refusal(root, group_column="site")


def test_coco_with_blanks_gaps_and_several_classes(tmp_path):
    content = coco_of(save(tmp_path), lambda shot: {"location": "only", "height": float("nan")})
    content["categories"] = [
        {"id": n, "name": name, "family": name[0]}
        for n, name in enumerate(["roe deer", "fox", "empty"])
    ]
    content["annotations"][0]["category_id"] = 2
    content["annotations"][1:2] = [
        {"image_id": "im02", "category_id": 0},
        content["annotations"][3],
    ]
    found = inspect(data := document(tmp_path / "a.json", content))
    assert found["classes"] == {"roe deer": 5, "fox": 4, "empty": 1}
    assert reasons(found) == ["not labelled", "labelled with several classes"]
    assert "no groups to hold out" in said(found)
    assert "'family'" in refusal(data, label_column="genus")
    assert set(inspect(data, label_column="family")["classes"]) == {"r", "f", "e"}
    del content["categories"][0]
    assert "the category 0' is missing" in refusal(document(data, content))


def test_camtrap_dp_blanks_unknowns_and_machines(tmp_path):
    media = [(s.id, s.site, name, "image/png") for s, name in save(tmp_path, shots=SHOTS[:5])]
    media += [("v", "s0", "a.mp4", "video/mp4"), ("w", "s0", "https://example.org/a.jpg", "")]
    seen = [
        *(("im00", "blank", "", ""), ("im01", "human", "", ""), ("im02", "unknown", "", "")),
        *(("im03", "animal", "fox", "human"), ("im03", "animal", "cat", "machine")),
        *(("im04", "animal", "fox", ""), ("im04", "animal", "hare", ""), ("w", "blank", "", "")),
    ]
    header = "deploymentID mediaID observationType scientificName classificationMethod"
    observations = (header, [("s", *row) for row in seen])
    data = package(tmp_path, ("mediaID deploymentID filePath fileMediatype", media), observations)
    found = inspect(data)
    assert found["classes"] == {"blank": 1, "human": 1, "fox": 1}
    assert [reason[:13] for reason in reasons(found)] == [
        *("not labelled", "labelled with", "not labelled", "a web address")
    ]
    (tmp_path / "media.csv").rename(tmp_path / "moved")
    assert "Put that table beside it" in refusal(data)


def test_label_studio_with_two_questions_and_two_opinions(tmp_path):
    def answer(**choices):
        return {"result": [{"from_name": q, "value": {"choices": [a]}} for q, a in choices.items()]}

    tasks = [
        {"data": {"image": name}, "annotations": [answer(kind=shot.label, light="day")]}
        for shot, name in save(tmp_path)
    ]
    tasks[0]["annotations"].append(answer(kind="owl"))
    tasks[1]["annotations"].append(answer(kind="owl") | {"ground_truth": True})
    data = document(tmp_path / "export.json", tasks)
    assert "'kind', 'light'. Name one with --label-column" in refusal(data)
    assert inspect(data, label_column="kind")["classes"] == {"fox": 5, "roe deer": 5, "owl": 1}


def test_cvat_tags_shapes_and_videos(tmp_path):
    save(tmp_path / "images", framed=True)
    shapes = [
        '<tag label="a"/>',
        '<polygon label="b" points="10,5;30,9;20,25"/>',
        '<box label="b" xtl="10" ytl="10" xbr="30" ybr="20" rotation="90"/>',
    ]
    images = "".join(f'<image name="im0{n}.png">{s}</image>' for n, s in enumerate(shapes))
    (data := tmp_path / "a.xml").write_text(f"<annotations>{images}</annotations>")
    boxes = [(box := parse(e.path).box) and box[:4] for e in entries(data)]
    assert boxes == [None, (10, 5, 20, 20), (15, 5, 10, 20)]
    data.write_text("<annotations><track/></annotations>")
    assert "'CVAT for images'" in refusal(data)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x y width height", (20, 10, 16, 16)),
        ("Roi.X1 Roi.Y1 Roi.X2 Roi.Y2", (20, 10, 36, 26)),
        ("bbox_x bbox_y bbox_w bbox_h", ("0,25", "0,25", "0,2", "0,4")),
        ("x_center y_center w h", (0.35, 0.45, 0.2, 0.4)),
        ("bbox", ["[20.0, 10.0, 16.0, 16.0]"]),
    ],
)
def test_a_tables_boxes(tmp_path, header, cells):
    from tailwise import load_image

    rows = [(name, s.label, *cells) for s, name in save(tmp_path, framed=True)]
    data = table(tmp_path / "t.csv", f"path label {header}", rows)
    assert np.array_equal(load_image(entries(data)[0].path), SHOTS[0].pixels)
    assert load_image(entries(data, boxes="none")[0].path).size == (80, 40)


def test_numbers_that_are_not_this_images_box(tmp_path):
    for header, cells in {"x y w h": (900, 500, 16, 16), "bbox": ["2 2 9 9"]}.items():
        data = listed(tmp_path, header, lambda _, cells=cells: cells)
        assert [e.path for e in entries(data)] == [str(tmp_path / f"{s.id}.png") for s in SHOTS]
        assert "--boxes none" in said(inspect(data))
        assert inspect(data, boxes="none")["warnings"] == []


def test_the_crops_of_one_image_stay_on_one_side(tmp_path):
    names = [name for _, name in save(tmp_path)]
    rows = [(n, "ab"[x], x, x, 9, 9, f"{n}{x}", "train") for n in names[:4] for x in (0, 1)]
    data = table(tmp_path / "t.csv", "path label x y w h track split", rows)
    for options in ({}, {"group_column": "track"}):
        assert unit_numbers(entries(data, **options)).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    rows.append((names[0], "a", 5, 5, 9, 9, "", "test"))
    found = inspect(table(data, "path label x y w h track split", rows))
    assert reasons(found) == ["another part of its image is in train"]


def test_megadetector_results_as_a_pool_and_as_data(tmp_path):
    photos, options, *_ = WRITERS["megadetector"](tmp_path)
    results = json.loads((tmp_path / "md.json").read_text())
    results["images"][0] |= {"detections": None, "failure": "Failure image access"}
    data = document(tmp_path / "md.json", results)
    assert f"add --boxes {data}" in refusal(data)
    assert reasons(inspect(photos, **options)) == ["the detector failed on it"]
    _, (_, boxed), *_ = Inputs([data], DataOptions(root=str(photos))).jobs([])
    assert (boxed["box_x"], boxed["box_height"]) == (0.25, 0.4)
    for image in results["images"]:
        image["file"] = image["file"].partition("\\")[2]
    document(data, results)
    assert "several folders" in refusal(photos, **options)


def test_our_own_tables_read_back_with_their_boxes_and_rows(tmp_path):
    for name in ("coco", "hugging_face_parquet"):
        (folder := tmp_path / name).mkdir()
        found = inspect(WRITERS[name](folder).data, out := tmp_path / f"{name}-out")
        assert inspect(out / "manifest.csv")["classes"] == found["classes"]


def test_a_frame_of_numbers_gaps_and_bytes(tmp_path):
    import pandas as pd

    paths = [str(tmp_path / name) for _, name in save(tmp_path, shots=SHOTS[:4])]
    frame = pd.DataFrame({"path": paths, "label": [1, 1, 2, None]})
    found = inspect(frame, tmp_path / "out")
    assert (found["classes"], reasons(found)) == ({"1": 2, "2": 1}, ["empty label"])
    held = pd.DataFrame({"image": [(tmp_path / p).read_bytes() for p in paths], "label": [*"aabb"]})
    assert "save the frame as a Parquet file" in refusal(held)
    held.to_parquet(tmp_path / "t.parquet")
    assert inspect(tmp_path / "t.parquet", root=tmp_path / "out")["classes"] == {"a": 2, "b": 2}
    assert "Give a path, or a pandas or polars frame" in refusal([1])


def test_files_that_are_not_what_their_names_say(tmp_path, monkeypatch):
    lines = WRITERS["json_lines"](tmp_path).data
    assert "give it the ending .jsonl" in refusal(lines.rename(tmp_path / "t.json"))
    assert inspect((tmp_path / "t.json").rename(lines))["classes"] == TRAIN
    contents = {
        "a.jsonl": "[1]",
        "a.json": "[" * 9999,
        "b.json": "{}",
        "a.parquet": "x",
        "a.xml": "x",
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
        assert name in refusal(tmp_path / name)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "'parquet' extra" in refusal(tmp_path / "a.parquet")


def test_parquet_is_read_once_its_extra_is_there(tmp_path, monkeypatch):
    import pandas as pd

    rows, data = [(name, s.label) for s, name in save(tmp_path)], tmp_path / "t.parquet"
    pd.DataFrame(rows, columns=["path", "label"]).to_parquet(data)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "'parquet' extra" in refusal(data)
    monkeypatch.undo()
    assert inspect(data)["classes"] == ALL


def test_a_cut_export_is_read_once_it_is_made_again(tmp_path):
    WRITERS["camtrap_dp"](tmp_path)
    media, description = tmp_path / "media.csv", tmp_path / "datapackage.json"
    whole = inspect(description)["classes"]
    for file, cut in ((description, 40), (media, len("mediaID"))):
        file.write_text(file.read_text()[:cut])
        assert re.search("[Ee]xport (it|the package) again", refusal(description))
        WRITERS["camtrap_dp"](tmp_path)
        assert inspect(description)["classes"] == whole


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"]},\\ é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=6,
)


@given(st.dictionaries(st.text("abc", min_size=1), VALUES), st.integers(1, 9), st.booleans())
def test_a_document_read_in_pieces_is_the_whole_document(tmp_path_factory, content, step, spaced):
    path = tmp_path_factory.getbasetemp() / "pieces.json"
    path.write_text(json.dumps(content, indent=2 if spaced else None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "_CHARACTERS_PER_READ", step)
        shelf = documents.read_document(path, "utf-8")
    for name, value in content.items():
        assert list(shelf.get(name)) == (value if isinstance(value, list) else [value])


def test_only_the_first_process_says_how_it_read(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_PROCID", "1")
    inspect(data := listed(tmp_path))
    Inputs([data], DataOptions())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("sign", ["pixels", "times", "none"])
def test_inspect_warns_of_bursts(tmp_path, sign):
    random, exif = np.random.default_rng(0), Image.Exif()
    for label in "ab":
        (tmp_path / label).mkdir()
        scenes = random.integers(0, 200, (40, 8, 8, 3))
        for n in range(40):
            pixels = scenes[n // 4 if sign == "pixels" else n] + random.integers(0, 20, (8, 8, 3))
            time = f"{n // 4:02}:00:0{n % 4}" if sign == "times" else "00:00:00"
            exif.get_ifd(0x8769)[0x9003] = f"2020:01:01 {time}"
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{label}/{n}.jpg", exif=exif)
    found = inspect(tmp_path)
    assert ("come in bursts" in said(found)) == (sign != "none")
    assert ("no need to make a split" in found["advice"][-1]) == (sign == "none")
    assert "bursts" not in said(inspect(tmp_path, group_pattern=r"\d+"))


@pytest.mark.parametrize("name", ["signs", "caltech-photos", "fashion-lt", "cifar100-lt"])
def test_only_the_signs_seem_to_come_in_bursts(real_data, name):
    from tailwise.collection.grouping.burst_warning import burst_warning
    from tailwise.data.manifest import Entry

    root = real_data(name) / ("labelled" if name == "signs" else "")
    files = (root / "train" if (root / "train").exists() else root).glob("*/*")
    listing = [Entry(str(file), file.parent.name) for file in files]
    assert bool(burst_warning(listing)) == (name == "signs")
