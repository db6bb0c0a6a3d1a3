"""What a retrain need not do again."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from shortcuts import train_only

from tailwise.learning import frozen_backbone
from tailwise.model.scorer import Head, HeadSpec

RETRAIN = """
import sys, tailwise
data, run, backbone = sys.argv[1:]
tailwise.train(data, run, backbone=backbone, image_size=16, epochs=2, report=False, device="cpu")
slow = {"transformers", "lightning_fabric", "torch._dynamo", "onnx", "scipy.stats", "matplotlib"}
sys.exit(" ".join(slow & set(sys.modules)) or None)
"""


def test_a_kept_backbone_gives_the_same_model_until_it_changes(
    data, tiny_vit, tmp_path, monkeypatch
):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "cache"))
    backbone = shutil.copytree(tiny_vit, tmp_path / "vit")

    def model(name):
        train_only(data, tmp_path / name, backbone=backbone, image_size=16, epochs=2, device="cpu")
        return (tmp_path / name / "model.safetensors").read_bytes()

    plain = model("plain")
    monkeypatch.setattr(frozen_backbone, "_WEIGHTS_WORTH_KEEPING", range(10**6))
    assert model("first") == plain
    command = [sys.executable, "-c", RETRAIN, data, tmp_path / "again", backbone]
    again = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert again.returncode == 0, again.stderr
    assert (tmp_path / "again/model.safetensors").read_bytes() == plain

    weights = load_file(file := backbone / "model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, file, {"format": "pt"})
    assert model("changed") != plain


def test_a_downloaded_backbone_is_found_without_asking_the_hub(hub, monkeypatch):
    name = hub("facebook/dinov2-small")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("It asked"))
    assert (frozen_backbone.published_folder(name) / "config.json").is_file()


@pytest.mark.parametrize("shape", [np.triu, np.tril, np.asarray])
def test_whitening_skips_only_zeros(shape):
    random = np.random.default_rng(0)
    rows, transform = random.normal(size=(3, 900)), shape(random.normal(size=(900, 900)))
    head = Head(HeadSpec("cosine", 900, 2, 1, True, 0), {"center": 0, "transform": transform})
    assert np.allclose(head.embed(rows), rows @ transform)
