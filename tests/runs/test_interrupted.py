"""Repeating an interrupted command gives what the command would have given."""

import shutil
from contextlib import suppress
from itertools import count

import pytest
from faults import contents, failing_at
from helpers import write_folder
from project import PX, classes, label, write_project
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.runs import run_writing
from tailwise.runs.run import Run

FEATURES, FITTING = "training.splitting.embed", "training.steps.save"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(home := write_project(tmp_path / "project"))
    train_only("photos", "run", **PX)
    return home


def interrupt(step, command=tailwise.train, out="run", **options):
    def stop(*_, **__):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(f"tailwise.{step}", stop)
        command("photos", out, **PX | options)


def label_in_the_page(home):
    label(home / "run-labels.csv", {"pool/1-0.png": "newt"})
    run_writing.note_labels(home / "run", home / "run-labels.csv")


@pytest.mark.parametrize("step", ["training.preparing.read_training_data", FEATURES, FITTING])
@pytest.mark.parametrize("change", ["label", "image", "option"])
def test_an_overwrite_resumes_from_any_step(home, step, change):
    options = {"seed": 1} if change == "option" else {}
    if change == "label":
        label_in_the_page(home)
    elif change == "image":
        write_folder(home / "photos", {"newt": 1}, seed=2)
    interrupt(step, overwrite=True, **options)
    train_only("photos", "run", resume=True, **PX | options)
    assert (classes()["newt"], Run("run").options.seed) == ((0, 1) if options else (1, 0))
    assert classes("run/previous-run").keys() == {"ant", "bee"}
    assert not [*home.glob("run/.*")]


def test_the_later_of_two_interrupted_overwrites_is_resumed(home):
    interrupt(FITTING, overwrite=True)
    label_in_the_page(home)
    interrupt(FEATURES, overwrite=True)
    train_only("photos", "run", resume=True, **PX)
    assert classes()["newt"] == 1


def test_a_new_run_from_a_recipe_resumes_with_the_pages_labels(home):
    label_in_the_page(home)
    interrupt(FEATURES, out="next", recipe="run/config.toml")
    train_only("photos", "next", recipe="run/config.toml", resume=True, **PX)
    assert classes("next")["newt"] == 1


def test_a_comparison_that_overwrites_is_continued(home):
    options = {"methods": ["focal"], "seeds": 1}
    interrupt(FEATURES, tailwise.compare, overwrite=True, **options)
    assert tailwise.compare("photos", "run", **PX | options)[0]["method"] == "focal"


def test_only_the_same_command_has_leave_to_overwrite():
    interrupt(FEATURES, overwrite=True)
    with pytest.raises(TailwiseError, match="seed was 0"):
        train_only("photos", "run", resume=True, seed=1, **PX)


def test_an_overwrite_that_is_stopped_at_once_costs_no_checkpoint(home):
    interrupt(FITTING, overwrite=True)
    (kept := home / "run/.next-run/kept.txt").touch()
    interrupt(FEATURES, overwrite=True)
    interrupt(FITTING, resume=True)
    assert kept.exists()


def test_a_finished_run_names_the_labels_that_it_has_not_learnt(home, capsys):
    label_in_the_page(home)
    train_only("photos", "run", resume=True, **PX)
    assert "has not learnt the labels" in capsys.readouterr().err


def test_a_revert_that_is_repeated_after_any_step_goes_back_once(home):
    train_only("photos", "run", overwrite=True, seed=1, **PX)
    tailwise.revert(done := shutil.copytree("run", home / "done"))
    for step in count():
        run = shutil.copytree("run", home / "again")
        with failing_at(run, step, KeyboardInterrupt()) as failed, suppress(KeyboardInterrupt):
            tailwise.revert(run)
        if not failed:
            break
        tailwise.revert(run)
        assert contents(run) == contents(done), failed
        shutil.rmtree(run)
    assert step > 30


def test_going_back_keeps_a_stopped_retraining(home):
    train_only("photos", "run", overwrite=True, seed=1, **PX)
    interrupt(FITTING, overwrite=True, seed=2)
    assert (home / "run/.next-run/checkpoint.pt").exists()
    stopped = contents(home / "run/.next-run")
    tailwise.revert("run")
    assert (Run("run").options.seed, contents(home / "run/.next-run")) == (0, stopped)
    train_only("photos", "run", resume=True, seed=2, **PX)
    assert [Run(run).options.seed for run in ("run", "run/previous-run")] == [2, 0]
