import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from helpers import command, flags, write_folder

import tailwise
from tailwise import TailwiseError
from tailwise.models.fused.build import suits_this_machine
from tailwise.training.loop import Trainer

SMALL = {
    "recipe": "cifar-lt",
    "image_size": 8,
    "batch_size": 16,
    "lr": 0.01,
    "precision": "float32",
}
LONG = SMALL | {"epochs": 14, "augment": ["crop", "randaugment"], "sampler": "square-root"}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("few"), {"a": 40, "b": 9})


@pytest.fixture(scope="module")
def undisturbed(few, tmp_path_factory):
    tailwise.train(few, folder := tmp_path_factory.mktemp("undisturbed"), **LONG)
    return outcome(folder)


def outcome(folder):
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    return (folder / "model.safetensors").read_bytes(), [line["loss"] for line in history]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.0005)


def start(few, folder, **more):
    """Returns once this process has written a checkpoint of its own."""

    def stamp():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    checkpoint = folder / "checkpoint.pt"
    before, arguments = (
        stamp(),
        command("train", few, "--out", folder, "--resume", *flags(LONG | more)),
    )
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: stamp() != before, process)
    return process


def test_killed_at_random_moments_and_mid_checkpoint(few, undisturbed, tmp_path):
    for delay in (None, *(random.Random(seed).uniform(0, 0.2) for seed in range(3))):
        with start(few, tmp_path) as process:
            if delay is None:
                wait_for(lambda: any(tmp_path.glob(".checkpoint.pt.*")), process)
            time.sleep(delay or 0)
            process.kill()
    assert not (tmp_path / "model.safetensors").exists()
    tailwise.train(few, tmp_path, resume=True, **LONG)
    assert outcome(tmp_path) == undisturbed
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("checkpoint*")]


def test_ctrl_c_and_sigterm_leave_a_run_that_resumes(few, undisturbed, tmp_path):
    for number in (signal.SIGINT, signal.SIGTERM):
        with start(few, tmp_path) as process:
            time.sleep(0.05)
            process.send_signal(number)
            assert process.communicate()[1].endswith("Add --resume to continue.\n")
            assert process.returncode == 130
    tailwise.train(few, tmp_path, resume=True, **LONG)
    assert outcome(tmp_path) == undisturbed


def test_sigterm_stops_every_process(few, tmp_path):
    with start(few, tmp_path, devices=2, epochs=500) as process:
        process.terminate()
        err = process.communicate()[1]
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert f"Stopped at step {torch.load(tmp_path / 'checkpoint.pt')['step']} " in err


def train_until(step_number, trouble, few, folder, options, monkeypatch):
    step = Trainer.step

    def troubled(trainer, *arguments):
        if trainer._step == step_number:
            trouble(trainer, patch)
        step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", troubled)
        tailwise.train(few, folder, **options)


def interrupt(trainer, patch):
    os.kill(os.getpid(), signal.SIGINT)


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
        train_until(37, trouble, few, tmp_path, LONG, monkeypatch)
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 36
    tailwise.train(few, tmp_path, resume=True, **LONG)
    assert outcome(tmp_path) == undisturbed


@pytest.mark.parametrize("mode", ["frozen", "adapter", "fused"])
def test_the_other_modes_resume_mid_epoch(few, tiny_vit, tmp_path, monkeypatch, mode):
    options = {"mode": mode, "backbone": tiny_vit, "image_size": 8, "batch_size": 8, "epochs": 3}
    if mode == "fused":
        if not suits_this_machine(torch.float32):
            pytest.skip("the fused kernels do not run on this machine")
        options = {"recipe": "cifar-lt", "batch_size": 8, "epochs": 3, "lr": 0.01, "device": "cpu"}
    tailwise.train(few, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt, match="step 8"):
        train_until(7, interrupt, few, tmp_path / "parts", options, monkeypatch)
    tailwise.train(few, tmp_path / "parts", resume=True, **options)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_change_is_refused_by_name(few, tmp_path, monkeypatch):
    data, folder, options = (
        shutil.copytree(few, tmp_path / "data"),
        tmp_path / "run",
        SMALL | {"epochs": 2},
    )
    with pytest.raises(KeyboardInterrupt):
        train_until(1, interrupt, data, folder, options, monkeypatch)
    with pytest.raises(TailwiseError, match="Add --resume"):
        tailwise.train(data, folder, **options)
    with pytest.raises(TailwiseError, match="--epochs was 2 and is now 3"):
        tailwise.train(data, folder, resume=True, **options | {"epochs": 3})
    (data / "a/0-0.png").rename(data / "b/moved.png")
    with pytest.raises(TailwiseError, match=r"moved\.png is new"):
        tailwise.train(data, folder, resume=True, **options)
    (data / "b/moved.png").unlink()
    with pytest.raises(TailwiseError, match=r"0-0\.png is gone"):
        tailwise.train(data, folder, resume=True, **options)
    assert tailwise.train(few, folder, resume=True, **options)["calibrated"] is False
