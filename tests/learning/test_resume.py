import errno
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import fused_builds
import pytest
import torch
from helpers import flags, write_folder
from shortcuts import Command, posix_only, train_only
from troubles import die_mid_checkpoint, never_end

from tailwise import TailwiseError
from tailwise.learning.loop.training_loop import Trainer

# Three views, BatchNorm, momentum and a sampler: all that a checkpoint has to carry.
SMALL = {
    "recipe": "cifar-lt",
    "backbone": "test_resnet",
    "image_size": 8,
    "batch_size": 8,
    "projection": [8, 8],
    "lr": 0.01,
    "precision": "float32",
    "device": "cpu",  # a GPU adds in no fixed order, so two runs there differ
}
LONG = SMALL | {"epochs": 8, "augment": ["crop", "randaugment"], "sampler": "square-root"}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("few"), {"a": 20, "b": 5})


@pytest.fixture(scope="module")
def undisturbed(few, tmp_path_factory):
    train_only(few, folder := tmp_path_factory.mktemp("undisturbed"), **LONG)
    return outcome(folder)


def outcome(folder):
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    return (folder / "model.safetensors").read_bytes(), [line["loss"] for line in history]


def wait_for(condition, command):
    while not condition():
        assert command.process.is_alive(), command.wait()
        time.sleep(0.001)


def start(few, folder, before=never_end, **more):
    return Command(
        "train", few, "--no-report", "--out", folder, "--resume", *flags(LONG | more), before=before
    )


@posix_only
def test_killed_at_a_random_moment_and_mid_checkpoint(few, undisturbed, tmp_path):
    with start(few, tmp_path) as command:
        wait_for((tmp_path / "checkpoint.pt").exists, command)
        time.sleep(random.Random(0).uniform(0, 0.1))
        command.process.kill()
    with start(few, tmp_path, die_mid_checkpoint) as command:
        assert command.wait()[0] == -signal.SIGKILL
    assert [*tmp_path.glob(".checkpoint.pt.*")]
    train_only(few, tmp_path, resume=True, **LONG)
    assert outcome(tmp_path) == undisturbed
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("checkpoint*")]


@posix_only
@pytest.mark.parametrize(("number", "devices"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_ctrl_c_and_sigterm_save_and_stop_every_process(
    few, undisturbed, tmp_path, number, devices
):
    with start(few, tmp_path, devices=devices, device="cpu") as command:
        wait_for((tmp_path / "checkpoint.pt").exists, command)
        os.kill(command.process.pid, number)
        status, _, errors = command.wait()
    assert (status, "Traceback" in errors) == (130, False)
    assert errors.endswith("Add --resume to continue.\n")
    assert f"Stopped at step {torch.load(tmp_path / 'checkpoint.pt')['step']} " in errors
    if devices == 1:
        train_only(few, tmp_path, resume=True, **LONG)
        assert outcome(tmp_path) == undisturbed


def train_until(step_number, trouble, few, folder, options, monkeypatch):
    step = Trainer.step

    def troubled(trainer, *arguments):
        if trainer._step == step_number:
            trouble(trainer, patch)
        step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", troubled)
        train_only(few, folder, **options)


def interrupt(trainer, patch):
    signal.raise_signal(signal.SIGINT)


def diverge(trainer, patch):
    trainer.model.head.classifier.weight.data.fill_(torch.inf)


def exhaust_memory(trainer, patch):
    torch.empty(2**60, dtype=torch.uint8)


def fill_disk(trainer, patch):
    def write_some(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(Path, "write_bytes", write_some)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [(diverge, "no longer finite"), (exhaust_memory, "Out of memory"), (fill_disk, "disk is full")],
)
def test_trouble_leaves_the_last_good_checkpoint(
    few, undisturbed, tmp_path, monkeypatch, trouble, message
):
    with pytest.raises(TailwiseError, match=message):
        train_until(19, trouble, few, tmp_path, LONG, monkeypatch)
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 18
    train_only(few, tmp_path, resume=True, **LONG)
    assert outcome(tmp_path) == undisturbed


@pytest.mark.parametrize("mode", ["frozen", "adapter", "fused"])
def test_the_other_modes_resume_mid_epoch(few, tiny_vit, tmp_path, monkeypatch, mode):
    options = {"mode": mode, "backbone": tiny_vit, "image_size": 8, "batch_size": 7, "epochs": 2}
    if mode == "fused":
        fused_builds.require(torch.float32)
        options = {"recipe": "cifar-lt", "batch_size": 7, "epochs": 2, "lr": 0.01, "device": "cpu"}
    train_only(few, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt, match="step 4"):
        train_until(3, interrupt, few, tmp_path / "parts", options, monkeypatch)
    train_only(few, tmp_path / "parts", resume=True, **options)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


@pytest.mark.usefixtures("no_tracing")
def test_a_change_is_refused_by_name(few, tmp_path, monkeypatch):
    data, folder, options = (
        shutil.copytree(few, tmp_path / "data"),
        tmp_path / "run",
        SMALL | {"epochs": 2},
    )
    with pytest.raises(KeyboardInterrupt):
        train_until(1, interrupt, data, folder, options, monkeypatch)
    with pytest.raises(TailwiseError, match="Add resume=True"):
        train_only(data, folder, **options)
    with pytest.raises(TailwiseError, match="epochs was 2 and is now 3"):
        train_only(data, folder, resume=True, **options | {"epochs": 3})
    (data / "a/0-0.png").rename(data / "b/moved.png")
    with pytest.raises(TailwiseError, match=r"moved\.png is new"):
        train_only(data, folder, resume=True, **options)
    (data / "b/moved.png").unlink()
    with pytest.raises(TailwiseError, match=r"0-0\.png is gone"):
        train_only(data, folder, resume=True, **options)
    assert train_only(few, folder, resume=True, **options)["calibrated"] is False
