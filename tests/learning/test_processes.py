import json
import socket
from contextlib import ExitStack

import pytest
import torch
from helpers import flags, write_folder
from safetensors.torch import load_file
from shortcuts import Command, posix_only, run_command, torchrun, train_only

from tailwise.learning.engine import Engine

# Steps magnify rounding: one process differs from itself by 0.002 under other vector instructions.
ROUNDING = 0.01


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """No count here divides by two, and neither does the batch size."""
    root = tmp_path_factory.mktemp("odd")
    write_folder(root / "train", {"a": 21, "b": 9, "c": 5})
    return write_folder(root / "test", {"a": 3, "b": 3, "c": 3}, seed=1).parent


@pytest.fixture(scope="module")
def options(tiny_vit):
    network = {"mode": "full", "backbone": tiny_vit, "image_size": 16, "precision": "float32"}
    views = {"contrastive_augment": ["resized-crop", "jitter-hue"], "holdout": 0}
    return (
        network
        | views
        | {"optimizer": "sgd", "lr": 0.02, "epochs": 2, "batch_size": 11, "device": "cpu"}
    )


@pytest.fixture(scope="module")
def alone(odd, options, tmp_path_factory):
    train_only(odd, folder := tmp_path_factory.mktemp("alone"), **options)
    return folder


def gap(folder, alone, start):
    """Between two trained backbones, as a share of how far training moved one of them."""
    first = load_file(f"{start}/model.safetensors")
    ours, theirs = (load_file(f / "model.safetensors") for f in (folder, alone))
    ours, theirs, first = (
        torch.cat([weights[prefix + name].flatten() for name in sorted(first)])
        for weights, prefix in ((ours, "backbone."), (theirs, "backbone."), (first, ""))
    )
    return float((ours - theirs).norm() / (theirs - first).norm())


def assert_same_model(folder, alone, start):
    assert gap(folder, alone, start) < ROUNDING
    ours, theirs = (load_file(f / "model.safetensors") for f in (folder, alone))
    head = "scorer.head.classifier.weight"
    torch.testing.assert_close(ours[head], theirs[head], atol=1e-3, rtol=0)
    assert json.loads((folder / "metrics.json").read_text())["images"] == 9


def test_a_gradient_that_is_a_twentieth_off_is_not_taken_for_rounding(
    odd, options, alone, tiny_vit, tmp_path, monkeypatch
):
    monkeypatch.setattr(Engine, "backward", lambda _, loss: (1.05 * loss).backward())
    train_only(odd, tmp_path, **options)
    assert gap(tmp_path, alone, tiny_vit) > ROUNDING


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_processes_match_one(odd, options, alone, tiny_vit, tmp_path):
    status, _, errors = run_command(
        "train", odd, "--no-report", "--out", tmp_path, "--devices", 2, *flags(options)
    )
    assert status == 0, errors
    assert_same_model(tmp_path, alone, tiny_vit)


def torchrun_variables(rank, port):
    places = {"RANK": rank, "GROUP_RANK": rank, "LOCAL_RANK": 0, "TORCHELASTIC_RUN_ID": "none"}
    return places | {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1, "MASTER_PORT": port}


def slurm_variables(rank, port):
    """Those that srun sets inside salloc."""
    sizes = dict.fromkeys(("NTASKS", "NNODES", "STEP_NUM_TASKS", "STEP_NUM_NODES"), 2)
    slurm = sizes | {"PROCID": rank, "NODEID": rank, "LOCALID": 0, "JOB_NAME": "bash"}
    slurm["NTASKS_PER_NODE"] = 1
    return {f"SLURM_{name}": value for name, value in slurm.items()} | {"MASTER_PORT": port}


@posix_only
@pytest.mark.parametrize("variables", [torchrun_variables, slurm_variables])
def test_two_nodes_on_loopback(variables, odd, options, alone, tiny_vit, tmp_path):
    port, nodes = free_port(), []
    with ExitStack() as stack:
        for rank in range(2):
            env = {name: str(value) for name, value in variables(rank, port).items()}
            env["MASTER_ADDR"] = "127.0.0.1"
            node = Command("train", odd, "--no-report", "--out", tmp_path, *flags(options), env=env)
            nodes.append(stack.enter_context(node))
        statuses, outputs, errors = zip(*(node.wait() for node in nodes), strict=True)
    assert statuses == (0, 0), errors
    assert ["Model:" in out for out in outputs] == [True, False]
    assert_same_model(tmp_path, alone, tiny_vit)


def ece(folder):
    return json.loads((folder / "metrics.json").read_text())["ece"]


def test_extraction_is_shared_and_an_error_is_one_line(odd, tiny_vit, tmp_path):
    options = {"backbone": tiny_vit, "image_size": 16, "epochs": 1}
    options |= {"precision": "float32", "device": "cpu"}
    arguments = [
        "train",
        odd,
        "--no-report",
        "--out",
        tmp_path / "two",
        "--devices",
        2,
        *flags(options),
    ]
    env = {"TAILWISE_CACHE": str(tmp_path / "cache")}
    status, _, errors = run_command(*arguments, env=env)
    assert status == 0, errors
    train_only(odd, tmp_path / "one", **options)
    assert ece(tmp_path / "two") == pytest.approx(ece(tmp_path / "one"), abs=1e-3)
    status, _, errors = run_command(*arguments, "--resume", "--seed", 1, env=env)
    assert (status, errors.count("Error"), "Traceback" in errors) == (2, 1, False)


@pytest.mark.parametrize("launcher", ["spawn", pytest.param("torchrun", marks=posix_only)])
def test_processes_that_really_start_afresh(odd, tmp_path, launcher):
    """The others are forked, which would hide work that does not pickle."""
    options = {
        "backbone": "pixels",
        "image_size": 4,
        "head": "cosine",
        "epochs": 1,
        "device": "cpu",
    }
    arguments = ["train", odd, "--no-report", "--out", tmp_path / "two", *flags(options)]
    if launcher == "spawn":
        status, _, errors = run_command(*arguments, "--devices", 2, really_spawn=True)
    else:
        place = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
        status, _, errors = run_command(*place.split(), "-m", "tailwise", *arguments, main=torchrun)
    assert status == 0, errors
    train_only(odd, tmp_path / "one", **options)
    assert ece(tmp_path / "two") == pytest.approx(ece(tmp_path / "one"), abs=1e-5)
