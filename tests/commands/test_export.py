import json
import shutil
import sys

import numpy as np
import pytest
from helpers import ROOT, picture, read_rows, run_process
from PIL import Image
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.model.runtime import open_session
from tailwise.prediction.export import onnx_file


@pytest.fixture
def files(tmp_path):
    """Files that need each step of the preprocessing."""
    random, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    picture("ant", random, noise=90).resize((2400, 1100)).save(tmp_path / "big.jpg", exif=exif)
    clear = picture("bee", random, noise=90).resize((9, 30))
    clear.putalpha(140)
    clear.save(tmp_path / "clear.png")
    Image.fromarray(random.integers(0, 4096, (20, 20), np.uint16)).save(tmp_path / "deep.tif")
    return [tmp_path / name for name in ("big.jpg", "clear.png", "deep.tif")]


@pytest.mark.parametrize("mode", ["adapter", "full"])
def test_onnx_agrees_with_pytorch_from_image_files(mode, data, tiny_vit, files, tmp_path):
    options = {
        "adapter": {"mode": "adapter", "backbone": tiny_vit, "image_size": 24, "epochs": 2},
        "full": {
            "recipe": "cifar-lt",
            "backbone": "test_resnet",
            "epochs": 1,
            "image_size": 8,
            "resize": "center-crop",
            "lr": 0.01,
        },
    }[mode]
    decision = {"prior": "train" if mode == "full" else None, "only": ["bee", "cat", "dog"]}
    train_only(data, tmp_path / "run", **options)
    tailwise.export(tmp_path / "run", tmp_path / "out/model.onnx", **decision)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in (tmp_path / "out/model.onnx").read_bytes()

    example = [sys.executable, ROOT / "examples/onnx_predict.py", tmp_path / "out/model.onnx"]
    found = [json.loads(line) for line in run_process([*example, *files]).stdout.splitlines()]
    expected = tailwise.load(tmp_path / "run").predict(files, **decision)
    for theirs, ours in zip(found, expected, strict=True):
        assert theirs["predicted"] == ours["predicted"]
        assert theirs["confidence"] == pytest.approx(ours["confidence"], abs=1e-4)


# Runs a script where no package that we need can be imported, unless its folder requires it.
_WITH_ONLY_ITS_REQUIREMENTS = """
import importlib.metadata as metadata, os, re, runpy, sys
sys.argv.pop(0)
sys.path[0] = folder = os.path.dirname(sys.argv[0])
names = lambda lines: {re.match(r"[\\w-]*", line)[0].replace("-", "_") for line in lines}
given = names(open(folder + "/requirements.txt"))
sys.modules |= dict.fromkeys(names(metadata.requires("tailwise")) - given - {"tailwise"})
runpy.run_path(sys.argv[0], run_name="__main__")
assert sys.modules["tailwise"].__file__.startswith(folder)
"""


def test_an_exported_folder_writes_what_predict_does(data, tiny_vit, files, tmp_path):
    run, folder = tmp_path / "run", tmp_path / "for-ann"
    train_only(
        data, run, backbone=tiny_vit, image_size=16, epochs=2, precision="int8", find_bursts=False
    )
    decision = {"prior": "train", "only": ["bee", "cat"]}
    assert tailwise.export(run, folder, **decision)["precision"] == "int8"
    assert b"MatMulInteger" in (folder / "model.onnx").read_bytes()
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert not any(str(path).encode() in file.read_bytes() for path in (ROOT, tiny_vit))

    (tmp_path / "=broken.jpg").write_bytes(b"broken")
    inputs = [data / "test", *files, tmp_path / "=broken.jpg", tmp_path / "gone.png"]
    runner = [sys.executable, "-c", _WITH_ONLY_ITS_REQUIREMENTS, folder / "predict.py", *inputs]
    done = run_process([*runner, "--out", tmp_path / "theirs.csv", "--abstain"])
    assert done.returncode == 0, done.stderr
    tailwise.predict(run, inputs, tmp_path / "ours.csv", abstain=True, **decision)
    theirs, ours = (read_rows(tmp_path / f"{name}.csv") for name in ("theirs", "ours"))
    assert {row["status"] for row in ours} == {"ok", "abstained", "error"}
    assert list(theirs[0]) == list(ours[0])
    for one, other in zip(theirs, ours, strict=True):
        for row in (one, other):
            row |= {k: float(v) for k, v in row.items() if v and ("confid" in k or "unfam" in k)}
        assert one == pytest.approx(other, abs=1e-3)


def test_large_weights_go_beside_the_model(run, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "_MOST_BYTES_IN_ONE_FILE", 1000)
    status, out, _ = cli("export", run, "--out", tmp_path / "out/big.onnx")
    assert (status, "big.onnx.data" in out) == (0, True)
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    assert sorted(file.name for file in moved.iterdir()) == ["big.onnx", "big.onnx.data"]
    image = picture("dog", np.random.default_rng(0), side=8)
    session = open_session(moved / "big.onnx", one_image=False)
    choice, confidence = session.run(None, {"images": np.asarray(image)[None]})
    model = tailwise.load(run)
    assert choice == pytest.approx(model.predict_proba(image, prior="balanced"), abs=1e-4)
    assert confidence == pytest.approx(model.predict_proba(image), abs=1e-4)


@pytest.mark.parametrize("name", ["README.md", "predict.py", "requirements.txt", "model.onnx"])
def test_a_folder_with_the_users_own_file_is_refused(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(TailwiseError, match="overwrite=True"):
        tailwise.export(run, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
