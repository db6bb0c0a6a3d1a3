"""Over several trainings, the later decision stands, and a label stays with its picture."""

import shutil
from pathlib import Path

import pytest
from helpers import read_rows, write_folder
from project import PX, classes, label, write_project
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.learning.loop.journal import Journal
from tailwise.runs.run import Run


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(home := write_project(tmp_path / "project"))
    return home


def write_rows(file, *rows):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("\n".join(["path,label", *rows, ""]))


def labels_after_training(*names, data="photos", labels="labels.csv"):
    """Training once more must change nothing."""
    found = []
    for _ in range(2):
        train_only(data, "run", labels=labels, overwrite=True, **PX)
        used = [entry for entry in Run("run").entries if not entry.reason]
        found.append([e.label for name in names for e in used if e.path.endswith(name)])
    assert found[0] == found[1]
    return found[0]


def photos_as_rows():
    return [f"{file.as_posix()},{file.parent.name}" for file in sorted(Path("photos").glob("*/*"))]


@pytest.mark.parametrize("out", ["run", "another-run"])
def test_old_rows_follow_a_renamed_class(home, out):
    rows = {"pool/1-0.png": "bee", "photos/ant/0-0.png": "bee", "photos/bee/0-0.png": "ant"}
    label(home / "labels.csv", rows | {"photos/bee/0-1.png": "bee"})
    train_only("photos", "run", labels="labels.csv", **PX)
    shutil.move("photos/bee", "photos/Apis")
    for _ in range(2):
        train_only("photos", out, labels="labels.csv", overwrite=True, **PX)
        assert classes(out) == {"ant": 8, "Apis": 6}
        assert Run(out).metrics["labels"]["relabelled"] == 2


@pytest.mark.parametrize("digests", [True, False])
def test_a_later_edit_to_a_table_of_data_stands_until_the_next_label(home, digests):
    def retrained():
        train_only("photos.csv", "run", labels="labels.csv", overwrite=True, **PX)
        return [
            e.label for e in Run("run").entries if e.path.endswith(("ant/0-0.png", "t/0-1.png"))
        ]

    names = [file.relative_to(home).as_posix() for file in sorted(home.glob("photos/*/*"))]
    table = "path,label\n" + "".join(f"{name},{name.split('/')[1]}\n" for name in names)
    (home / "photos.csv").write_text(table)
    if digests:
        label(home / "labels.csv", dict.fromkeys(names[:2], "bee"))
    else:
        (home / "labels.csv").write_text(f"path,label\n{names[0]},bee\n{names[1]},bee\n")
    assert retrained() == retrained() == ["bee", "bee"]
    (home / "photos.csv").write_text(table.replace("ant/0-0.png,ant", "ant/0-0.png,wasp"))
    assert retrained() == retrained() == ["wasp", "bee"]
    assert [row.label for row in Run("run").labels_file("labels.csv").read()] == ["wasp", "bee"]
    label(home / "labels.csv", {names[0]: "bee"})
    assert retrained() == retrained() == ["bee", "bee"]


def test_labels_from_suggest_do_not_pass_to_other_pictures_of_the_same_name(home):
    train_only("photos", "run", **PX)
    tailwise.suggest("run", "pool", "next.csv", count=3)
    (home / "next.csv").write_text((home / "next.csv").read_text().replace(",,", ",newt,"))
    write_folder(home, {"pool": 6}, seed=1, noise=60)
    with pytest.raises(TailwiseError, match="not the image that was labelled"):
        train_only("photos", "more", labels="next.csv", **PX)


def test_an_old_name_can_be_used_again(home):
    write_rows("labels.csv", "pool/1-0.png,bee", "photos/bee/0-0.png,ant")
    assert labels_after_training("1-0.png") == ["bee"]
    shutil.move("photos/bee", "photos/Apis")
    assert labels_after_training("1-0.png") == ["Apis"]
    write_rows("labels.csv", "pool/1-0.png,bee", "photos/bee/0-0.png,ant", "pool/1-1.png,bee")
    assert labels_after_training("1-0.png", "1-1.png", "Apis/0-0.png") == ["Apis", "bee", "ant"]
    label(home / "labels.csv", {"pool/1-2.png": "ant"})  # which dates the other rows
    assert labels_after_training("1-0.png", "1-1.png") == ["Apis", "bee"]


@pytest.mark.parametrize("new", ["Apis", "ant"])
def test_rows_follow_a_class_whose_name_has_gone_to_another(home, new):
    label(home / "labels.csv", {"pool/1-0.png": "bee", "pool/1-1.png": "ant"})
    labels_after_training()
    for move in (("bee", "aside"), ("ant", "bee"), ("aside", new)):
        shutil.move(*(f"photos/{name}" for name in move))
    assert labels_after_training("1-0.png", "1-1.png") == [new, "bee"]


def test_refiling_the_only_pictures_of_a_class_that_goes_on_renames_nothing(home):
    label(home / "labels.csv", {"pool/1-0.png": "bee"})
    labels_after_training()
    shutil.move("photos/bee", "photos/ant/more")
    write_folder(home / "photos", {"bee": 3}, seed=2)
    assert labels_after_training("1-0.png") == ["bee"]


def test_an_interrupted_retraining_remembers_a_renaming(home, monkeypatch):
    def save_then_stop(journal, state):
        save(journal, state)
        raise KeyboardInterrupt

    label(home / "labels.csv", {"pool/1-0.png": "bee"})
    labels_after_training()
    shutil.move("photos/bee", "photos/Apis")
    save = Journal.save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Journal, "save", save_then_stop)
        train_only("photos", "run", overwrite=True, **PX)
    train_only("photos", "run", resume=True, **PX)
    assert classes() == {"ant": 8, "Apis": 6}


@pytest.mark.parametrize("file", [shutil.copy, shutil.move])
def test_filing_a_picture_overrules_its_row_everywhere_until_that_is_edited(home, file):
    label(table := home / "labels.csv", {"pool/1-0.png": "newt"})
    labels_after_training()
    file("pool/1-0.png", "photos/bee")
    assert labels_after_training("1-0.png") == ["bee"]
    tailwise.predict("run", "photos/bee/1-0.png", "answers.csv")
    assert read_rows("answers.csv")[0]["predicted"] == "bee"
    table.write_text(table.read_text().replace("newt", "ant"))
    assert labels_after_training("1-0.png") == ["ant"]


def test_a_table_of_data_and_undated_rows_overrule_each_other_in_turn(home):
    write_rows("photos.csv", *photos_as_rows())
    write_rows("labels.csv", "pool/1-0.png,ant")
    assert labels_after_training("1-0.png", data="photos.csv") == ["ant"]
    write_rows("photos.csv", *photos_as_rows(), "pool/1-0.png,bee")
    assert labels_after_training("1-0.png", data="photos.csv") == ["bee"]
    write_rows("labels.csv", *["pool/1-0.png,ant"] * 2)
    assert labels_after_training("1-0.png", data="photos.csv") == ["ant"]


def test_an_undated_row_is_later_than_all_that_the_run_had_read(home):
    write_rows("labels/round-1.csv", "../pool/1-1.png,ant")
    label(home / "labels/review.csv", {"../pool/1-0.png": "ant", "../pool/1-1.png": "bee"})
    assert labels_after_training("1-0.png", "1-1.png", labels="labels") == ["ant", "bee"]
    write_rows("labels/round-2.csv", "../pool/1-0.png,newt")
    assert labels_after_training("1-0.png", "1-1.png", labels="labels") == ["newt", "bee"]


def test_sorting_undated_rows_that_a_run_has_read_changes_nothing(home):
    rows = ["pool/1-0.png,bee", "pool/1-0.png,ant", "pool/1-1.png,ant", "pool/1-1.png,"]
    for order in (rows, sorted(rows)):
        write_rows("labels.csv", *order)
        assert labels_after_training("1-0.png", "1-1.png") == ["ant"]


def test_a_row_with_no_digest_stays_with_its_picture_when_a_card_is_reused(home):
    write_rows("labels.csv", "pool/1-0.png,newt", "pool/1-1.png,newt", "pool/1-1.png,")
    labels_after_training()
    shutil.move("pool", "may")
    write_folder(home, {"pool": 6}, seed=1, noise=60)
    assert labels_after_training("may/1-0.png") == ["newt"]
    assert classes()["newt"] == 1
    tailwise.predict("run", "pool", "answers.csv")
    assert not any(row["checked"].lower() == "true" for row in read_rows("answers.csv"))


def test_an_edited_picture_takes_a_new_row(home):
    write_rows("labels.csv", "pool/1-0.png,newt")
    labels_after_training()
    write_folder(home, {"pool": 6}, seed=1, noise=60)
    with pytest.raises(TailwiseError, match="add a new row"):
        labels_after_training()
    write_rows("labels.csv", *["pool/1-0.png,newt"] * 2)
    assert labels_after_training("1-0.png") == ["newt"]
    assert Run("run").metrics["labels"]["unusable"] == 0


def test_a_row_with_no_digest_is_known_again_in_a_moved_project(home, monkeypatch):
    write_rows("labels.csv", "pool/1-0.png,bee")
    labels_after_training()
    shutil.move("photos/bee", "photos/Apis")
    labels_after_training()
    monkeypatch.chdir(shutil.copytree(home, home.parent / "deeper/copy"))
    assert labels_after_training("copy/pool/1-0.png") == ["Apis"]
