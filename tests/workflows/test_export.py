import json
import sys

import numpy as np
import pytest
from helpers import QUICK, ROOT, picture, run_process
from PIL import Image

import tailwise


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


@pytest.mark.parametrize("mode", ["frozen", "adapter", "full"])
def test_onnx_agrees_with_pytorch_from_image_files(mode, data, tiny_vit, files, tmp_path):
    options = {
        "frozen": QUICK,
        "adapter": {"mode": "adapter", "backbone": tiny_vit, "image_size": 24, "epochs": 2},
        "full": {
            "recipe": "cifar-lt",
            "epochs": 1,
            "image_size": 8,
            "resize": "center-crop",
            "lr": 0.01,
        },
    }[mode]
    decision = {"prior": "train", "only": ["bee", "cat", "dog"]}
    tailwise.train(data, tmp_path / "run", **options)
    tailwise.export(tmp_path / "run", tmp_path / "out/model.onnx", **decision)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in (tmp_path / "out/model.onnx").read_bytes()

    example = [sys.executable, ROOT / "examples/onnx_predict.py", tmp_path / "out/model.onnx"]
    found = [json.loads(line) for line in run_process([*example, *files]).stdout.splitlines()]
    expected = tailwise.load(tmp_path / "run").predict(files, **decision)
    for theirs, ours in zip(found, expected, strict=True):
        assert theirs["predicted"] == ours["predicted"]
        assert theirs["confidence"] == pytest.approx(ours["confidence"], abs=1e-4)
