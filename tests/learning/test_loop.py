import json
from types import SimpleNamespace

import pytest
import torch
from helpers import write_folder
from shortcuts import train_only
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tailwise
from tailwise.config import read_recipe, resolve
from tailwise.learning.loop import sources
from tailwise.learning.loop import training_loop as loop
from tailwise.learning.loop.journal import Journal
from tailwise.learning.loop.plan import Plan
from tailwise.report.methods import methods_of
from tailwise.runs.run import Run


def test_the_published_schedule():
    plan = Plan(torch.zeros(10847, dtype=torch.long), 1, resolve(read_recipe("cifar-lt")))
    rates = [plan.learning_rate(epoch * 42 - 1) for epoch in (1, 5, 160, 161, 181, 200)]
    assert plan.steps == 200 * 42
    assert rates == pytest.approx([0.06, 0.3, 0.3, 0.03, 0.003, 0.003])


def test_streamed_and_resident_images_give_the_same_three_views(data):
    paths = sorted(map(str, data.glob("test/*/*.png")))
    labels, options = (
        torch.arange(40) // 10,
        resolve(read_recipe("cifar-lt") | {"batch_size": 12, "image_size": 16}),
    )
    batches = list(Plan(labels, 4, options).batches(0, 0, 1))
    resident, streamed = (
        torch.cat(list(kind(paths, labels, options, torch.device("cpu")).load(batches))).float()
        for kind in (sources.ResidentImages, sources.StreamedImages)
    )
    assert resident.shape == (36, 3, 3, 16, 16)
    assert torch.equal(resident[:, 0], streamed[:, 0])
    assert (resident - streamed).abs().mean() < 2  # bilinear crops against bicubic ones
    assert (resident[:, 1] - resident[:, 2]).abs().mean() > 20


@pytest.mark.usefixtures("no_tracing")
def test_from_scratch_learns_and_holds_out_every_class(data, tmp_path):
    options = {"mode": "full", "backbone": "resnet32", "pretrained": False, "augment": []}
    sizes = {"image_size": 8, "epochs": 12, "batch_size": 32}
    metrics = train_only(data / "train", tmp_path, tensorboard=True, **options, **sizes)
    assert (metrics["evaluated_on"], metrics["calibrated"]) == ("val", True)
    assert [c["support"] for c in metrics["per_class"].values()] == [11, 2, 1, 1]
    assert metrics["accuracy"] > 0.8
    losses = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in losses] == list(range(1, 13))
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1
    assert losses[-1].value < losses[0].value / 2


def test_quick_epochs_share_checkpoints_and_lose_no_history(data, tmp_path, monkeypatch):
    epochs = []  # each takes 0.4 s, and a checkpoint is due after a second
    monkeypatch.setattr(loop.Objective, "end_epoch", lambda _: epochs.append(0.4))
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: sum(epochs)))
    options = {"backbone": "pixels", "image_size": 4, "epochs": 60, "tensorboard": True}
    saved, save = [], Journal.save

    def save_and_stop_once(journal, state):
        save(journal, state)
        saved.append(len(state["history"]))
        if len(saved) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        train_only(data, tmp_path, **options)
    train_only(data, tmp_path, resume=True, **options)
    assert saved == list(range(3, 61, 3))
    assert len((tmp_path / "history.jsonl").read_text().splitlines()) == 60
    losses = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert {event.step for event in losses} == set(range(1, 61))


@pytest.mark.usefixtures("no_tracing")
def test_a_recipe_for_large_images_streams(data, tmp_path, monkeypatch):
    monkeypatch.delattr(sources, "ResidentImages")
    monkeypatch.setattr(sources, "_LARGEST_RESIDENT_SIDE", 16)
    small = {"backbone": "test_resnet", "image_size": 24, "epochs": 1, "batch_size": 16}
    metrics = train_only(data / "test", tmp_path, recipe="imagenet-lt", rare_augment=True, **small)
    assert (metrics["evaluated_on"], metrics["calibrated"]) == (None, False)


@pytest.mark.charts
def test_a_long_run_is_scored_at_its_milestones(tmp_path, tiny_vit):
    for split in ("train", "test"):
        write_folder(tmp_path / "data" / split, {"a": 5, "b": 3}, seed=len(split))
    run = tmp_path / "run"
    scratch = {"mode": "full", "backbone": tiny_vit, "contrastive": "none", "augment": []}
    tailwise.train(tmp_path / "data", run, image_size=4, epochs=42, holdout=0, **scratch)
    history = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    scored = [line["epoch"] for line in history if "test_balanced_accuracy" in line]
    assert (len(history), scored) == (42, [1, *range(2, 43, 2)])
    assert "All classes, test" in (run / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("given", "flip", "color"),
    [
        ({}, False, False),
        ({"flip": True}, True, False),
        ({"augment": ["flip", "randaugment"]}, True, True),
        ({"contrastive_augment": ["grey"]}, False, True),
    ],
)
def test_an_untested_change_is_made_only_if_it_was_asked_for(
    given, flip, color, tiny_vit, tmp_path, no_tracing
):
    options = {"mode": "full", "backbone": tiny_vit, "image_size": 8, "epochs": 1} | given
    data = write_folder(tmp_path / "data", {"left": 6, "right": 4})
    train_only(data, tmp_path / "run", pretrained=False, **options)
    run = Run(tmp_path / "run")
    assert (run.options.flip, run.options.color) == (flip, color)
    text, _ = methods_of(run)
    assert ("flip" in text, "leaving out every change of colour" in text) == (flip, not color)
