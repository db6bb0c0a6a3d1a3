import json
import os
from dataclasses import replace

import families
import pytest
import timm
import torch
import transformers
from helpers import FIXTURES
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import tailwise
from tailwise import TailwiseError
from tailwise.config import read_recipe, resolve
from tailwise.learning.backbones.adapters import Adapters, freeze_unused
from tailwise.learning.backbones.catalog import create_backbone, restore_backbone
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.model.scorer import HeadSpec

SCRATCH = {"mode": "full", "pretrained": False}


def test_resnet32_has_the_published_size():
    backbone = create_backbone(resolve(read_recipe("cifar-lt")))
    assert sum(p.numel() for p in backbone.parameters()) == 463_504


def test_resnet8_is_resnet32_with_one_block_in_each_stage():
    backbone = create_backbone(resolve(read_recipe("small-lt")))
    layers = [(3, 16), (16, 16), (16, 16), (16, 32), (32, 32), (32, 64), (64, 64)]
    expected = sum(9 * inputs * outputs + 2 * outputs for inputs, outputs in layers)
    assert sum(p.numel() for p in backbone.parameters()) == expected


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "resnet18.a1_in1k"])
def test_a_real_timm_model_by_hub_id_and_by_name(hub, name):
    theirs = timm.create_model(f"hf-hub:{hub('timm/resnet18.a1_in1k')}", True, num_classes=0).eval()
    ours, x = create_backbone(resolve({"backbone": name})), torch.rand(1, 3, 64, 64)
    mean, std = (torch.tensor(theirs.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    restored = restore_backbone(ours.spec, ours.portable_weights()).eval()
    torch.testing.assert_close(restored(255 * x), theirs((x - mean) / std), atol=1e-4, rtol=0)


def test_a_local_timm_folder(tmp_path):
    network = timm.create_model("test_vit")
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    backbone = create_backbone(resolve({"backbone": tmp_path, "image_size": 32}))
    assert torch.equal(backbone.network.cls_token, network.cls_token)
    assert restore_backbone(backbone.spec, backbone.portable_weights()).feature_count() == 64


@pytest.mark.parametrize("family", ["vit-classifier", "clip", "resnet"])
def test_transformers_families_load_repeatably_and_restore(tmp_path, family):
    small = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    vision = small | {"image_size": 16, "patch_size": 8}
    if family == "clip":
        network = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=small, vision_config=vision)
        )
    elif family == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
        network = transformers.ResNetForImageClassification(config)
    else:
        network = transformers.ViTForImageClassification(transformers.ViTConfig(**vision))
    network.save_pretrained(tmp_path)
    first, second = (
        create_backbone(resolve({"backbone": tmp_path, "image_size": 24})) for _ in "12"
    )
    restored, x = (
        restore_backbone(first.spec, first.portable_weights()),
        255 * torch.rand(2, 3, 24, 24),
    )
    assert first.cache_key() == second.cache_key()
    assert torch.equal(restored.eval()(x), second(x))


TINY = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
TINY_VIT = TINY | {"image_size": 16, "patch_size": 4}
FAMILIES = {
    "vit_mae": TINY_VIT,  # masks patches at random
    "ijepa": TINY_VIT,  # has no class token
    "mobilevit": {"hidden_sizes": [4] * 3, "neck_hidden_sizes": [4] * 7},  # wants BGR
    # Its processor divides by the deviation twice.
    "efficientnet": {"width_coefficient": 0.1, "hidden_dim": 128},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_awkward_family_agrees_with_its_own_processor(family, tmp_path):
    families.check(families.shallow(family, **FAMILIES[family]), tmp_path, 64)


def test_a_processor_saved_inside_processor_config(tmp_path):
    processor = transformers.SiglipImageProcessor(image_mean=[0.2, 0.3, 0.4])
    settings = {"image_processor": json.loads(processor.to_json_string())}
    (tmp_path / "processor_config.json").write_text(json.dumps(settings))
    config = families.shallow("siglip", vision_config=TINY_VIT, text_config=TINY)
    assert families.check(config, tmp_path, 16, processor).spec.mean == [0.2, 0.3, 0.4]


def test_a_model_fitted_before_a_correction_is_rebuilt_without_it(tmp_path):
    backbone = families.check(families.shallow("ijepa", **TINY_VIT), tmp_path, 16)
    earlier = {k: v for k, v in backbone.spec.architecture.items() if k != "tailwise"}
    old = restore_backbone(
        replace(backbone.spec, architecture=earlier), backbone.portable_weights()
    )
    x = 255 * torch.rand(1, 3, 16, 16)
    tokens = backbone.network((x - old.mean) / old.std).last_hidden_state
    torch.testing.assert_close(old.eval()(x), tokens[:, 0])
    assert old.cache_key() != backbone.cache_key()


def test_a_network_that_does_not_repeat_is_refused(monkeypatch):
    monkeypatch.setattr(torch.nn.Flatten, "forward", lambda _, x: torch.dropout(x, 0.5, True))
    with pytest.raises(TailwiseError, match="different features each time"):
        create_backbone(resolve({"backbone": "pixels"}))


def test_no_code_is_fetched_from_the_hub(tiny_vit, tmp_path, monkeypatch):
    network = transformers.AutoModel.from_pretrained(tiny_vit, use_kernels=False)
    network.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["attn_implementation"] = "someone/kernel"
    (tmp_path / "config.json").write_text(json.dumps(config))
    asked = []
    monkeypatch.setattr(type(network), "set_use_kernels", lambda _, use, *more: asked.append(use))
    backbone = create_backbone(resolve({"backbone": tmp_path, "image_size": 16}))
    restore_backbone(backbone.spec, backbone.portable_weights())
    assert asked == [False, False]
    assert backbone.network.config._attn_implementation == "sdpa"


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="only Linux lists mapped files")
@pytest.mark.parametrize("library", ["transformers", "timm", "pixels"])
@pytest.mark.usefixtures("no_tracing")
def test_a_loaded_model_lets_go_of_its_file(library, tmp_path):
    file = tmp_path / "model.safetensors"
    file.write_bytes((FIXTURES / f"format-1/{library}.safetensors").read_bytes())
    predictor = tailwise.load(file)
    with open("/proc/self/maps") as maps:
        assert str(file) not in maps.read()
    assert predictor.classes


@pytest.mark.parametrize("quick_gelu", [False, True], ids=["safetensors", "bin-and-quick-gelu"])
def test_an_open_clip_model_gives_open_clips_features(tmp_path, quick_gelu):
    tensors = load_file(FIXTURES / "open_clip.safetensors")
    with safe_open(FIXTURES / "open_clip.safetensors", "pt") as file:
        model = json.loads(file.metadata()["model_cfg"]) | {"quick_gelu": quick_gelu}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": model}))
    if quick_gelu:
        torch.save(tensors, tmp_path / "open_clip_pytorch_model.bin")
        (tmp_path / "config.json").write_text("{}")
    else:
        save_file(tensors, tmp_path / "open_clip_model.safetensors")
    backbone = create_backbone(resolve({"backbone": tmp_path, "image_size": 16}))
    restored = restore_backbone(backbone.spec, backbone.portable_weights()).eval()
    expected = tensors[f"features.{quick_gelu}"]
    torch.testing.assert_close(restored(tensors["pixels"]), expected, atol=1e-5, rtol=0)
    assert create_backbone(resolve({"backbone": tmp_path, "image_size": 24})).feature_count() == 6

    model["vision_cfg"]["pool_type"] = "avg"
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": model}))
    with pytest.raises(TailwiseError, match=r"not supported.*pool_type"):
        create_backbone(resolve({"backbone": tmp_path}))


def test_a_text_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(TailwiseError, match="not an image model"):
        create_backbone(resolve({"backbone": tmp_path}))


# beit reads its qkv weight without calling the layer; test_resnet has BatchNorm and no Linear.
@pytest.mark.parametrize("name", ["dinov2", "beit", "test_resnet"])
def test_adapters_all_learn_leave_the_rest_alone_and_merge_exactly(name, tiny_vit):
    chosen = {"dinov2": tiny_vit, "beit": "test_vit"}.get(name, name)
    backbone = create_backbone(resolve(SCRATCH | {"backbone": chosen, "image_size": 32}))
    if name == "beit":
        backbone.network = timm.models.Beit(32, 8, num_classes=0, embed_dim=8, depth=1, num_heads=2)
    for parameter in backbone.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # some layers start at exactly 0
    before = {key: value.clone() for key, value in backbone.state_dict().items()}
    x, options = 255 * torch.rand(4, 3, 32, 32), resolve({"mode": "adapter"})
    adapters = Adapters(backbone)
    wanted = [p for p in backbone.parameters() if p.requires_grad]
    freeze_unused(backbone)
    model = TwoBranch(
        backbone, TrainableHead(HeadSpec.of(options, backbone.feature_count(), 3)), options
    ).train()
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        scores, z = model(x[:, None], lambda rows: rows)
        (scores[:, 0].sum() + z[0].sum()).backward()
        optimizer.step()
    assert all(p.grad is not None and p.grad.any() for p in wanted)

    adapted = backbone(x)
    adapters.merge()
    torch.testing.assert_close(backbone(x), adapted, atol=1e-4, rtol=1e-4)
    after = backbone.state_dict()
    assert after.keys() == before.keys()
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert len(changed) == len(wanted) / 2
    assert all(key.endswith("weight") and before[key].ndim > 1 for key in changed)
