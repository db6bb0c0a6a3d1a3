"""Learnt pooling, on images whose class is where a spot is, which a mean of patches cannot see."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import read_rows
from PIL import Image
from shortcuts import train_only
from spots import write_spots
from torch.nn.functional import avg_pool2d, layer_norm

import tailwise
from tailwise.collection.features.encoder import TOKEN_STEP, TOKEN_ZERO
from tailwise.collection.features.extraction import embed
from tailwise.config import resolve
from tailwise.data.images import load_pixels
from tailwise.data.reading import read_training_data
from tailwise.learning.backbones import patches
from tailwise.learning.backbones.readout import _blocks
from tailwise.learning.graphs.prepared import probe_images
from tailwise.learning.learners import attention_pooling, patch_tokens
from tailwise.learning.torch_encoder import TorchEncoder, best_encoder, new_backbone, usual_readout
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.runtime import open_session
from tailwise.report.trials_table import trials
from tailwise.runs.run import Run
from tailwise.training.frozen_trial import alters_classes

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """Options for a small DINOv2 that knows nothing of position, with tokens in blocks 2 and 3."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    network = Dinov2Model(Dinov2Config(**sizes, image_size=16, patch_size=4))
    network.embeddings.position_embeddings.data.zero_()
    network.save_pretrained(folder := tmp_path_factory.mktemp("vit"))
    return {"backbone": str(folder), "image_size": 16, "epochs": 3, "find_bursts": False}


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    root = tmp_path_factory.mktemp("spots")
    write_spots(root / "train", [60, 30, 14, 8], seed=0)
    write_spots(root / "test", [10] * 4, seed=1)
    return root


@pytest.fixture(scope="module")
def pooled(spots, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooled")
    return folder, train_only(spots, folder, precision="int8", **quick)


@pytest.fixture
def backbone_runs(monkeypatch):
    runs, run = [], GraphEncoder.run

    def counted(self, load, items):
        runs.extend(items)
        return run(self, load, items)

    monkeypatch.setattr(GraphEncoder, "run", counted)
    return runs


def answers(rows):
    return [(row["predicted"], pytest.approx(float(row["confidence"]), abs=1e-3)) for row in rows]


def test_it_finds_what_the_mean_of_the_patches_hides(spots, quick, pooled, tmp_path):
    plain = train_only(spots, tmp_path, pooling=False, **quick)
    assert "pooling" not in plain
    assert plain["balanced_accuracy"] < 0.5
    assert pooled[1]["balanced_accuracy"] > 0.9
    found, (whole, *rows) = pooled[1]["pooling"], trials(pooled[1])
    assert [one["block"] for one in found["tried"]] == [2, 3, None]
    assert (whole.gain, [row.what[-1] for row in rows[:2]]) == (None, ["2", "3"])
    assert max(row.gain for row in rows[:2]) > 0.3


@pytest.mark.parametrize("contrastive", ["none", "proco"])
def test_blocks_learn_together_what_each_would_alone(spots, quick, monkeypatch, contrastive):
    for module in (attention_pooling, patch_tokens):
        monkeypatch.setattr(module, "quickest_float", lambda: torch.float32)
    options = resolve(quick | {"contrastive": contrastive})
    encoder = best_encoder(usual_readout(new_backbone(options)), "int8", CPU)
    images = embed(encoder, read_training_data(spots / "train", options).used())
    tokens = patch_tokens.PatchTokens(encoder, images)

    def trained(blocks):
        return attention_pooling.PoolingTrainer(options, tokens).poolings(blocks, images, None)

    for together in trained(tokens.blocks):
        (alone,) = trained([together.block])
        np.testing.assert_allclose(together.positions, alone.positions, atol=0.02)
        np.testing.assert_allclose(together.queries, alone.queries, atol=0.02)


def test_labels_that_mean_nothing_get_the_plain_model_and_a_score_of_chance(quick, tmp_path):
    data = write_spots(tmp_path / "data", [40] * 4, seed=2, shuffled=True)
    metrics = train_only(data, tmp_path / "run", **quick)
    train_only(data, tmp_path / "plain", pooling=False, **quick)
    assert metrics["balanced_accuracy"] < 0.35
    assert trials(metrics)[0].outcome == "100% of the model"
    files = [(tmp_path / run / "model.safetensors").read_bytes() for run in ("run", "plain")]
    assert files[0] == files[1]


def test_predict_gives_the_scored_answers_with_no_backbone(spots, pooled, backbone_runs):
    scored = read_rows(pooled[0] / "predictions.csv")
    paths = sorted(spots.glob("test/*/*"))
    by_name = {
        (row["label"], row["path"].replace("\\", "/").rsplit("/")[-1]): row for row in scored
    }
    expected = [by_name[path.parent.name, path.name] for path in paths]
    model = tailwise.load(pooled[0])
    assert answers(model.predict(paths)) == [
        (r["predicted"], float(r["confidence"])) for r in expected
    ]
    assert not backbone_runs
    pictures = [Image.fromarray(load_pixels(path, 16).transpose(1, 2, 0)) for path in paths]
    np.testing.assert_array_equal(model.embed(pictures), model.embed(paths))
    assert len(backbone_runs) == len(paths)


def test_a_model_that_reads_only_tokens_runs_only_their_blocks(pooled, quick):
    network = tailwise.load(pooled[0]).model.network
    whole = best_encoder(usual_readout(new_backbone(resolve(quick))), "int8", CPU)
    blocks = [
        sum(node.op_type == "Gelu" for node in onnx.load_from_string(graph).graph.node)
        for graph in (network.graph, whole.graph)
    ]
    assert network.only_pooled
    assert blocks == [max(pooling.block for pooling in network.poolings), 4]


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_exported_graph_answers_as_predict_does(spots, pooled, precision, tmp_path):
    tailwise.export(pooled[0], tmp_path / "model.onnx", precision=precision)
    paths = sorted(spots.glob("test/*/*"))
    images = np.stack([load_pixels(path, 16).transpose(1, 2, 0) for path in paths])
    found = open_session(tmp_path / "model.onnx", one_image=False).run(None, {"images": images})
    model = tailwise.load(pooled[0], precision=precision, device="cpu")
    predicted = [record["predicted"] for record in model.predict(paths)]
    assert [model.classes[best] for best in found[0].argmax(1)] == predicted
    np.testing.assert_allclose(found[1], model.predict_proba(paths), atol=0.01)


def test_without_a_store_a_sample_trains_and_every_image_is_scored(
    spots, quick, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("TAILWISE_STORE_GB", "0")
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(patch_tokens, "_MOST_IMAGES", 80)
    monkeypatch.setattr(
        "tailwise.learning.learners.blending._LEAST_SHARE", 0
    )  # so the head is blended in
    metrics = train_only(spots, tmp_path / "run", contrastive="proco", **quick)
    assert metrics["balanced_accuracy"] > 0.9
    assert "Patches: 80 computed" in capsys.readouterr().err
    held_out = read_rows(tmp_path / "run/held_out.csv")
    assert len(held_out) == 112
    assert np.mean([row["predicted"] == row["label"] for row in held_out]) > 0.9
    assert not tailwise.load(tmp_path / "run").model.network.only_pooled
    tailwise.export(tmp_path / "run", tmp_path / "folder")  # which checks itself against predict


def test_suggest_and_unlabelled_images_use_what_was_learnt(spots, quick, pooled, tmp_path):
    pool = write_spots(tmp_path / "pool", [20] * 4, seed=3)
    found = tailwise.suggest(pooled[0], pool, tmp_path / "found.csv", find="se", count=1)
    assert [(Path(row["path"]).parent.name, row["suggested"]) for row in found] == [("se", "se")]
    assert found[0]["confidence"] > 0.8
    data = shutil.copytree(spots / "train", tmp_path / "data")
    metrics = train_only(data, tmp_path / "run", unlabelled=pool, **quick)
    assert metrics["unlabelled"]["with"] > 0.9


@pytest.mark.parametrize(("precision", "size"), [("float32", 16), ("int8", 16), ("float32", 72)])
def test_a_graph_gives_the_tokens_that_pytorch_does(quick, precision, size):
    readout = usual_readout(new_backbone(resolve(quick | {"image_size": size})))
    images = list(probe_images(size)[:2].permute(0, 3, 1, 2).numpy())
    images[0][:, : size // 2] = 128  # padding, most of which an int8 graph leaves out
    encoders = best_encoder(readout, precision, CPU), TorchEncoder(readout, False, CPU, False)
    for found, expected in zip(*(e.run(np.asarray, images) for e in encoders), strict=True):
        for block in (2, 3):
            gaps = np.abs(found.tokens[block].astype(int) - expected.tokens[block])
            assert gaps.shape == ({16: 16, 72: 81}[size], 16)
            assert gaps.max() <= 1
            assert gaps.mean() < (0.1 if precision == "int8" else 0.001)


def test_a_convolutional_map_is_tokens_too():
    options = resolve(
        {"backbone": "resnet18", "pretrained": False, "mode": "full", "image_size": 256}
    )
    readout = usual_readout(new_backbone(options))
    maps, pixels = [], probe_images(256)[:1].permute(0, 3, 1, 2)
    block = readout.taps[-1].block
    stage = _blocks(readout.backbone.network)[block - 1]
    stage.register_forward_hook(lambda _stage, _inputs, output: maps.append(output))
    with torch.no_grad():
        levels = readout.eval().with_tokens(pixels)[1][block].float()
    channels, side = maps[0].shape[1:3]
    normalised = layer_norm(maps[0].permute(0, 2, 3, 1), [channels], eps=1e-6).permute(0, 3, 1, 2)
    expected = avg_pool2d(normalised, max(1, side // 16)).flatten(2).transpose(1, 2)
    restored = (levels - TOKEN_ZERO) * TOKEN_STEP @ torch.from_numpy(patches._rotation(channels)).T
    assert (restored - expected).std() < TOKEN_STEP / 2


def test_a_tuned_backbone_is_pooled_in_int8_and_not_mirrored_if_sides_matter(
    spots, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr("tailwise.learning.torch_encoder._WEIGHTS_WORTH_ROUNDING", 0)
    data = shutil.copytree(spots, tmp_path / "data")
    write_spots(data / "val", [26] * 4, seed=4)
    options = quick | {"mode": "adapter", "epochs": 1, "device": "cpu"}
    metrics = train_only(data, tmp_path / "run", **options)
    model = tailwise.load(tmp_path / "run")
    assert not Run(tmp_path / "run").options.flip
    assert (model.encoder.precision, metrics["pooling"]["on"]) == ("int8", "val")
    assert metrics["balanced_accuracy"] > 0.9
    assert metrics["frozen"]["balanced_accuracy"] > 0.9
    assert tailwise.evaluate(tmp_path / "run", data / "test")["accuracy"] == metrics["accuracy"]
    assert train_only(data, tmp_path / "run", resume=True, **options) == metrics


@pytest.mark.parametrize(
    ("changed", "expected"),
    [({}, False), ({0: 1, 30: 2}, False), ({60: 0, 61: 0, 62: 0}, True)],
    ids=["no change", "strays", "a rare class turns"],
)
def test_a_change_is_harmful_if_it_turns_one_class_into_another(changed, expected):
    labels = np.repeat([0, 1, 2], [30, 30, 4])
    after = np.array([changed.get(row, label) for row, label in enumerate(labels)])
    assert alters_classes(labels, labels, after, np.arange(64)) == expected


def test_the_number_of_cores_changes_nothing(pooled, spots, quick, tmp_path, monkeypatch):
    compared = {}
    for cores in ("1", "5"):
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        train_only(spots, run := tmp_path / cores, precision="int8", **quick)
        for name in ("model.safetensors", "held_out.csv", "predictions.csv"):
            assert (run / name).read_bytes() == (pooled[0] / name).read_bytes()
        methods = ["proco", "smote"]
        rows = tailwise.compare(spots, tmp_path / f"c{cores}", methods=methods, seeds=1, **quick)
        compared[cores] = [{k: v for k, v in row.items() if "seconds" not in k} for row in rows]
    assert compared["1"] == compared["5"]
