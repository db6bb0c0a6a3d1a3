"""What a run keeps when it is replaced, moved or used as a recipe."""

import json
import os
import shutil
import sys
import urllib.request
from pathlib import PureWindowsPath

import pytest
from faults import contents
from helpers import FIXTURES, read_rows, run_process, write_folder
from project import PX, classes, label, write_project
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.commands.review import served
from tailwise.config import DataOptions, resolve
from tailwise.data.paths.locations import identify
from tailwise.labelling.project import Project
from tailwise.runs import run_writing
from tailwise.runs.run import Run, options_given


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(home := write_project(tmp_path / "project"))
    return home


def test_retraining_keeps_the_labels_and_the_groups_until_told_otherwise(home, capsys):
    label(home / "labels.csv", {"pool/1-0.png": "newt"})
    train_only("photos", "run", labels="labels.csv", group_pattern=r"-(\d)", **PX)
    train_only("photos", "run", overwrite=True, **PX)
    assert "Keeping from the run that this replaces: --group-pattern" in capsys.readouterr().err
    assert (classes()["newt"], all(e.group for e in Run("run").entries)) == (1, True)
    for dropping in ({"labels": "none", "group_pattern": "none"}, {}):
        train_only("photos", "run", overwrite=True, **PX, **dropping)
        assert (classes()["newt"], any(e.group for e in Run("run").entries)) == (0, False)


def test_a_group_column_is_kept_and_can_be_dropped(home):
    rows = [f"{p},{p.parent.name},{p.stem}" for p in home.glob("photos/*/*")]
    (home / "t.csv").write_text("\n".join(["path,label,pen", *rows]))
    for given, grouped in (
        ({"group_column": "pen"}, True),
        ({}, True),
        ({"group_column": "none"}, False),
    ):
        train_only("t.csv", "run", overwrite=True, **PX, **given)
        assert all(bool(entry.group) == grouped for entry in Run("run").entries)


def test_other_data_takes_nothing_over_and_renamed_or_copied_data_does(home, capsys):
    label(home / "labels.csv", {"pool/1-0.png": "newt"})
    train_only("photos", "run", labels="labels.csv", **PX)
    shutil.move("photos", "pictures")
    train_only("pictures", "run", overwrite=True, **PX)
    assert classes()["newt"] == 1
    train_only(shutil.copytree("pictures", "copy"), "run", overwrite=True, **PX)
    assert classes()["newt"] == 1
    train_only(write_folder(home / "other", {"a": 3, "b": 3}), "run", overwrite=True, **PX)
    assert classes().keys() == {"a", "b"}
    assert "They are not used" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("labels", [None, "mine.csv"])
def test_retraining_uses_what_the_page_saved(home, labels):
    train_only("photos", "run", **PX)
    with served(Project.open("run", "pool", DataOptions()), labels, 0, "cpu") as (link, _):
        picture = f"0-{identify('pool/1-0.png').digest}"
        asked = json.dumps({"changes": [{"id": picture, "label": "newt", "was": None}]})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(link.replace("?token=", "") + "/api/labels", asked.encode()).close()
    assert train_only("photos", "run", resume=True, **PX) == Run("run").metrics
    train_only("photos", "run", overwrite=True, **PX)
    assert classes()["newt"] == 1


@pytest.mark.parametrize("then", ["revert", "move", "recipe"])
def test_what_the_page_saved_follows_the_run(home, then):
    for _ in range(2):
        train_only("photos", "run", overwrite=True, **PX)
    label(home / "run-labels.csv", {"pool/1-0.png": "newt"})
    run_writing.note_labels(home / "run", home / "run-labels.csv")
    out, recipe = "run" if then == "revert" else "runs/first", None
    if then == "revert":
        tailwise.revert("run")
    elif then == "move":
        os.renames("run", out)
    else:
        recipe = "run/config.toml"
    train_only("photos", out, overwrite=True, recipe=recipe, **PX)
    assert classes(out)["newt"] == 1


def test_going_back_and_forth_leaves_a_run_its_own_labels(home):
    train_only("photos", "run", **PX)
    for file in ("first.csv", "second.csv"):
        label(home / file, {"pool/1-0.png": "newt"})
    run_writing.note_labels(home / "run", home / "first.csv")
    train_only("photos", "run", labels="second.csv", overwrite=True, **PX)
    for file in ("first.csv", "second.csv"):
        tailwise.revert("run")
        assert Run("run").newest_labels == home / file


def test_the_earlier_model_is_kept_and_can_come_back(home, cli):
    train_only("photos", "run", **PX)
    assert cli("revert", "run")[0] == 2
    first = contents(home / "run")
    train_only("photos", "run", overwrite=True, seed=1, **PX)
    second = {name: data for name, data in contents(home / "run").items() if "/" not in name}
    assert contents(home / "run/previous-run") == first != second
    assert cli("revert", "run")[0] == 0
    assert contents(home / "run") == first | {f"previous-run/{n}": d for n, d in second.items()}


@pytest.mark.parametrize("take", [shutil.copytree, shutil.move])
def test_a_project_is_whole_in_its_new_place(home, take, monkeypatch):
    label(home / "labels.csv", {"pool/1-0.png": "newt"})
    train_only("photos", "run", labels="labels.csv", **PX)
    monkeypatch.chdir(home.parent)
    monkeypatch.chdir(new := take(home, home.parent / "deeper/copy"))
    with served(Project.open("run", "pool", DataOptions()), None, 0, "cpu") as (_, file):
        assert file.path == new / "labels.csv"
    assert tailwise.suggest("run", "pool", "next.csv", count=2)
    train_only("photos", "run", overwrite=True, recipe="run/config.toml")
    assert all(entry.path.startswith(str(new)) for entry in Run("run").entries)
    assert classes()["newt"] == 1


def test_a_project_from_windows_finds_its_files(home):
    label(home / "labels.csv", {"pool/1-0.png": "newt"})
    train_only("photos", "run", labels="labels.csv", **PX)
    for name in ("config.toml", "resolved.toml", "manifest.csv"):
        text = (home / "run" / name).read_text().replace(str(home), "C:/Users/me/project")
        (home / "run" / name).write_text(text.replace("/", "\\" * (1 + name.endswith("toml"))))
    assert PureWindowsPath(read_rows("run/manifest.csv")[0]["path"]).drive == "C:"
    run = Run("run")
    assert (run.data, run.newest_labels) == (str(home / "photos"), home / "labels.csv")
    assert run.entries[0].path == str(home / "photos/ant/0-0.png")


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_run_finds_its_moved_images_and_knows_what_was_given(version):
    run = Run(FIXTURES / f"format-{version}/run")
    assert run.data == str(FIXTURES / f"format-{version}/photos")
    assert run.given.keys() == {"backbone", "image_size", "head", "projection", "epochs"}


def test_a_recipe_passes_on_only_what_was_given(home, tiny_vit):
    train_only("photos", "run", backbone=tiny_vit, image_size=16, seed=3)
    assert Run("run").options.epochs > 0
    again = resolve(options_given({"mode": "adapter"}, "run/config.toml"))
    assert (again.seed, again.epochs, again.lr) == (3, 0, resolve({"mode": "adapter"}).lr)


def test_guesses_are_never_sorted_into_the_training_images(home):
    train_only("photos", "first", **PX)
    tailwise.predict("first", "photos", "a.csv", sort_into="sorted")
    train_only("sorted", "run", **PX)
    for run in ("run", "first"):
        with pytest.raises(TailwiseError, match="training images"):
            tailwise.predict(run, "pool", "b.csv", sort_into="sorted")


def test_a_hinge_model_that_nothing_can_calibrate_is_refused(home, tiny_vit):
    with pytest.raises(TailwiseError, match="holdout="):
        train_only(
            "photos", "run", backbone=tiny_vit, image_size=16, mode="full", loss="hinge", holdout=0
        )
    assert not (home / "run").exists()


_WITHOUT_TORCH = """
import json, sys, urllib.request
sys.modules |= dict.fromkeys(["torch", "torchvision", "transformers", "timm"])
import tailwise
from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.labelling.project import Project
print(tailwise.predict("run", "pool", "p.csv", coverage=0.8, counts="c.csv")["ok"])
print(tailwise.evaluate("run", "photos", out="scores")["images"])
print(tailwise.embed("pool", "f.npz", run="run")["images"])
print(len(tailwise.suggest("run", "pool", "s.csv", count=2)))
with served(Project.open("run", "pool", DataOptions()), None, 0, "auto") as (link, _):
    address, asked = link.replace("?token=", "") + "/api/queue", b'{"kind": "suggested"}'
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    print(bool(json.load(direct.open(address, asked))["groups"]))
"""


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_using_a_model_needs_no_torch(home, tiny_vit, precision):
    train_only(
        "photos",
        "run",
        backbone=tiny_vit,
        image_size=16,
        epochs=1,
        precision=precision,
        find_bursts=False,
    )
    done = run_process([sys.executable, "-c", _WITHOUT_TORCH])
    assert done.stdout.split() == ["6", "13", "6", "2", "True"], done.stderr


def test_a_model_whose_graph_is_damaged_is_refused(home):
    train_only("photos", "run", **PX)
    file, graph = home / "run/model.safetensors", Run("run").model().network.graph
    file.write_bytes(file.read_bytes().replace(graph, graph.replace(b"Div", b"Mul")))
    with pytest.raises(TailwiseError, match="damaged"):
        tailwise.load("run")
