import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from helpers import command, flags, run_process, write_folder
from safetensors.torch import load_file

import tailwise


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
    tailwise.train(odd, folder := tmp_path_factory.mktemp("alone"), **options)
    return folder


def assert_same_model(folder, alone):
    ours, theirs = (load_file(f / "model.safetensors") for f in (folder, alone))
    for name in ours:
        if ".density." not in name:  # fitted afterwards, with values in the thousands
            torch.testing.assert_close(ours[name], theirs[name], atol=1e-5, rtol=0)
    assert json.loads((folder / "metrics.json").read_text())["images"] == 9


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_processes_match_one(odd, options, alone, tiny_vit, tmp_path):
    done = run_process(command("train", odd, "--out", tmp_path, "--devices", 2, *flags(options)))
    assert done.returncode == 0, done.stderr
    assert_same_model(tmp_path, alone)
    trained = load_file(tmp_path / "model.safetensors")["backbone.layernorm.bias"]
    assert (
        trained - load_file(f"{tiny_vit}/model.safetensors")["layernorm.bias"]
    ).abs().max() > 1e-3


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_on_loopback(launcher, odd, options, alone, tmp_path):
    port, nodes = free_port(), []
    for rank in range(2):
        arguments, env = command("train", odd, "--out", tmp_path, *flags(options)), dict(os.environ)
        if launcher == "torchrun":
            place = f"--nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}"
            arguments = [
                sys.executable,
                "-m",
                "torch.distributed.run",
                *place.split(),
                *arguments[1:],
            ]
        else:  # the variables that srun sets inside salloc
            sizes = dict.fromkeys(("NTASKS", "NNODES", "STEP_NUM_TASKS", "STEP_NUM_NODES"), 2)
            slurm = sizes | {"PROCID": rank, "NODEID": rank, "LOCALID": 0, "JOB_NAME": "bash"}
            slurm["NTASKS_PER_NODE"] = 1
            env |= {f"SLURM_{name}": str(value) for name, value in slurm.items()}
            env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        nodes.append(subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE, text=True))
    try:
        outputs = [node.communicate(timeout=300)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0]
    assert ["Report:" in out for out in outputs] == [True, False]
    assert_same_model(tmp_path, alone)


def test_extraction_is_shared_and_an_error_is_one_line(odd, tiny_vit, tmp_path):
    options = {
        "backbone": tiny_vit,
        "image_size": 16,
        "epochs": 1,
        "precision": "float32",
        "device": "cpu",
    }
    arguments = command("train", odd, "--out", tmp_path / "two", "--devices", 2, *flags(options))
    env = os.environ | {"TAILWISE_CACHE": str(tmp_path / "cache")}
    assert run_process(arguments, env=env).returncode == 0
    assert len(list((tmp_path / "cache").rglob("*.npz"))) == 2
    one = tailwise.train(odd, tmp_path / "one", **options)
    assert json.loads((tmp_path / "two/metrics.json").read_text())["ece"] == pytest.approx(
        one["ece"], abs=1e-3
    )
    refused = run_process([*arguments, "--resume", "--seed", "1"], env=env)
    assert (refused.returncode, refused.stderr.count("Error"), "Traceback" in refused.stderr) == (
        2,
        1,
        False,
    )
