import pytest
import torch

from tailwise.models.hardware import uses_bf16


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
