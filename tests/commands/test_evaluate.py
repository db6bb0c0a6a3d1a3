import json
import shutil

import pandas as pd
import pytest
from browser import opened
from helpers import QUICK, read_rows, write_folder
from PIL import Image

import tailwise
from tailwise import TailwiseError
from tailwise.files import natural_order

BEFORE = {"ant": 30, "bee": 2, "cat": 2, "old": 5}
ADDED = {"bee": 25, "cat": 25, "new": 10}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A run, another after two rare classes grew and one was exchanged, and new images."""
    root = tmp_path_factory.mktemp("retrained")
    data = write_folder(root / "data", BEFORE, noise=100)
    tailwise.train(data, root / "before", **QUICK)
    shutil.rmtree(data / "old")
    tailwise.train(write_folder(data, ADDED, seed=1, noise=100), root / "after", **QUICK)
    write_folder(root / "fresh", dict.fromkeys(["ant", "bee", "cat", "new"], 60), seed=2, noise=100)
    return root


def test_the_change_is_on_the_same_images_and_classes(root, cli, tmp_path):
    before, after = (tailwise.evaluate(root / run, root / "fresh") for run in ("before", "after"))
    command = ["evaluate", root / "after", root / "fresh", "--against", root / "before"]
    status, out, _ = cli(*command, "--out", tmp_path)
    written = json.loads((tmp_path / "metrics.json").read_text())
    change = written.pop("against")
    assert (status, written) == (0, after)
    assert (change["images"], change["new_classes"], change["lost_classes"]) == (
        180,
        ["new"],
        ["old"],
    )
    grown = sum(after["per_class"][name]["recall"] for name in ("bee", "cat")) / 2
    assert (change["few"]["before"], change["few"]["after"]) == pytest.approx(
        (before["few"], grown)
    )
    assert change["few"]["verdict"] == "better"
    assert "This model is better than the other" in out
    assert len(read_rows(tmp_path / "predictions.csv")) == 240
    with opened(tmp_path / "report.html") as page:
        rare = page.locator("#change tr", has_text="Rare").inner_text().split("\t")
        gained = f"{100 * (grown - before['few']):+.1f}"
        assert [rare[1], *rare[3:]] == [gained, "better", "2"]
        moved = next(name for name, one in change["per_class"].items() if one["change"])
        page.locator("#moved").get_by_role("link", name=moved).click()
        assert "the change from the other model is" in page.get_by_role("dialog").inner_text()


def test_images_that_only_one_model_trained_on_are_left_out(root, tmp_path):
    change = tailwise.evaluate(root / "after", root / "data", against=root / "before")["against"]
    assert (change["images"], change["trained_on_by_one"]) == (34, 50)
    with pytest.raises(TailwiseError, match="new to both"):
        tailwise.evaluate(
            root / "after", write_folder(tmp_path, ADDED, 1, noise=100), against=root / "before"
        )


def test_a_missing_rival_is_named(root):
    with pytest.raises(TailwiseError, match="against nowhere"):
        tailwise.evaluate(root / "after", root / "fresh", against="nowhere")


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "predictions.csv"])
def test_out_replaces_only_its_own_results(root, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(TailwiseError, match="overwrite=True"):
        tailwise.evaluate(root / "after", root / "fresh", out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_out_is_never_a_run_or_the_data(root):
    for out in ("before", "fresh/scores"):
        with pytest.raises(TailwiseError, match="Choose another"):
            tailwise.evaluate(root / "after", root / "fresh", out=root / out, overwrite=True)


def test_a_frame_and_overwriting(root, tmp_path):
    files = sorted(root.glob("fresh/*/*.png"), key=lambda file: natural_order(str(file)))
    frame = pd.DataFrame({"path": map(str, files), "label": [file.parent.name for file in files]})
    (tmp_path / "report.html").write_text("mine")
    found = tailwise.evaluate(root / "after", frame, out=tmp_path, overwrite=True)
    assert found == tailwise.evaluate(root / "after", root / "fresh")
    assert "a pandas data frame" in (tmp_path / "report.html").read_text()


def test_near_copies_of_training_images_are_found(root, cli, tmp_path):
    data = write_folder(tmp_path / "data", {"ant": 20, "bee": 20}, seed=3, noise=100)
    for number in range(4):
        with Image.open(root / f"data/ant/0-{number}.png") as image:
            image.resize((40, 40)).save(data / f"ant/copy-{number}.jpg", quality=95)
    status, _, errors = cli("evaluate", root / "after", data, "--out", tmp_path / "out")
    found = json.loads((tmp_path / "out/metrics.json").read_text())["bursts"]
    assert (status, found["leaks"], found["without_leaks"]["images"]) == (0, 4, 40)
    assert "include 4 with a near-copy" in errors
    assert "4 held-out images with a near-copy" in (tmp_path / "out/report.html").read_text()


def test_one_image_can_be_scored(root, tmp_path):
    assert tailwise.evaluate(root / "after", write_folder(tmp_path, {"ant": 1}, 4))["images"] == 1
