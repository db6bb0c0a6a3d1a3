"""Every file and row is used, or counted under a reason."""

import numpy as np
import pytest
from exports import table
from helpers import picture, write_folder
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from tailwise import TailwiseError, inspect
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.reading import read_training_data


def write(root, *names):
    random = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.lower().endswith(".png") and "broken" not in name:
            picture("a", random, side=4).save(root / name, "PNG")
        else:
            (root / name).write_text("something else")
    return root


def test_the_first_lines_say_what_was_found_and_left_out(tmp_path, capsys):
    write_folder(tmp_path, {"fox": 3, "deer": 2, "empty": 0})
    write(tmp_path, "lynx/may/1.NEF", "lynx/2.cr2", "fox/3.NEF", "fox/broken.png", "owl/all.zip")
    found = inspect(tmp_path)
    assert capsys.readouterr().err.splitlines()[1:] == [
        "Found 2 classes: 'fox' (3), 'deer' (2).",
        "Left out 2, not an image (.nef): 1 in 'fox', 1 in 'lynx/may'.",
        "Left out 1, not an image (.cr2): 1 in 'lynx'.",
        "Left out 1, an archive: 1 in 'owl'.",
        "Left out 1, not an image in a known format: 1 in 'fox'.",
        "No image in 'empty', 'lynx', 'owl'.",
    ]
    raw, packed, _ = found["warnings"]
    assert all(word in raw for word in ("'lynx'", "2 files", ".cr2, .nef", "Convert"))
    assert all(word in packed for word in ("'owl/all.zip'", "Unpack"))
    Inputs([tmp_path], DataOptions())
    assert "No image in 'empty', 'lynx', 'owl'" in capsys.readouterr().err
    with pytest.raises(TailwiseError, match="Convert"):
        Inputs([write(tmp_path / "pool", "card/1.ARW")], DataOptions())


@pytest.mark.parametrize("name", ["#recycle", "@Recycle", "$Recycle.Bin", "#snapshot", "a/@eaDir"])
def test_a_file_servers_own_folders(tmp_path, name):
    found = inspect(write_folder(tmp_path, {"a": 2, "b": 1, "trash": 1, f"{name}/a": 3}))
    assert (found["classes"], found["ignored"]) == ({"a": 2, "b": 1, "trash": 1}, 3)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/1 (2).png", "{}/1 (2)_mask.png"),
        ("{}/1.png", "{}/1_mask_1.png"),
        ("{}/ISIC_1.png", "{}/ISIC_1_Segmentation.png"),
        ("{}/1.png", "{}/mask_1.png"),
        ("{}/1.png", "{}/masks/1.png"),
        ("{}/1.png", "masks/{}/1.png"),
        ("{0}/{0}1.png", "thumbnails/{0}1.png"),
        ("{}/1.png", "{}/1_thumb.png"),
        ("{}/images/1.png", "{}/masks/1.png"),
        ("{0}/{0}/1.png", "{0}/{0} GT/1.png"),
    ],
)
def test_masks_are_no_images_of_their_class(tmp_path, image, mask):
    found = inspect(write(tmp_path, *(name.format(c) for name in (image, mask) for c in "ab")))
    assert found["classes"] == {"a": 1, "b": 1}
    assert [file["path"] for file in found["skipped"]] == [
        str(tmp_path / mask.format(c)) for c in "ab"
    ]


def blob(size=(64, 48), mode="L", fill=255):
    mask = Image.new(mode, size)
    ImageDraw.Draw(mask).ellipse((10, 10, 40, 30), fill)
    return mask


def photo(seed, size=(64, 48)):
    return picture(str(seed), np.random.default_rng(seed)).resize(size)


def cut_out(image):
    return Image.composite(image, Image.new(image.mode, image.size, "white"), blob())


@pytest.mark.parametrize(
    ("name", "other", "is_mask"),
    [
        ("7.png", blob(), True),
        ("7.PNG", blob(fill=0), True),
        ("7.png", blob(fill=1), True),
        ("7.png", blob((50, 50)), True),
        ("7.png", blob().filter(ImageFilter.GaussianBlur(1)), True),
        ("7.bmp", blob(mode="RGB", fill="red"), True),
        ("7.tif", blob(mode="I;16", fill=3), True),
        ("7.gif", blob(mode="1", fill=1), True),
        ("7.png", photo(9), False),
        ("7.png", photo(9).convert("L"), False),
        ("7.gif", photo(9), False),
        ("7.png", cut_out(photo(9)), False),
        ("7.png", blob((50, 50)).filter(ImageFilter.GaussianBlur(1)), False),
        ("8.png", blob(), False),
    ],
)
def test_a_mask_with_its_photos_name_is_told_by_its_pixels(tmp_path, name, other, is_mask):
    write(tmp_path, "a/1.png", "b/1.png")
    photo(0).save(tmp_path / "a/7.jpg")
    other.save(tmp_path / "a" / name)
    for _ in ("measured", "remembered"):
        found = inspect(tmp_path)
        assert found["classes"] == {"a": 3 - is_mask, "b": 1}
        assert [file["path"] for file in found["skipped"]] == [f"{tmp_path}/a/{name}"] * is_mask


def test_pictures_of_masks_are_images(tmp_path):
    write(tmp_path, "mask/1.png", "mask/2_mask.png", "no_mask/1.png", "no_mask/2.png")
    assert inspect(tmp_path)["classes"] == {"mask": 2, "no_mask": 2}
    (tmp_path / "mask/2_mask.png").rename(tmp_path / "mask/2.png")
    (tmp_path / "mask").rename(tmp_path / "masks")
    assert inspect(tmp_path)["classes"] == {"masks": 2, "no_mask": 2}


@pytest.mark.parametrize(
    ("folders", "level", "classes"),
    [
        (["A/fox", "A/owl", "B/fox", "B"], 2, {"fox": 2, "owl": 1}),
        (["A/1/fox", "A/2/fox", "B/1/owl", "B/1"], 3, {"fox": 2, "owl": 1}),
        (["dirt", "Copepoda/Oithona", "Algae/round/Volvox"], "last", None),
        (["train/x/a", "train/b", "test/x/a", "test/b"], "last", {"a": 1, "b": 1}),
    ],
)
def test_the_advised_class_level_works(tmp_path, cli, folders, level, classes):
    write(tmp_path, *(f"{folder}/1.png" for folder in folders))
    assert f"add --class-level {level};" in inspect(tmp_path)["warnings"][0]
    expected = classes or {"dirt": 1, "Oithona": 1, "Volvox": 1}
    assert inspect(tmp_path, class_level=level)["classes"] == expected
    assert cli("inspect", tmp_path, "--class-level", level)[0] == 0
    with pytest.raises(TailwiseError, match="a whole number, or last"):
        inspect(tmp_path, class_level="first")


def test_the_last_level_with_splits_inside(tmp_path):
    write(tmp_path, *(f"{c}/{split}/1.png" for c in ("x/a", "b") for split in ("train", "test")))
    found = inspect(tmp_path, class_level="last")
    assert (found["classes"], found["splits"]["test"]) == ({"a": 1, "b": 1}, 2)


@pytest.mark.parametrize(
    ("column", "cells", "kept"),
    [
        ("labels", ["scab rust"], 0),
        ("label", ["scab rust", "rust scab"], 0),
        ("Labels", ["scab+rust"], 0),
        ("label", ["scab rust"], 1),
        ("label", ["scab/rust"], 1),
    ],
)
def test_classes_in_one_cell_are_left_out_or_named(tmp_path, column, cells, kept):
    rows = [(f"{n}.png", label) for n, label in enumerate(["scab", "rust", "leaf rust", *cells])]
    write(tmp_path, *(name for name, _ in rows))
    found = inspect(table(tmp_path / "t.csv", f"image {column}", rows))
    assert len(found["classes"]) == 3 + kept
    assert f"'{cells[0]}'" in found["warnings"][0]


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["0 5", "16 0"], 0),
        (["0 27"], 0),
        (["5;7;8"], 0),
        (["0, 9"], 0),
        (["2,5"], 1),
        (["5 mm"], 1),
    ],
)
def test_several_numbers_in_one_cell_are_no_class(tmp_path, cells, kept):
    rows = [(f"{n}.png", label) for n, label in enumerate(["0", "5", "16", *cells])]
    write(tmp_path, *(name for name, _ in rows))
    assert len(inspect(table(tmp_path / "t.csv", "image Target", rows))["classes"]) == 3 + kept


@pytest.mark.parametrize(
    ("name", "cause", "shown"),
    [
        ("lynx.zip", "an archive", "'lynx.zip'"),
        ("lynx.tar.xz", "an archive", "'lynx.tar.xz'"),
        ("lynx.7z.001", "an archive", "'lynx.7z.001'"),
        ("fox/more.RAR", "an archive", "'fox/more.RAR'"),
        ("fox.tar.gz", "an archive", None),
        ("lynx/.7.jpg.icloud", "cloud placeholder", "'lynx/7.jpg'"),
        ("fox/7.jpg.nextcloud", "cloud placeholder", "'fox/7.jpg.nextcloud'"),
        ("lynx.lnk", "shortcut", "'lynx.lnk'"),
        ("lynx.dvc", "DVC", "dvc pull"),
        ("lynx.zip.crdownload", "unfinished download", "'lynx.zip.crdownload'"),
    ],
)
def test_what_stands_for_images_is_named(tmp_path, name, cause, shown):
    found = inspect(write(write_folder(tmp_path, {"fox": 2, "deer": 2}), name))
    (row,) = found["left_out"]
    assert cause in row["reason"]
    said = "".join(warning for warning in found["warnings"] if cause in warning)
    assert shown in said if shown else not said


def test_files_that_are_not_here_give_their_cause(tmp_path):
    root = write(write_folder(tmp_path / "data", {"fox": 3, "deer": 3}), "fox/.7.jpg.icloud")
    (root / "lynx").symlink_to("../unplugged/lynx")
    (root / "fox/8.jpg").symlink_to("gone.jpg")
    for name in ("fox/9.jpg", "fox/9.mp4", "../all.parquet"):
        (root / name).write_text("version https://git-lfs.github.com/spec/v1\nsize 52000\n")
    assert "'lynx' (a link to" in inspect(root)["warnings"][0]
    causes = {"lynx/1.jpg": "a link", "fox/8.jpg": "a link", "fox/7.jpg": "a cloud"}
    causes |= {"fox/9.jpg": "a Git LFS", "fox/9.mp4": "a Git LFS"}
    rows = [(file, file.parent.name) for file in root.glob("*/0-*")] + [(n, "x") for n in causes]
    skipped = inspect(table(root / "t.csv", "path label", rows))["skipped"]
    reasons = {file["path"].removeprefix(f"{root}/"): file["reason"] for file in skipped}
    assert {name: reasons[name][: len(cause)] for name, cause in causes.items()} == causes
    with pytest.raises(TailwiseError, match="git lfs pull"):
        inspect(tmp_path / "all.parquet")


FOLDERS = ["", "a/", "b/", "a/deep/", "#recycle/a/", ".git/", "unlabeled/", "b/masks/", "c/"]
NAMES = ["1.png", "2.PNG", "1_mask.png", "broken.png", "._1.png", "3.NEF", "notes.md"]
NAMES += ["all.zip", ".4.png.icloud"]
FILES = st.tuples(st.sampled_from(FOLDERS), st.sampled_from(NAMES)).map("".join)
ROWS = st.lists(st.tuples(FILES, st.sampled_from(["x", "y", "", "#N/A", "x;y"])), max_size=5)


@settings(max_examples=25, phases=[Phase.generate])
@given(files=st.sets(FILES, max_size=12), rows=ROWS)
def test_used_and_left_out_add_up(tmp_path_factory, files, rows):
    sound = {f"{folder}/sound{n}.png": label for folder, label in ("ax", "by") for n in range(3)}
    root = write(tmp_path_factory.mktemp("adding"), *(files := sorted({*files, *sound})))

    def accounted(data):
        found = inspect(data)
        assert all(row["reason"] and row["count"] > 0 for row in found["left_out"])
        return sum(found["splits"].values()) + sum(row["count"] for row in found["left_out"])

    assert accounted(root) == len(files)
    pool = Inputs([root], DataOptions())
    assert len(pool) + len(pool._reader.ignored) == len(files)
    data = table(root / "metadata.csv", "path label", rows := [*sound.items(), *rows])
    assert accounted(data) == len(rows)
    # Given the folder, a file counts once for each row that means it, or else once by itself.
    meant = {entry.path for entry in read_training_data(data, DataOptions()).entries}
    assert accounted(root) == len(rows) + sum(str(root / file) not in meant for file in files)
