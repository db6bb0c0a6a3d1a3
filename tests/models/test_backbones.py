import pytest
import timm
import torch
import transformers

from tailwise import TailwiseError
from tailwise.config import resolve
from tailwise.models.adapters import Adapters, freeze_unused
from tailwise.models.catalog import create_backbone, restore_backbone
from tailwise.models.head import Head, HeadSpec
from tailwise.models.two_branch import TwoBranch

SCRATCH = {"mode": "full", "pretrained": False}


def test_resnet32_has_the_published_size():
    backbone = create_backbone(resolve({}, "cifar-lt"))
    assert sum(p.numel() for p in backbone.parameters()) == 463_504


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
    assert first.cache_key(False) == second.cache_key(False) != first.cache_key(True)
    assert torch.equal(restored.eval()(x), second(x))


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
        backbone, Head(HeadSpec.of(options, backbone.feature_count(), 3)), options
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
