import pytest
import torch

from tailwise.config import resolve
from tailwise.learning.engine import launch
from tailwise.learning.hardware import pick_device, uses_bf16


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize(
    ("name", "instructions", "chosen"),
    [
        ("AMD EPYC 9R45", ["avx512_bf16"], True),
        ("AMD EPYC 7763", [], False),
        ("Intel Xeon", ["avx512_bf16", "amx_bf16"], True),
        ("Intel Xeon", ["avx512_bf16"], False),
    ],
)
def test_auto_is_bf16_only_where_that_is_faster(monkeypatch, name, instructions, chosen):
    capabilities = {"cpu_name": name} | dict.fromkeys(instructions, True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert uses_bf16("auto", torch.device("cpu")) is chosen
    assert uses_bf16("bf16", torch.device("cpu"))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize(("size", "chosen"), [(16, False), (32, True)])
def test_auto_is_float32_where_a_map_could_be_narrower_than_a_stride(monkeypatch, size, chosen):
    capabilities = {"cpu_name": "AMD EPYC", "avx512_bf16": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    options = resolve({"mode": "full", "backbone": "resnet18", "image_size": size, "device": "cpu"})
    assert launch(options, lambda engine: engine.bf16) is chosen


def test_a_gpu_whose_driver_is_too_old_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type != "cuda"
