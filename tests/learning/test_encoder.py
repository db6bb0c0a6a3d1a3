import math

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnx import TensorProto, numpy_helper
from torch.nn.functional import cosine_similarity, layer_norm

from tailwise import TailwiseError
from tailwise.collection.features.encoder import Encoded
from tailwise.config import resolve
from tailwise.learning import torch_encoder as encoder
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.backbones.readout import Readout, default_taps
from tailwise.learning.graphs import prepared
from tailwise.learning.graphs.tokens import FewerTokens
from tailwise.learning.graphs.transformer import transformer_graph
from tailwise.learning.torch_encoder import best_encoder, usual_readout
from tailwise.model.graph import Graph, for_any_batch, fuse_integer_layers, in_standard_operators
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.network import Tap
from tailwise.model.pooling_graph import keep_outputs
from tailwise.model.runtime import open_session

CPU = torch.device("cpu")
SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "patch_size": 4}
FAMILIES = {
    "dinov2": ("Dinov2Model", "Dinov2Config"),
    "registers": ("Dinov2WithRegistersModel", "Dinov2WithRegistersConfig"),
    "vit": ("ViTForImageClassification", "ViTConfig"),
    "siglip": ("SiglipVisionModel", "SiglipVisionConfig"),
}
# Neither the size that the networks were built for, nor a whole number of patches.
IMAGES = prepared.probe_images(22)


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    made = {}
    for family, names in FAMILIES.items():
        model, config = (getattr(transformers, name) for name in names)
        torch.manual_seed(0)
        network = model(config(**SIZES, image_size=16, intermediate_size=64))
        for weight in network.parameters():  # norms and scales start at exactly 0 or 1
            weight.data += 0.1 * torch.randn_like(weight)
        network.save_pretrained(folder := tmp_path_factory.mktemp(family))
        made[family] = create_backbone(resolve({"backbone": folder, "image_size": 22}))
    return made


@pytest.fixture
def converting(monkeypatch, tmp_path):
    """Treat these small networks as worth rounding."""
    monkeypatch.setattr(encoder, "_WEIGHTS_WORTH_ROUNDING", 0)
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path))


def in_pytorch(backbone, images=IMAGES):
    with torch.no_grad():
        return Readout(backbone, default_taps(backbone))(images.permute(0, 3, 1, 2))


def run(graph, images=IMAGES, at_once=1):
    session = open_session(graph.SerializeToString(), one_image=False)
    rows = [session.run(None, {"images": some.numpy()})[0] for some in images.split(at_once)]
    return torch.from_numpy(np.concatenate(rows))


def padded(images):
    """A wide picture, a tall one, one that is all padding, and one that has none."""
    images = images[:4].clone()
    images[0, :4] = images[0, 12:] = images[1, :, :4] = images[1, :, 16:] = images[2] = 128
    return images


def encoded(made):
    return torch.tensor(
        np.stack(list(made.encode(np.asarray, IMAGES.permute(0, 3, 1, 2).unbind())))
    )


def test_taps_are_the_librarys_own_hidden_states(backbones):
    backbone, taps = backbones["dinov2"], (Tap("mean", 3), Tap("class", 3), Tap("mean", 2))
    images = (IMAGES.permute(0, 3, 1, 2) - backbone.mean) / backbone.std
    output = backbone.network(images, output_hidden_states=True)
    second, third = (layer_norm(output.hidden_states[n], [32], eps=1e-6) for n in (2, 3))
    expected = torch.cat([output.pooler_output, third.mean(1), third[:, 0], second.mean(1)], 1)
    assert default_taps(backbone) == taps
    torch.testing.assert_close(in_pytorch(backbone), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_is_the_network_and_int8_is_close(backbones, family):
    backbone, expected = backbones[family], in_pytorch(backbones[family])
    exact, coarse = (transformer_graph(backbone, default_taps(backbone), q) for q in (False, True))
    torch.testing.assert_close(run(exact), expected, atol=1e-4, rtol=0)
    features = run(coarse)
    assert cosine_similarity(features, expected).min() > 0.998
    assert {node.domain for node in coarse.graph.node} == {""}
    fuse_integer_layers(coarse)
    torch.testing.assert_close(run(coarse, IMAGES[2:3]), features[2:3], atol=0.02, rtol=0)
    in_standard_operators(coarse)
    assert torch.equal(run(coarse), features)
    read = {name for node in coarse.graph.node for name in node.input}
    assert {tensor.name for tensor in coarse.graph.initializer} <= read  # or loading it warns


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_changes_int8_little_and_float32_not_at_all(backbones, family):
    backbone, images = backbones[family], padded(IMAGES)
    exact, coarse = (transformer_graph(backbone, default_taps(backbone), q) for q in (False, True))
    expected = in_pytorch(backbone, images)
    torch.testing.assert_close(run(exact, images), expected, atol=1e-4, rtol=0)
    assert cosine_similarity(run(coarse, images), expected).min() > 0.98


@pytest.mark.parametrize("padding", [0, 1, 2, 3, 7, 16])
def test_a_third_of_the_padding_counts_for_all_of_it(padding):
    image = np.full((16, 3), 128, np.uint8)
    picture = np.sort(np.random.default_rng(0).permutation(16)[padding:])
    image[picture, picture % 3] = 127 + 2 * (picture % 2)  # one level off in one channel
    graph = Graph(int8=True)
    tokens = FewerTokens(graph, 1, 16, graph.op("Reshape", "images", graph.integers(16, 3)))
    rows = tokens.chosen(graph.constant(np.eye(17)))
    even = tokens.softmax(
        graph.op("MatMul", graph.constant(np.zeros((1, 17))), graph.op("Transpose", rows))
    )
    both = graph.op("Concat", tokens.mean(rows), graph.op("MatMul", even, rows), axis=1)
    found = run(graph.model(both, 4, 34), torch.from_numpy(image).view(1, 4, 4, 3))
    for weights in 17 * found.view(2, 17).numpy():
        assert weights[[0, *(1 + picture)]] == pytest.approx(1)
        assert weights.sum() == pytest.approx(17)
        assert np.count_nonzero(weights) == 17 - padding + math.ceil(padding / 3)


def test_no_image_of_a_batch_affects_another(backbones):
    backbone, images = backbones["dinov2"], padded(IMAGES)
    graph = transformer_graph(backbone, default_taps(backbone), int8=True)
    alone = run(graph, images)
    keep_outputs(graph, ["features"])
    for_any_batch(graph)
    onnx.checker.check_model(graph)
    assert torch.equal(run(graph, images, at_once=4), alone)


def test_no_pair_of_products_overflows_16_bits():
    random, graph = np.random.default_rng(0), Graph(int8=True)
    layer = random.normal(size=(384, 384)), np.zeros(384)
    (output,) = graph.linears_of_normalised("images", [layer])
    constants = graph.model(output, 1, 384).graph.initializer
    (weight,) = (numpy_helper.to_array(c) for c in constants if c.data_type == TensorProto.INT8)
    pairs = weight.astype(int).reshape(192, 2, 384)
    worst = np.maximum(pairs.clip(min=0).sum(1), -pairs.clip(max=0).sum(1))
    assert 255 * worst.max() < 2**15


@pytest.mark.usefixtures("converting")
def test_auto_is_int8_on_a_cpu_and_is_prepared_once(backbones, monkeypatch):
    readout = usual_readout(backbones["dinov2"])
    first, exact = (best_encoder(readout, precision, CPU) for precision in ("auto", "float32"))
    assert (first.precision, exact.precision) == ("int8", "float32")
    assert first.key != exact.key
    torch.testing.assert_close(encoded(exact), in_pytorch(readout.backbone), atol=1e-4, rtol=0)
    monkeypatch.delattr(prepared, "_converted")
    assert torch.equal(encoded(best_encoder(readout, "auto", CPU)), encoded(first))


@pytest.mark.usefixtures("converting")
def test_a_damaged_graph_that_still_runs_is_not_used(backbones, tmp_path):
    readout = usual_readout(backbones["dinov2"])
    expected = encoded(best_encoder(readout, "int8", CPU))
    (file,) = (tmp_path / "graphs").iterdir()
    weights = max(
        onnx.load_from_string(file.read_bytes()[:-32]).graph.initializer,
        key=lambda t: len(t.raw_data),
    )
    file.write_bytes(file.read_bytes().replace(weights.raw_data, bytes(len(weights.raw_data))))
    assert torch.equal(encoded(best_encoder(readout, "int8", CPU)), expected)


@pytest.mark.usefixtures("converting")
def test_a_cpu_that_rounds_otherwise_has_its_own_place_in_the_store(backbones, monkeypatch):
    here = best_encoder(readout := usual_readout(backbones["dinov2"]), "int8", CPU)
    assert best_encoder(readout, "int8", CPU).key == here.key
    real = GraphEncoder.encoded
    monkeypatch.setattr(GraphEncoder, "encoded", lambda *x: Encoded(real(*x).features + 1e-3, {}))
    assert best_encoder(readout, "int8", CPU).key != here.key


@pytest.mark.usefixtures("converting")
def test_a_failed_int8_build_gives_its_cause_and_a_remedy_that_works(backbones, monkeypatch):
    monkeypatch.setattr(prepared, "fuse_integer_layers", lambda _: 1 / 0)
    with pytest.raises(TailwiseError, match=r"division by zero.*--precision float32"):
        best_encoder(readout := usual_readout(backbones["dinov2"]), "int8", CPU)
    assert best_encoder(readout, "auto", CPU).precision in ("float32", "bf16")


@pytest.mark.usefixtures("converting")
def test_a_convolutional_network_gives_pooled_stages_traced_or_not(monkeypatch):
    options = {"backbone": "test_resnet", "mode": "full", "pretrained": False, "image_size": 22}
    readout = usual_readout(backbone := create_backbone(resolve(options)).eval())
    images = (IMAGES.permute(0, 3, 1, 2) - backbone.mean) / backbone.std
    stages = backbone.network.forward_intermediates(images, intermediates_only=True)
    expected = torch.cat([stages[n].mean((2, 3)) for n in (4, 3, 2, 1)], 1).detach()
    with monkeypatch.context() as patch:
        patch.setattr(prepared, "traced", lambda *_: 1 / 0)
        plain = best_encoder(readout, "float32", CPU)
    traced = best_encoder(readout, "float32", CPU)
    for made in (plain, traced):
        torch.testing.assert_close(encoded(made), expected, atol=1e-4, rtol=0)
    assert [isinstance(made, GraphEncoder) for made in (plain, traced)] == [False, True]
    with pytest.raises(TailwiseError, match="no int8 form"):
        best_encoder(readout, "int8", CPU)
