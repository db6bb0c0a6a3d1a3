import json
import os
import shutil
import sys
import unicodedata

import numpy as np
import pytest
from helpers import command, picture, run_process, write_folder
from PIL import Image

from tailwise import TailwiseError, inspect
from tailwise.data.paths.absent import BROKEN_LINK


def test_the_class_is_the_first_folder_even_when_called_train(tmp_path):
    write_folder(tmp_path / "train", {"site1": 2, "site2": 1})
    write_folder(tmp_path, {"bus": 2})
    found = inspect(tmp_path)
    assert found["classes"] == {"train": 3, "bus": 2}
    assert "'train' is read as a class" in found["warnings"][0]


@pytest.mark.parametrize("val", ["val", "Valid", "VALIDATION"])
def test_splits_are_matched_by_name(tmp_path, val):
    write_folder(tmp_path / "Train", {"a": 3, "b": 2, "c": 2})
    write_folder(tmp_path / val, {"c": 1}, seed=1)
    write_folder(tmp_path / "TEST", {"b": 2, "new": 1}, seed=2)
    found = inspect(tmp_path)
    assert found["splits"] == {"train": 7, "val": 1, "test": 2}
    assert "Only val or test has 'new'" in found["warnings"][0]


def test_clutter_is_counted_and_never_a_class(tmp_path):
    write_folder(tmp_path, {"a": 2, "b": 2, ".ipynb_checkpoints": 1, "a/.ipynb_checkpoints": 1})
    write_folder(tmp_path / "__MACOSX", {"a": 1})
    (tmp_path / "empty").mkdir()
    for name in ("a/._x.jpg", ".DS_Store", "b/Thumbs.db", "README.md"):
        (tmp_path / name).write_text("x")
    found = inspect(tmp_path)
    assert (found["classes"], found["ignored"], found["skipped"]) == ({"a": 2, "b": 2}, 7, [])


def test_every_suffix(tmp_path):
    write_folder(tmp_path, {"a": 0, "b": 1})
    suffixes = ["JPG", "jpeg", "jfif", "tif", "bmp", "webp", "ppm", "gif", "avif", "heic"]
    random = np.random.default_rng(0)
    for suffix in suffixes:
        picture("a", random, side=64).save(tmp_path / f"a/x.{suffix}")
    picture("a", random).save(tmp_path / "a/really-png.jpg", "PNG")
    assert inspect(tmp_path)["classes"]["a"] == len(suffixes) + 1


def test_links_loops_accents_and_a_read_only_folder(tmp_path):
    root = write_folder(tmp_path / "mes données", {"a b": 2})
    write_folder(tmp_path, {"elsewhere": 3})
    (root / "é").symlink_to(tmp_path / "elsewhere")
    for name, target in {"loop": root, "up": tmp_path, "self": "self", "x.png": "gone"}.items():
        (root / "a b" / name).symlink_to(target)
    root.chmod(0o555)
    before = sorted(tmp_path.rglob("*"))
    found = inspect(root)
    assert found["classes"] == {"é": 3, "a b": 2}
    assert [file["reason"] for file in found["skipped"]] == [BROKEN_LINK]
    assert sorted(tmp_path.rglob("*")) == before


def test_unicode_forms_merge_and_case_does_not(tmp_path):
    write_folder(tmp_path, {"café": 1, "Cat": 1})
    if (tmp_path / "cat").exists():
        pytest.skip("this file system ignores case")
    write_folder(tmp_path, {unicodedata.normalize("NFD", "café"): 2, "cat": 1})
    found = inspect(tmp_path)
    assert found["classes"] == {"café": 3, "Cat": 1, "cat": 1}
    assert "'Cat', 'cat' differ only in case" in found["warnings"][0]


def test_copies_conflicts_and_leaks(tmp_path):
    write_folder(tmp_path / "train", {"a": 3, "b": 2})
    write_folder(tmp_path / "test", {"a": 1}, seed=1)
    Image.open(tmp_path / "train/a/0-0.png").save(tmp_path / "train/a/copy.bmp")
    shutil.copy(tmp_path / "train/a/0-1.png", tmp_path / "train/b/conflict.png")
    shutil.copy(tmp_path / "train/a/0-2.png", tmp_path / "test/a/leak.png")
    found = inspect(tmp_path)
    assert len(found["duplicates"]) == 3
    assert found["conflicts"] == [
        [f"{tmp_path}/train/a/0-1.png", f"{tmp_path}/train/b/conflict.png"]
    ]
    assert found["leaks"] == [[f"{tmp_path}/test/a/leak.png", f"{tmp_path}/train/a/0-2.png"]]
    assert found["splits"] == {"train": 7, "val": 0, "test": 1}


def test_a_large_jpeg_matches_its_lossless_copy(tmp_path):
    write_folder(tmp_path, {"a": 1, "b": 1})
    picture("a", np.random.default_rng(5), side=1100).save(tmp_path / "a/big.jpg")
    Image.open(tmp_path / "a/big.jpg").save(tmp_path / "a/big.bmp")
    assert len(inspect(tmp_path)["duplicates"]) == 1


def test_a_file_that_changes_is_checked_again(tmp_path):
    write_folder(tmp_path, {"a": 2, "b": 2})
    assert inspect(tmp_path)["images"] == 4
    (tmp_path / "a/0-0.png").write_bytes(b"")
    assert inspect(tmp_path)["skipped"] == [
        {"path": f"{tmp_path}/a/0-0.png", "reason": "empty file"}
    ]


@pytest.mark.parametrize(
    ("counts", "message"), [({}, "no images"), ({"a": 3}, "only the class 'a'")]
)
def test_too_little_to_train_on(tmp_path, counts, message):
    with pytest.raises(TailwiseError, match=message):
        inspect(write_folder(tmp_path, counts))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_images_at_and_past_the_limit_under_a_memory_cap(tmp_path):
    import resource

    write_folder(tmp_path, {"a": 1, "b": 1})
    Image.new("1", (15800, 15800)).save(tmp_path / "a/within.png")
    Image.new("1", (16000, 16000)).save(tmp_path / "a/beyond.png")
    done = run_process(
        command("inspect", tmp_path, "--json"),
        env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )
    found = json.loads(done.stdout)
    assert found["classes"] == {"a": 2, "b": 1}
    assert "250 megapixels" in found["skipped"][0]["reason"]
