import gc
import os
import tarfile
from pathlib import Path

# Before NumPy loads: test processes that each took every core would slow one another badly.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from helpers import QUICK, write_folder
from hypothesis import settings

import tailwise
from tailwise.cli import main

# Fixtures import torch themselves, so that the process that hands out the tests never does.
gc.set_threshold(50_000)  # as the command line does

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries' millions of objects stay for good, so the collector need not visit them."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _charts_left_blank(request, monkeypatch):
    """Laying out charts is most of a small run's time, so only tests marked `charts` do it."""
    if not request.node.get_closest_marker("charts"):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", _blank)


def _blank(figure, file, **_):
    file.write("<svg></svg>")


@pytest.fixture
def no_tracing(monkeypatch):
    """Tracing a network takes seconds. Without it, models run in PyTorch, as on a GPU."""
    from tailwise.learning.graphs.prepared import NoGraph

    def refuse(_):
        raise NoGraph("It was not traced.")

    monkeypatch.setattr("tailwise.learning.graphs.prepared.traced", refuse)


@pytest.fixture(scope="session", autouse=True)
def _own_disk(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(os, "fsync", lambda _: None)  # no test cuts the power
        yield


@pytest.fixture(autouse=True)
def _seed():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its status, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A small long-tailed folder with a test split."""
    root = tmp_path_factory.mktemp("data")
    write_folder(root / "train", {"ant": 110, "bee": 25, "cat": 8, "dog": 4})
    write_folder(root / "test", dict.fromkeys(["ant", "bee", "cat", "dog"], 10), seed=1)
    return root


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A finished run on `data`. Do not change it."""
    folder = tmp_path_factory.mktemp("run")
    tailwise.train(data, folder, **QUICK)
    return folder


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """A local folder with a very small DINOv2 of random weights."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    Dinov2Model(Dinov2Config(**sizes, image_size=16, patch_size=4)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def hub():
    """Returns a model's id, or skips the test where it can be neither found nor downloaded."""
    from huggingface_hub import hf_hub_download

    def available(name):
        try:
            hf_hub_download(name, "config.json")
        except OSError as error:
            pytest.skip(f"{name} cannot be downloaded: {error}")
        return name

    return available


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Returns the folder of a data set that TAILWISE_TEST_DATA holds, packed or unpacked."""

    def folder(name):
        if not (root := os.environ.get("TAILWISE_TEST_DATA")):
            pytest.skip("TAILWISE_TEST_DATA is not set")
        if (Path(root) / name).is_dir():
            return Path(root) / name
        with tarfile.open(Path(root) / f"{name}.tar.gz") as archive:
            archive.extractall(target := tmp_path_factory.mktemp(name), filter="data")
        return target / name

    return folder
