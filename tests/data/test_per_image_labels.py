"""YOLO, Pascal VOC, LabelMe and keywords, and when they win over the folders."""

import os
import zlib

import numpy as np
import pytest
from helpers import picture
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from label_files import BOX, FRAME, labelme, put, voc, xmp, yolo
from PIL import ExifTags, Image

from tailwise import TailwiseError, inspect
from tailwise.config import DataOptions
from tailwise.data.formats import open_data
from tailwise.data.formats.base import Reading
from tailwise.data.inputs import Inputs
from tailwise.data.paths.locations import parse

NAMES = "names: [fox, deer]\n"


def photo(path, **saved):
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32(str(path).encode()))
    picture("a", random).resize(FRAME).save(path, **saved)


def write(root, files):
    """A file with no text is a photo."""
    for name, text in files.items():
        photo(root / name) if text is None else put(root / name, text)
    return root


def read(data, **options):
    """Each record's file name, its label or the reason that it has none, and its split."""
    records = open_data(data, Reading(DataOptions(**options)))
    return sorted(
        (os.path.basename(parse(r.location).file), r.reason or r.label, r.split) for r in records
    )


def boxes(root, name, text, **more):
    write(root, {"1.jpg": None, name: text, **more})
    found = [(r.label, parse(r.location).box) for r in open_data(root, Reading(DataOptions()))]
    scales = {True: FRAME * 2, False: 1}
    return [
        (label, box and tuple(np.multiply(box[:4], scales[box.relative]).round(2)))
        for label, box in found
    ]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("1.txt", yolo(1), [("deer", BOX)]),
        ("1.txt", "\ufeff1.0\t0.35 0.45 0.2 0.4\r\n\r\n", [("deer", BOX)]),
        ("1.txt", "1 0.35 0.45 0.2 0.4 0.93", [("", BOX)]),  # a model's guess
        ("1.txt", yolo(0, outline=True), [("fox", BOX)]),
        ("1.txt", "0 .25 .25 .45 .25 .45 .65 .25 .65", [("fox", BOX)]),
        ("1.txt", "0 0.35 0.45 0.2 0.4 0.3 0.3 2 0 0 0", [("fox", BOX)]),
        ("1.txt", yolo(0) + "1 .5 .5 1 1", [("fox", BOX), ("deer", (0, 0, *FRAME))]),
        ("1.xml", voc("R&D"), [("R&D", BOX)]),
        ("1.XML", voc("man", inside="<part><name>hand</name></part>"), [("man", BOX)]),
        ("1.xml", voc("a", box=(20.5, 10, 16, 16)), [("a", (20.5, 10, 16, 16))]),
        ("1.xml", voc("a", box=(-1, -1, 9, 9)), [("a", (0, 0, 8, 8))]),
        ("1", '<?xml version="1.0" encoding="utf-8"?>\n' + voc("räv"), [("räv", BOX)]),
        ("1.json", labelme("a", "__ignore__"), [("a", BOX)]),
        ("1.jpg.json", labelme(("a", "circle", [[28, 18], [28, 26]])), [("a", BOX)]),
        ("1.json", labelme(("a", "polygon", [[20, 12], [36, 10], [30, 26]])), [("a", BOX)]),
        ("1.json", labelme(("a", "point", [[3, 4]])), [("a", None)]),
        ("1.json", labelme(flags={"cat": False, "dog": True}), [("dog", None)]),
        (
            "1.json",
            labelme(*(("a", "rectangle", [[x, 10], [x + 4, 26]], 0) for x in (20, 32))),
            [("a", BOX)],
        ),
    ],
)
def test_shapes_become_boxes(tmp_path, name, text, expected):
    assert boxes(tmp_path, name, text, **{"classes.txt": "fox\ndeer\n"}) == expected


def test_keypoints_are_no_outline(tmp_path):
    config = {"data.yaml": NAMES + "kpt_shape: [2, 2]"}
    assert boxes(tmp_path, "1.txt", yolo(0)[:-1] + " .3 .3 .4 .4", **config) == [("fox", BOX)]


@pytest.mark.parametrize("given", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("layout", "config"),
    [
        ("{split}/{kind}", "train: ../a/images\nval: ../b/images\ntest: ../test/images"),
        ("{kind}/{split}", "path: ../datasets/mine\ntrain: images/a\nval: images/b\ntest:"),
        ("{kind}/{split}", "path: /content/x\ntrain: [images/a]\nvalidation: images/b"),
        ("{kind}/{split}", "train: C:\\sets\\images\\a\nval: C:\\sets\\images\\b\\"),
        ("set/{kind}/{split}", "path: set\ntrain: images/a\nval: images/b"),
        ("{split}", "train: a\nval: b"),
        ("{kind}/{split}", "path: .\ntrain: a.txt\nval: b.txt"),
    ],
)
def test_yolo_layouts(tmp_path, layout, config, given):
    files = {"data.yaml": f"{config}\nnames:\n  0: no\n  1: 007\n"}
    files |= {"a.txt": "./images/a/1.jpg\n", "b.txt": "data/images/b/1.jpg\ndata/images/b/2.jpg"}
    for split, number in (("a", 0), ("b", 1)):
        files[layout.format(split=split, kind="images") + "/1.jpg"] = None
        files[layout.format(split=split, kind="labels") + "/1.txt"] = yolo(number)
    files[layout.format(split="b", kind="images") + "/2.jpg"] = None
    assert read(write(tmp_path, files) / given) == [
        ("1.jpg", "007", "val"),
        ("1.jpg", "no", "train"),
        ("2.jpg", "not labelled", "val"),
    ]


def test_an_image_with_no_label_file_does_not_take_its_namesakes(tmp_path):
    files = {f"images/{s}/{n}.jpg": None for s in ("train", "val") for n in "12"}
    files |= {"labels/train/1.txt": yolo(0), "labels/val/2.txt": yolo(1), "data.yaml": NAMES}
    assert [row[1:] for row in read(write(tmp_path, files))] == [
        ("fox", "train"),
        ("not labelled", "val"),
        ("deer", "val"),
        ("not labelled", "train"),
    ]


def test_each_batch_has_its_own_class_list(tmp_path):
    files = {"may/classes.txt": "fox\ndeer", "june/obj.names": "deer\nfox"}
    for folder, stem in (("may", 1), ("june", 2), ("july", 3)):
        files |= {f"{folder}/{stem}.jpg": None, f"{folder}/{stem}.txt": yolo(0)}
    assert [row[1] for row in read(write(tmp_path, files))] == ["fox", "deer", "0"]
    assert "by their numbers" in " ".join(inspect(tmp_path)["warnings"])


def test_darknets_lists_give_the_splits(tmp_path):
    files = {"obj.names": "fox", "train.txt": "data/obj/1.jpg", "test.txt": "/content/obj/2.jpg"}
    files |= {f"obj/{n}.jpg": None for n in "12"} | {f"obj/{n}.txt": yolo(0) for n in "12"}
    assert read(write(tmp_path, files)) == [("1.jpg", "fox", "train"), ("2.jpg", "fox", "test")]


def test_one_split_of_a_yolo_set_has_its_names(tmp_path):
    files = {"val/images/1.jpg": None, "val/labels/1.txt": yolo(1), "data.yaml": NAMES}
    assert read(write(tmp_path, files) / "val") == [("1.jpg", "deer", "")]


def test_the_devkits_lists_give_the_splits(tmp_path):
    files = {"train": "1", "val": "2\n", "trainval": "1\n2\n3", "test": "4", "cat_test": "1 -1"}
    files = {f"ImageSets/Main/{name}.txt": text for name, text in files.items()}
    files |= {"ImageSets/Segmentation/val.txt": "1", "SegmentationClass/1.png": None}
    for n in "12345":
        files |= {f"JPEGImages/{n}.jpg": None, f"Annotations/{n}.xml": voc("cat")}
    write(tmp_path / "VOC2007", files)
    found = read(tmp_path)
    assert [row[2] for row in found if row[1] == "cat"] == ["train", "val", "train", "test"]
    assert "mask" in found[1][1]
    assert "none of the train, val and test" in found[-1][1]
    assert {row[2] for row in read(tmp_path, split_column="none")} == {""}


def test_pictures_of_the_annotations_are_no_class(tmp_path):
    files = {"JPEGImages/1.jpg": None, "Visualization/1.jpg": None, "Annotations/1.xml": voc("a")}
    assert read(write(tmp_path, files)) == [("1.jpg", "a", ""), ("1.jpg", "not labelled", "")]


def test_a_file_says_which_of_two_images_it_labels(tmp_path):
    write(tmp_path, {"7.jpg": None, "7.png": None, "7.xml": voc("a", image="7.png")})
    assert read(tmp_path) == [("7.jpg", "not labelled", ""), ("7.png", "a", "")]


@pytest.mark.parametrize(
    ("name", "sound", "text", "cause"),
    [
        ("xml", voc("a"), voc("a")[:-9], "not valid XML"),
        ("xml", voc("a"), '<!DOCTYPE a [<!ENTITY e "x">]>' + voc("a"), "entities"),
        ("xml", voc("a"), '<!DOCTYPE a [<!ENTITY e SYSTEM "1.xml">]>' + voc("a"), "entities"),
        ("xml", voc("a"), voc("a").replace(">21<", "><"), "box has no size"),
        ("xml", voc("a"), voc("a") + " " * 1000, "at most"),
        ("json", labelme("a"), "{}", "'shapes' is missing"),
        ("txt", yolo(0), "0 20 10 16 16", "in fractions"),
        ("txt", yolo(0), yolo(7), "class 7 has no name"),
    ],
)
def test_a_faulty_file_costs_only_its_image(tmp_path, monkeypatch, name, sound, text, cause):
    monkeypatch.setattr("tailwise.data.formats.sidecar.MAX_BYTES", 1000)
    files = {"1.jpg": None, f"1.{name}": sound, "2.jpg": None, f"2.{name}": text}
    first, second = read(write(tmp_path, files | {"classes.txt": "a"}))
    assert first[1] == "a"
    assert cause in second[1]


def test_cvats_xml_may_define_no_entities(tmp_path):
    text = '<!DOCTYPE a [<!ENTITY e "1.jpg">]><annotations><image name="&e;"/></annotations>'
    with pytest.raises(TailwiseError, match="entities"):
        inspect(put(tmp_path / "a.xml", text))


@pytest.mark.parametrize(
    ("folders", "labels", "classes", "warning"),
    [
        ("may june", "pit crack pit crack", "crack pit", "--class-level 1"),
        ("line1 line2", "pit crack crack - - - - -", "crack pit", "--class-level 1"),
        ("fox deer", "fox deer fox deer", "deer fox", None),
        ("pug collie", "dog dog dog dog", "collie pug", "Pascal VOC"),
        ("pit good", "pit - pit - pit -", "good pit", "--label-column label"),
        ("fox deer", "head tail - - - -", "deer fox", "Pascal VOC"),
    ],
)
def test_folders_never_win_silently(tmp_path, folders, labels, classes, warning):
    for n, label in enumerate(labels.split()):
        stem = f"{folders.split()[n % 2]}/{n}"
        write(
            tmp_path, {f"{stem}.jpg": None} | ({f"{stem}.xml": voc(label)} if label != "-" else {})
        )
    found = inspect(tmp_path)
    assert sorted(found["classes"]) == classes.split()
    said = [text for text in found["warnings"] if "--class-level" in text]
    assert warning in "".join(said) if warning else not said
    assert sorted(inspect(tmp_path, class_level=1)["classes"]) == sorted(folders.split())
    asked = {row[1] for row in read(tmp_path, label_column="label")}
    assert asked - {"not labelled"} == {*labels.split()} - {"-"}


@pytest.mark.parametrize(
    ("name", "warns"),
    [("{}.txt", 1), ("{}.jpg.json", 1), ("../ann/{}.mat", 1), ("{}.xml", 1), ("{}.NEF", 0)],
)
def test_files_of_an_unknown_kind_are_named(tmp_path, name, warns):
    for n in range(4):
        write(tmp_path / "ab"[n % 2], {f"{n}.jpg": None, name.format(n): "<a>a red fox</a>"})
    found = inspect(tmp_path)
    assert found["classes"] == {"a": 2, "b": 2}
    assert sum(f"{os.path.splitext(name)[1]} file of" in w for w in found["warnings"]) == warns


def in_windows(label):
    exif = Image.Exif()
    exif[ExifTags.Base.XPKeywords] = f"{label};2024\0".encode("utf-16-le")
    return {"exif": exif}


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [
        ("jpg", lambda label: {"xmp": xmp(f"Species|Mammals|{label}", "Count|1").encode()}),
        ("jpg", lambda label: {"xmp": xmp("Species", f"Species|{label}").encode() + b"\0"}),
        ("webp", lambda label: {"xmp": xmp(f"species/{label}", field="digiKam:TagsList").encode()}),
        ("tif", lambda label: {"tiffinfo": {700: xmp(f"Animals|{label}").encode()}}),
        ("jpg", lambda label: {"xmp": xmp(label, "survey", field="dc:subject").encode()}),
        ("jpg", in_windows),
    ],
)
def test_keywords_inside_photos(tmp_path, suffix, saved):
    for n, label in enumerate(["fox", "fox", "räv", "räv", "fox"]):
        photo(tmp_path / f"Station{'AB'[n % 2]}/{n}.{suffix}", **saved(label))
    assert inspect(tmp_path)["classes"] == {"fox": 3, "räv": 2}


@pytest.mark.parametrize("name", ["{}.xmp", "{}.jpg.xmp"])
def test_keywords_beside_photos_and_a_chosen_branch(tmp_path, name):
    for n, own in enumerate(["Art|fox Sex|f", "Art|owl Sex|f", "Art|fox Art|owl Sex|m", "Sex|m"]):
        write(tmp_path / ("north", "south")[n % 2], {f"{n}.jpg": None})
        put(tmp_path / ("north", "south")[n % 2] / name.format(n), xmp(*own.split()))
    found = inspect(tmp_path)
    assert sorted(found["classes"]) == ["north", "south"]
    assert all(word in found["warnings"][0] for word in ("keywords", "--label-column", "'Art'"))
    labels = [row[1] for row in read(tmp_path, label_column="art")]
    assert labels == ["fox", "owl", "labelled with several classes", "not labelled"]
    with pytest.raises(TailwiseError, match="'Art'"):
        read(tmp_path, label_column="Tier")


def test_a_photographers_keywords_do_not_replace_class_folders(tmp_path):
    for n, keyword in enumerate(["day", "day", "night", "night"]):
        photo(tmp_path / ("fox", "owl")[n % 2] / f"{n}.jpg", xmp=xmp(keyword).encode())
    assert inspect(tmp_path)["classes"] == {"fox": 2, "owl": 2}
    assert inspect(tmp_path, label_column="keywords")["classes"] == {"day": 2, "night": 2}


WRITERS = {
    "xml": lambda n: voc("ab"[n]),
    "json": lambda n: labelme("ab"[n]),
    "txt": yolo,
    "xmp": lambda n: xmp(f"Species|{'ab'[n]}"),
}
STEMS = st.sampled_from([f"{folder}{n}" for folder in ("", "s1/", "s2/", ".git/") for n in "xy"])
KINDS = st.sampled_from(["jpg", "png", "own", "own", "empty", "garbled", "zip", "md"])


@settings(max_examples=40, phases=[Phase.generate])
@given(suffix=st.sampled_from(list(WRITERS)), extras=st.sets(st.tuples(STEMS, KINDS), max_size=9))
def test_used_and_left_out_add_up(tmp_path_factory, suffix, extras):
    """A label file that is read counts through its image, and every other file by itself."""
    files = {}
    for n in range(10):
        files |= {f"s{n % 3}/{n}.jpg": None, f"s{n % 3}/{n}.{suffix}": WRITERS[suffix](n % 2)}
    texts = {"own": WRITERS[suffix](0), "empty": "", "garbled": "{<"}
    for stem, kind in sorted(extras):
        name = f"{stem}.{suffix if kind in texts else kind}"
        files[name] = None if kind in ("jpg", "png") else texts.get(kind, "other")
    pictured = {n.rpartition(".")[0] for n, text in files.items() if text is None and n[0] != "."}
    count = sum(name.removesuffix(f".{suffix}") not in pictured for name in files)
    found = inspect(root := write(tmp_path_factory.mktemp("adding"), files))
    assert all(row["count"] > 0 for row in found["left_out"])
    assert sum(found["splits"].values()) + sum(row["count"] for row in found["left_out"]) == count
    pool = Inputs([root], DataOptions())
    assert len(pool) + len(pool._reader.ignored) == (len(files) if suffix == "xmp" else count)
