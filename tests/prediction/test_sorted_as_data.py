"""Training on a folder that `--sort-into` made."""

import os

import pytest
from helpers import write_folder
from project import PX, write_project
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(home := write_project(tmp_path / "project"))
    return home


@pytest.mark.parametrize("then", ["rename", "clear the cache", "nothing"])
@pytest.mark.parametrize("data", ["data", "data/train"])
def test_a_sorted_folder_that_was_trained_on_takes_no_more_guesses(home, monkeypatch, then, data):
    train_only("photos", "run", **PX)
    tailwise.predict("run", "photos", "a.csv", sort_into=(top := "data/train"))
    train_only(data, "second", **PX)
    if then == "rename":
        os.rename(top, top := "labelled")
    elif then == "clear the cache":
        monkeypatch.setenv("TAILWISE_CACHE", str(home / "cache"))
    with pytest.raises(TailwiseError, match="training images"):
        tailwise.predict("run", "pool", "b.csv", sort_into=top)


def test_no_folder_of_our_own_is_a_class(home):
    own = ["_abstained", "_unreadable", "_unsure", "_discard"]
    write_folder(home / "photos", dict.fromkeys([*own, "discard"], 2))
    assert tailwise.inspect("photos")["classes"].keys() == {"ant", "bee", "discard"}
