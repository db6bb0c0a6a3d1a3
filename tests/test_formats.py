"""What any release has written must open in this one. Never change these fixtures."""

import json
import lzma
import shutil

import numpy as np
import pytest
from helpers import FIXTURES
from PIL import Image

import tailwise
from tailwise.learning.loop.training_loop import Trainer
from tailwise.model.model_file import FORMAT_VERSION
from tailwise.runs.resuming import continuing
from tailwise.runs.run import Run
from tailwise.training.preparing import read

SINCE_CHANGED = ("contrastive", "alpha", "temperature", "projection")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def expected(request, tmp_path, monkeypatch):
    """A version's expected answers, with a copy of its files as the working directory."""
    shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_predicts(run, images, records):
    coverage = 0.8 if "candidates" in records[0] else None
    model, ranks = tailwise.load(run, device="cpu"), ("predicted", "predicted_2", "predicted_3")
    found = model.predict(images, coverage=coverage, prior="balanced")
    for usual, balanced in zip(model.predict(images), found, strict=True):
        assert [usual[rank] for rank in ranks] == [balanced[rank] for rank in ranks]
    # Another CPU's rounding can move an activation to the next of its 256 levels, or a token of 16.
    tolerance = 0.02 if run.startswith(("int8", "closer", "thorough")) else 1e-4
    for now, then in zip(found, records, strict=True):
        assert now.get("candidates") == then.pop("candidates", None)
        if "unfamiliarity" in then:  # in tens or hundreds, where a confidence is under 1
            strange = pytest.approx(then.pop("unfamiliarity"), abs=50 * tolerance)
            assert now["unfamiliarity"] == strange, run
        assert {key: now[key] for key in then} == pytest.approx(then, abs=tolerance), run


def test_models_predict_what_they_did(expected):
    for name, records in expected["predictions"].items():
        assert_predicts(name, expected["images"], records)


def test_a_model_says_plainly_what_it_is_too_old_for():
    model = tailwise.load(FIXTURES / "format-3/run")
    assert model.drift()["found"] is None
    assert "too old" in model.drift()["sentence"]
    with pytest.raises(tailwise.TailwiseError, match="earlier release"):
        model.held_out()


def test_an_int8_model_skips_the_padding_that_it_did():
    model = tailwise.load(FIXTURES / "format-2/int8.safetensors", device="cpu")
    with Image.open(FIXTURES / "format-2/photos/ant/0-0.png") as photo:
        features = model.embed([photo.resize(size) for size in ((16, 8), (8, 16), (16, 4))])
    # The mean, since another CPU's rounding moves a few features far.
    assert np.abs(features - np.load(FIXTURES / "int8_padded.npy")).mean() < 0.02


def test_a_finished_run_opens_whole(expected, tmp_path, cli):
    recorded = json.loads((tmp_path / "run/metrics.json").read_text())
    assert tailwise.train("photos", "run", recipe="run/config.toml", resume=True) == recorded
    status, output, errors = cli("evaluate", "run", "photos", "--json", "--abstain")
    assert status == 0
    assert "trained on 15 of these" in errors
    assert json.loads(output).keys() >= recorded.keys()


def test_a_run_remembers_what_its_labels_meant():
    run = Run(FIXTURES / "format-3/labelled-run")
    (row,) = run.labels_file(run.newest_labels).read()
    assert (row.path, row.label) == (str(FIXTURES / "format-3/photos/ant/0-0.png"), "cat")


def test_an_unfinished_run_resumes(expected, tmp_path, monkeypatch):
    def noted(trainer, *arguments):
        taken.extend([trainer._step] if trainer.journal else [])
        step(trainer, *arguments)

    taken, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", noted)
    undisturbed = (tmp_path / "run/history.jsonl").read_text().splitlines()
    tailwise.train("photos", "unfinished-run", recipe="unfinished-run/config.toml", resume=True)
    history = (tmp_path / "unfinished-run/history.jsonl").read_text().splitlines()
    assert [json.loads(line)["epoch"] for line in history] == [1, 2, 3]
    assert taken == [1, 2]  # a restart would take step 0 too
    # The second epoch's loss is that of the checkpoint's weights.
    losses = [json.loads(line)["loss"] for line in history]
    assert losses == pytest.approx([json.loads(line)["loss"] for line in undisturbed], abs=1e-4)
    assert tailwise.load("unfinished-run").classes == tailwise.load("run").classes


@pytest.mark.parametrize("version", [1, 2])
def test_the_command_that_began_a_run_resumes_it_though_a_default_has_changed(version, tmp_path):
    copy = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "copy")
    run = Run(copy / "unfinished-run")
    config = (run.path / "config.toml").read_text()  # as if begun with the default projection
    (run.path / "config.toml").write_text(config.replace("    4,\n    4,", "256, 128"))
    given = {name: value for name, value in run.given.items() if name not in SINCE_CHANGED}
    setup = read(copy / "photos", run.path, given, resume=True, like=None)
    assert continuing(run.path, setup).options.contrastive == "proco"
