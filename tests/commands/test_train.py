import json
import os
import shutil
import signal

import numpy as np
import pytest
import torch
from helpers import QUICK, command, flags, picture, read_rows, run_process, write_folder
from sklearn.metrics import balanced_accuracy_score

import tailwise
from tailwise import TailwiseError
from tailwise.errors import Interrupted
from tailwise.learning.learners import trained_head
from tailwise.learning.loop.training_loop import Trainer


def test_the_run_folder(run):
    assert {file.name for file in run.iterdir()} == {
        *("config.toml", "manifest.csv", "model.safetensors", "metrics.json", "predictions.csv"),
        *("history.jsonl", "report.html", "held_out.csv", "details.json", "resolved.toml"),
        "held_out.npy",
    }
    metrics, rows = (
        json.loads((run / "metrics.json").read_text()),
        read_rows(run / "predictions.csv"),
    )
    expected = balanced_accuracy_score(*([row[k] for row in rows] for k in ("label", "predicted")))
    assert (metrics["evaluated_on"], len(rows)) == ("test", 40)
    assert metrics["balanced_accuracy"] == pytest.approx(expected)
    assert len((run / "history.jsonl").read_text().splitlines()) == QUICK["epochs"]


def test_the_test_split_changes_nothing_in_the_model(data, run, tmp_path):
    shutil.copytree(data / "train", tmp_path / "data")
    tailwise.train(tmp_path / "data", tmp_path / "run", **QUICK)
    assert (tmp_path / "run/model.safetensors").read_bytes() == (
        run / "model.safetensors"
    ).read_bytes()


def test_cross_validation_scores_every_class_it_can_and_gives_up_no_image(tmp_path):
    data = write_folder(tmp_path / "data", {"a": 30, "b": 2, "c": 1, "broken": 0})
    (data / "broken/x.png").write_bytes(b"")
    metrics = tailwise.train(data, tmp_path / "run", find_bursts=False, **QUICK)
    counts = {name: (c["train"], c["support"]) for name, c in metrics["per_class"].items()}
    assert (metrics["evaluated_on"], counts) == (
        "cross-validation",
        {"a": (30, 30), "b": (2, 2), "c": (1, 0)},
    )
    assert metrics["per_class"]["c"]["recall"] is None
    assert tailwise.load(tmp_path / "run").predict(data / "c/0-0.png")[0]["predicted"] == "c"
    assert "No image of &#39;broken&#39; is usable" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("sampler", ["natural", "smote"])
def test_nothing_leaks_into_a_fold(tmp_path, sampler):
    """On pure noise, anything fitted outside the folds would lift the score above chance."""
    data = write_folder(tmp_path / "data", {"a": 120, "b": 50, "c": 30, "d": 30}, noise=1e4)
    metrics = tailwise.train(data, tmp_path / "run", **QUICK, sampler=sampler)
    assert metrics["balanced_accuracy"] < 0.35


@pytest.mark.parametrize("counts", [{"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 5, "b": 4}])
@pytest.mark.parametrize("options", [QUICK, {"recipe": "cifar-lt", "epochs": 1, "holdout": 0.1}])
@pytest.mark.usefixtures("no_tracing")
@pytest.mark.charts
def test_two_classes_few_images_and_a_last_batch_of_one(tmp_path, counts, options):
    tailwise.train(
        write_folder(tmp_path / "data", counts), tmp_path / "run", batch_size=4, **options
    )
    (record,) = tailwise.load(tmp_path / "run").predict(tmp_path / "data/a/0-0.png")
    assert record["confidence"] + record["confidence_2"] == pytest.approx(1, abs=1e-5)
    assert record["predicted_3"] is None


def test_a_run_is_only_replaced_on_request_and_never_by_a_failure(data, run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    before = (folder / "model.safetensors").read_bytes()
    for options in ({}, {"overwrite": True, "backbone": "no-such-net"}):
        with pytest.raises(TailwiseError):
            tailwise.train(data, folder, **options)
    assert tailwise.train(data, folder, resume=True, **QUICK)["images"] == 40
    assert (folder / "model.safetensors").read_bytes() == before
    tailwise.train(data, folder, overwrite=True, seed=1, **QUICK)
    assert (folder / "model.safetensors").read_bytes() != before
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_run_may_replace_what_inspect_wrote_and_nothing_else(data, tmp_path):
    tailwise.inspect(data, tmp_path)
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(TailwiseError, match=r"predictions\.csv"):
        tailwise.train(data, tmp_path, **QUICK)
    (tmp_path / "predictions.csv").unlink()
    assert tailwise.train(data, tmp_path, **QUICK)["images"] == 40


def test_new_groups_are_changed_data(data, tmp_path):
    files, table = sorted(data.glob("train/*/*")), tmp_path / "table.csv"
    rows = "".join(f"{file},{file.parent.name},{i % 3}\n" for i, file in enumerate(files))
    table.write_text("path,label,note\n" + rows)
    tailwise.train(table, tmp_path / "run", **QUICK)
    table.write_text("path,label,group\n" + rows)
    with pytest.raises(TailwiseError, match="groups"):
        tailwise.train(table, tmp_path / "run", resume=True, **QUICK)


@pytest.mark.parametrize("loss", ["cross-entropy", "hinge"])
def test_templates_of_a_pixel_model_look_like_their_classes(data, tmp_path, loss):
    tailwise.train(data, tmp_path, backbone="pixels", image_size=8, loss=loss, epochs=40)
    templates = tailwise.load(tmp_path).templates()
    typical = np.array([picture(name, np.random.default_rng(), 8, noise=0) for name in templates])
    drawn = np.array(list(templates.values()))
    likeness = np.corrcoef(drawn.reshape(4, -1), typical.reshape(4, -1))[:4, 4:]
    assert likeness.argmax(1).tolist() == [0, 1, 2, 3]
    assert "What the model looks for" in (tmp_path / "report.html").read_text()


def test_the_callers_random_state_is_left_alone(data, tmp_path):
    state = torch.get_rng_state()
    tailwise.train(data, tmp_path, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_default_backbone_then_prediction_with_no_network_or_cache(hub, tmp_path):
    hub("facebook/dinov2-small")
    data = write_folder(tmp_path / "data", {"a": 8, "b": 3}, noise=5)
    assert tailwise.train(data, tmp_path / "run")["balanced_accuracy"] == 1
    model = shutil.move(tmp_path / "run/model.safetensors", tmp_path)
    empty = {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{tmp_path}/no", "TAILWISE_CACHE": f"{tmp_path}/no"}
    arguments = command("predict", model, data / "b", "--out", tmp_path / "out.csv")
    assert (
        "Confidence is for classes as common"
        in run_process(arguments, env=os.environ | empty).stdout
    )
    assert [row["predicted"] for row in read_rows(tmp_path / "out.csv")] == ["b"] * 3


def test_every_caltech_class_gets_a_score(real_data, tmp_path):
    metrics = tailwise.train(real_data("caltech-photos"), tmp_path, **QUICK)
    assert sum(c["recall"] is not None for c in metrics["per_class"].values()) == 99


def test_a_long_run_resumes_inside_its_folds(data, tmp_path, monkeypatch):
    def noted(trainer, *arguments):
        steps.append(trainer._step)
        step(trainer, *arguments)
        if len(steps) == stop_at:
            signal.raise_signal(signal.SIGINT)

    steps, stop_at, step = [], 17, Trainer.step
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # so that the folds take turns
    monkeypatch.setattr(Trainer, "step", noted)
    monkeypatch.setattr(trained_head, "_IMAGES_WORTH_A_CHECKPOINT", 0)
    with pytest.raises(Interrupted):
        tailwise.train(data / "train", tmp_path / "run", **QUICK)
    stop_at = None
    resumed = tailwise.train(data / "train", tmp_path / "run", resume=True, **QUICK)
    assert steps == [*range(5)] * 6
    assert resumed == tailwise.train(data / "train", tmp_path / "whole", **QUICK)
    assert not (tmp_path / "run/folds").exists()


def test_a_report_that_was_left_out_is_added_by_resuming(cli, data, run, tmp_path):
    command = ["train", data, "--out", tmp_path, *flags(QUICK)]
    assert "Report:" not in cli(*command, "--no-report")[1]
    assert {p.name for p in run.iterdir()} - {p.name for p in tmp_path.iterdir()} == {"report.html"}
    model = (tmp_path / "model.safetensors").read_bytes()
    assert model == (run / "model.safetensors").read_bytes()
    assert "Report:" in cli(*command, "--resume")[1]
    assert "dog" in (tmp_path / "report.html").read_text("utf-8")
