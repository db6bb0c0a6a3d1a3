"""--thorough, with small stand-ins for the networks that it downloads."""

import runpy
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import read_rows
from shortcuts import train_only
from specks import tiny_dinov2, write_specks

import tailwise
from tailwise.arrays import softmax
from tailwise.collection.features.extraction import extract
from tailwise.config import resolve
from tailwise.learning import frozen_backbone, torch_encoder
from tailwise.learning.backbones import siglip
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.learners import candidates
from tailwise.model.runtime import open_session
from tailwise.prediction.encoders import model_encoder

EXAMPLE = Path(__file__).parents[2] / "examples/onnx_predict.py"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    write_specks(root / "train", [70, 30, 20, 10], seed=0)
    write_specks(root / "test", [8] * 4, seed=1)
    return root


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    """Options for a backbone that is too narrow to tell the subjects apart."""
    larger, tower = (tiny_dinov2(tmp_path_factory.mktemp("vit"), width) for width in (32, 6))
    texts = np.ones((4, 6), np.float32)  # names that say the same of every class
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidates, "LARGER_BACKBONE", larger["backbone"])
        patch.setattr(siglip, "NAME", tower["backbone"])
        patch.setattr(siglip, "image_tower", lambda: create_backbone(resolve(tower)))
        patch.setattr(siglip, "text_vectors", lambda names: texts[: len(names)])
        yield tiny_dinov2(tmp_path_factory.mktemp("vit"), 4) | {"precision": "int8"}


@pytest.fixture(scope="module", params=[True, False], ids=["pooling", "no pooling"])
def thorough(request, scenes, weak, tmp_path_factory):
    folder = tmp_path_factory.mktemp("thorough")
    return folder, train_only(scenes, folder, thorough=True, pooling=request.param, **weak)


def test_it_keeps_what_helps_and_not_names_that_mean_nothing(thorough):
    found = thorough[1]["thorough"]
    kept = [one["part"] for one in found["tried"] if one["kept"]]
    assert kept
    assert "the class names" not in kept
    assert found["with"] > found["without"] + 0.05


def test_every_way_of_predicting_gives_the_scored_answers(thorough, tmp_path):
    scored = read_rows(thorough[0] / "predictions.csv")
    paths, model = [row["path"] for row in scored], tailwise.load(thorough[0])
    tailwise.export(thorough[0], tmp_path / "folder")
    session = open_session(tmp_path / "folder/model.onnx", one_image=False)
    about, prepare = session.get_modelmeta().custom_metadata_map, runpy.run_path(EXAMPLE)["prepare"]
    (sure,) = session.run(["confidence"], {"images": np.stack([prepare(p, about) for p in paths])})
    np.testing.assert_allclose(sure, model.predict_proba(paths), atol=1e-3)
    handed_on = tailwise.load(tmp_path / "folder/predictor.safetensors")
    for records in (model.predict(paths), handed_on.predict(paths, prior="default")):
        for found, row in zip(records, scored, strict=True):
            assert found["predicted"] == row["predicted"]
            assert found["confidence"] == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_an_image_that_the_default_model_is_sure_of_takes_no_costly_view(thorough, scenes):
    model = tailwise.load(thorough[0]).model
    paths, second = sorted(scenes.glob("test/*/*")), model.scorer.second

    def features(sure):
        stage = replace(second, weights=second.weights | {"sure": np.float32(sure)})
        changed = replace(model, scorer=replace(model.scorer, second=stage))
        (chunk,) = extract(model_encoder(changed), [(path, None) for path in paths])
        return chunk.features, changed.scorer

    every, _ = features(2)
    confidence = softmax(second.alone(model.scorer.head(every))).max(1)
    limit = np.quantile(confidence, 0.3, method="midpoint")
    some, scorer = features(limit)
    taken = some[:, model.scorer.head.spec.features : scorer.width].any(1)
    assert taken[confidence < limit].all()
    assert not taken[confidence > limit + 1e-3].any()
    assert not taken.all()
    np.testing.assert_allclose(scorer(some)[0], scorer(every)[0], atol=1e-4)


def test_it_says_beforehand_what_it_will_take_and_keeps_nothing_from_noise(weak, tmp_path, capsys):
    write_specks(tmp_path / "data", [40] * 4, seed=3, shuffled=True)
    metrics = train_only(tmp_path / "data", tmp_path / "run", thorough=True, **weak)
    assert "It downloads nothing, and takes about 1 minute more" in capsys.readouterr().err
    assert metrics["balanced_accuracy"] < 0.35
    assert not tailwise.load(tmp_path / "run").model.network.views


def test_it_follows_learning_from_unlabelled_images(scenes, weak, tmp_path):
    write_specks(pool := tmp_path / "pool", [10] * 4, seed=5)
    metrics = train_only(scenes, tmp_path / "run", thorough=True, unlabelled=pool, **weak)
    assert metrics["unlabelled"]["images"] == 40
    assert metrics["thorough"]["with"] > metrics["thorough"]["without"]


@pytest.fixture
def encoders_off_the_cpu(monkeypatch):
    """With no GPU, PyTorch's lazy device stands in. It too refuses tensors from the CPU."""
    if not (has_gpu := torch.cuda.is_available()):
        pytest.importorskip("torch._lazy.ts_backend").init()
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    device, real = torch.device("cuda" if has_gpu else "lazy"), torch_encoder.best_encoder
    for module in (candidates, frozen_backbone, torch_encoder):
        monkeypatch.setattr(module, "best_encoder", lambda a, b, *_: real(a, b, device))


def test_its_networks_run_on_a_gpu(scenes, weak, encoders_off_the_cpu, tmp_path):
    found = train_only(scenes, tmp_path, thorough=True, **weak | {"precision": "float32"})
    assert found["thorough"]["with"] > found["thorough"]["without"] + 0.05
    scored = read_rows(tmp_path / "predictions.csv")
    records = tailwise.load(tmp_path, device="cpu").predict([row["path"] for row in scored])
    assert (
        np.mean([a["predicted"] == b["predicted"] for a, b in zip(records, scored, strict=True)])
        > 0.9
    )
