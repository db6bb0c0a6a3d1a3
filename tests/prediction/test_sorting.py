import os
from pathlib import PureWindowsPath

import pytest
from faults import contents, states_after_a_kill
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from tailwise import TailwiseError
from tailwise.prediction.writers.sorting import Sorter, folder_names

FOX = {"status": "ok", "predicted": "fox"}


def sort(top, locations, link=False, record=FOX):
    with Sorter(top, ["fox", "owl"], link, []) as sorter:
        for location in locations:
            sorter.place(str(location), record)
    return sorter


def sorted_files(top):
    return {name: data for name, data in contents(top).items() if not name.startswith(".")}


@given(st.lists(st.text("aA._/\\: é\x00-2", min_size=1), unique=True))
@example(["..", "../x", "/etc", "C:x", "nul", "Con.txt", "_abstained", "Fox", "fox", "é" * 300])
def test_each_class_gets_one_plain_folder_of_its_own(classes):
    names = list(folder_names(classes).values())
    assert len({name.lower() for name in names} - {"_abstained", "_unreadable"}) == len(classes)
    for name in names:
        assert PureWindowsPath("top", name).parts == ("top", name)
        assert name == name.strip(". ")
        assert name.split(".")[0].lower() not in ("nul", "con")
        assert len(name.encode()) < 255


@pytest.mark.parametrize(
    "link",
    [
        False,
        pytest.param(True, marks=pytest.mark.skipif(os.name == "nt", reason="needs a privilege")),
    ],
)
def test_equal_names_all_arrive_once_and_nothing_is_replaced(tmp_path, link):
    files = {"in/1/a.jpg": "1", "in/2/a.jpg": "2", "in/3/A.jpg": "2", "in/4/a-2.jpg": "4"}
    sort(tmp_path / "top", [])
    for name, text in (files | {"top/fox/a.jpg": "mine"}).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    before = contents(tmp_path / "in")
    for _ in range(2):
        assert sort(tmp_path / "top", [tmp_path / name for name in files], link).placed == 4
        found = sorted_files(tmp_path / "top")
        assert found.pop("fox/a.jpg") == b"mine"
        assert sorted(found.values()) == [b"1", b"2", b"2", b"4"]
    assert all((tmp_path / "top" / name).is_symlink() == link for name in found)
    assert contents(tmp_path / "in") == before


def test_a_box_is_cut_out_and_files_without_an_answer_have_folders(tmp_path):
    Image.new("RGB", (30, 20)).save(image := tmp_path / "a.jpg")
    sort(tmp_path / "top", [f"{image}#xywh=0,0,8,5"])
    sort(tmp_path / "top", [image], record={"status": "abstained"})
    assert (tmp_path / "top/_abstained/a.jpg").exists()
    assert (
        sort(tmp_path / "top", [image, tmp_path / "gone"], record={"status": "error"}).missing == 1
    )
    assert list(sorted_files(tmp_path / "top")) == [
        "_unreadable/a.jpg",
        "fox/a.png",
    ]
    with Image.open(tmp_path / "top/fox/a.png") as box:
        assert box.size == (8, 5)


def test_a_folder_that_is_an_input_or_leads_elsewhere_is_refused(tmp_path):
    with pytest.raises(TailwiseError, match="add files to the input"):
        Sorter(tmp_path, ["fox"], False, [tmp_path / "fox"])
    if os.name != "nt":
        (tmp_path / "fox").symlink_to(tmp_path.parent)
        with pytest.raises(TailwiseError, match="a folder of its own"):
            Sorter(tmp_path, ["fox"], False, [])


@pytest.mark.parametrize("moved", ["hare/b.jpg", "hare/young/b.jpg"])
def test_sorting_again_moves_our_copies_and_leaves_a_persons_alone(tmp_path, moved):
    top, files = tmp_path / "top", [tmp_path / f"{name}.jpg" for name in "abc"]
    for file in files:
        file.write_text(file.stem)
    sort(top, files)
    (top / moved).parent.mkdir(parents=True)
    (top / "fox/b.jpg").rename(top / moved)
    files[2].write_text("the card was used again")
    sort(top, files, record=FOX | {"predicted": "owl"})
    assert set(sorted_files(top)) == {"owl/a.jpg", moved, "fox/c.jpg", "owl/c.jpg"}


@pytest.mark.parametrize("before", [None, "abstained"])
def test_after_a_kill_at_any_step_sorting_again_moves_every_copy(tmp_path, before):
    top, files = tmp_path / "top", [tmp_path / f"{name}.jpg" for name in "abc"]
    for file in files:
        file.write_text(file.stem)
    sort(top, files if before else [], record={"status": before})
    for state in states_after_a_kill(top, lambda: sort(top, files), tmp_path / "states"):
        sort(state, files, record=FOX | {"predicted": "owl"})
        found = {name for name in sorted_files(state) if "/." not in name}
        assert found == {"owl/a.jpg", "owl/b.jpg", "owl/c.jpg"}


def test_a_record_that_a_full_disk_cut_short_still_serves(tmp_path):
    (file := tmp_path / "a.jpg").write_text("a")
    sort(top := tmp_path / "top", [file])
    (top / ".tailwise-sorting").write_text('["fox/b.j')
    sort(top, [file], record=FOX | {"predicted": "owl"})
    assert list(sorted_files(top)) == ["owl/a.jpg"]


def test_a_copy_that_a_person_moves_back_stays_there(tmp_path):
    (file := tmp_path / "a.jpg").write_text("a")
    sort(top := tmp_path / "top", [file])
    sort(top, [file], record=FOX | {"predicted": "owl"})
    (top / "owl/a.jpg").rename(top / "fox/a.jpg")
    sort(top, [file], record=FOX | {"predicted": "owl"})
    assert list(sorted_files(top)) == ["fox/a.jpg"]


def test_guesses_never_join_labelled_images(tmp_path):
    (tmp_path / "fox").mkdir()
    (tmp_path / "fox/labelled.jpg").touch()
    with pytest.raises(TailwiseError, match="pass for labels"):
        sort(tmp_path, [])
