"""A guess never changes which picture a row means."""

import os

import pytest
from exports import document, table
from helpers import write_folder
from hypothesis import given, settings
from hypothesis import strategies as st

from tailwise import TailwiseError
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.paths.finding import finder_of
from tailwise.data.paths.locations import parse


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def within(root, locations):
    """Each file's path from `root`, or None for one that is missing."""
    files = (parse(location).file for location in locations)
    return [os.path.relpath(file, root) if os.path.isfile(file) else None for file in files]


def resolved(root, *cells):
    return within(root, map(finder_of(str(root), cells), cells))


def pooled(root, /, *tables, **options):
    return within(root, (place for place, _ in Inputs(tables, DataOptions(**options)).jobs([])))


@pytest.mark.parametrize("start", ["D:\\survey\\", "/mnt/old/", "https://example.org/a/", ""])
@pytest.mark.parametrize("card", ["", "DCIM/"])
def test_one_site_of_two_is_on_this_disk(tmp_path, start, card):
    root = touch(tmp_path / "siteA", *(f"{card}{n}.jpg" for n in range(4)))
    cells = [f"{start}siteB/{card}{n}.jpg" for n in (1, 2, 3)] + [f"{start}siteA/{card}0.jpg"]
    assert resolved(root, *cells) == [None, None, None, f"{card}0.jpg"]
    assert resolved(tmp_path, *cells) == [None, None, None, f"siteA/{card}0.jpg"]


def test_a_renamed_folder_that_two_sites_fit(tmp_path):
    root = touch(tmp_path / "copy", "0.jpg", "1.jpg")
    cells = ["D:/siteA/0.jpg", "D:/siteA/1.jpg", "D:/siteB/0.jpg"]
    with pytest.raises(TailwiseError, match="'D:/siteA' or of 'D:/siteB'"):
        resolved(root, *cells)
    assert resolved(root.rename(tmp_path / "siteA"), *cells) == ["0.jpg", "1.jpg", None]


@pytest.mark.parametrize(
    ("here", "there"), [("siteA", "siteB"), ("cam01", "cam2"), ("s_A/DCIM", "s_B/DCIM")]
)
def test_a_table_of_the_neighbouring_site_alone(tmp_path, here, there):
    assert resolved(touch(tmp_path / here, "0.jpg"), f"D:/survey/{there}/0.jpg") == [None]


def test_folders_that_were_poured_into_one(tmp_path):
    root = touch(tmp_path / "all", "0.jpg", "1.jpg")
    assert resolved(root, "D:/a/0.jpg", "D:/b/1.jpg") == ["0.jpg", "1.jpg"]


def test_a_deleted_file_is_not_replaced_by_its_namesake(tmp_path):
    touch(tmp_path, "there/0.jpg", "here/1.jpg")
    cells = [f"{tmp_path}/there/{n}.jpg" for n in (0, 1)]
    assert resolved(tmp_path / "here", *cells) == ["../there/0.jpg", None]


@pytest.mark.parametrize("header", ["RelativePath File", "folder filename"])
@pytest.mark.parametrize(("name", "own"), [("siteA", "0.jpg"), ("copy", None)])
def test_a_folder_column_keeps_the_sites_apart(tmp_path, header, name, own):
    root = touch(tmp_path / name, "0.jpg")
    data = table(tmp_path / "t.csv", header, [("siteA", "0.jpg"), ("siteB", "0.jpg")])
    assert pooled(root, data, root=str(root)) == [own, None]


def test_tables_that_are_read_together_share_no_guess(tmp_path):
    root = touch(tmp_path / "siteA", "0.jpg")
    tables = [table(tmp_path / f"{s}.csv", "path", [[f"D:/site{s}/0.jpg"]]) for s in "BA"]
    assert pooled(root, *tables, root=str(root)) == [None, "0.jpg"]


def test_two_uploads_of_one_name(tmp_path):
    root = touch(tmp_path, "a.jpg", "b.jpg")
    cells = [f"/data/upload/1/0000000{n}-{name}.jpg" for n, name in enumerate("aab")]
    assert resolved(root, *cells) == [None, None, "b.jpg"]


def test_letter_case_and_leading_zeros(tmp_path, capsys):
    root = touch(tmp_path, "Site/IMG_1.JPG", "007.jpg", "01/0002.png", "1.05.jpg")
    if (root / "site").exists():
        pytest.skip("this file system ignores case")
    cells = ["site\\img_1.jpg", "7", "1/2", "1.5.jpg"]
    found = pooled(root, table(root / "t.csv", "path", zip(cells)))
    assert found == ["Site/IMG_1.JPG", "007.jpg", "01/0002.png", None]
    assert "3 paths found apart from letter case or leading zeros" in capsys.readouterr().err
    assert pooled(root, table(root / "t.csv", "path", zip(["7", "007"]))) == [None, "007.jpg"]
    assert "No file is taken for 1 path ('7')" in capsys.readouterr().err
    assert resolved(root, "7", "07") == [None, None]
    with pytest.raises(TailwiseError, match="More than one file fits '7'"):
        resolved(touch(root, "07.jpg"), "7")


def test_predictions_saved_in_another_folder(tmp_path):
    touch(tmp_path, "new/0.png", "new/1.png")
    rows = [(f"new/{n}.png", "fox", "marten") for n in (0, 1)]
    data = table(tmp_path / "results/may/p.csv", "path predicted label", rows)
    assert pooled(tmp_path, data) == ["new/0.png", "new/1.png"]
    labels = LabelsFile(data)
    labels.append([Decision(str(tmp_path / "new/1.png"), "stoat")])
    assert [(d.path, d.label) for d in labels.read()] == [
        (str(tmp_path / "new/0.png"), "marten"),
        (str(tmp_path / "new/1.png"), "stoat"),
    ]


@pytest.mark.parametrize("start", ["D:\\survey\\", "/Volumes/Card/", "old name/", ""])
def test_boxes_from_another_computer(tmp_path, start):
    root = write_folder(tmp_path / "photos", {"a": 1, "b": 1})
    images = [
        {
            "file": f"{start}{name}/0-0.PNG",
            "detections": [{"category": "1", "conf": 1, "bbox": box}],
        }
        for name, box in {"b": [0.2] * 4, "c": [0.3] * 4, "a": [0.1] * 4}.items()
    ]
    boxes = str(document(tmp_path / "md.json", {"images": images}))
    assert [f["box_x"] for _, f in Inputs([root], DataOptions(boxes=boxes)).jobs([])] == [0.1, 0.2]
    assert [f["box_x"] for _, f in Inputs([root / "b"], DataOptions(boxes=boxes)).jobs([])] == [0.2]


def paths(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


FOLDERS, NAMES = ["", "a/", "A/", "b/", "a/b/"], ["1.jpg", "01.jpg", "1.JPG", "2.jpg"]


@settings(max_examples=100)
@given(
    files=st.sets(paths(FOLDERS, NAMES), min_size=1, max_size=5),
    cells=st.sets(paths(["", "D:/", "D:/a/", "/old/b/"], FOLDERS, NAMES), min_size=2, max_size=8),
    name=st.sampled_from(["a", "copy"]),
)
def test_different_rows_never_become_one_file(tmp_path_factory, files, cells, name):
    root, cells = touch(tmp_path_factory.mktemp("finding") / name, *files), sorted(cells)
    if (root / min(files).swapcase()).exists() and min(files).swapcase() not in files:
        return  # to a file system that ignores case, such rows do name one file
    try:
        found = pooled(root, table(root / "t.csv", "path", zip(cells)), root=str(root))
    except TailwiseError as error:
        if "More than one file fits" in str(error) or "could be those of" in str(error):
            return
        raise
    taken = [file for file in found if file]
    assert len(found) == len(cells)
    assert len(taken) == len(set(taken))
    assert all(file == cell for cell, file in zip(cells, found, strict=True) if cell in files)
    backwards = table(root / "t.csv", "path", zip(cells[::-1]))
    assert pooled(root, backwards, root=str(root)) == found[::-1]
