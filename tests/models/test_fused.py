import copy
import shutil

import pytest
import torch
from torch.nn.functional import conv2d, pad

from tailwise.models import resnet32
from tailwise.models.fused import build
from tailwise.models.fused.layer import FusedLayer

LAYERS = [(16, 16, 32), (16, 32, 32), (32, 32, 16), (32, 64, 16), (64, 64, 8)]


@pytest.fixture(autouse=True)
def _needs_the_kernels():
    if not (build.suits_this_machine() and shutil.which("g++")):
        pytest.skip("the kernels need Linux, g++ and an AMD CPU with AVX-512 bf16")


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def exact(*shape):
    """Small whole numbers, which bf16 holds without rounding."""
    return torch.randint(-3, 4, shape).float()


def reference(x, scale, shift, shortcut, weight):
    outputs, inputs = weight.shape[:2]
    active, stride = x, 1
    if scale is not None:
        active = x * scale[:, None, None] + shift[:, None, None]
        active, stride = (
            (active if shortcut is None else active + shortcut).relu(),
            outputs // inputs,
        )
    y = conv2d(active, weight, stride=stride, padding=1)
    zeros = inputs * (stride - 1) // 2
    onward = pad(active[:, :, ::stride, ::stride], (0, 0, 0, 0, zeros, zeros))
    return onward, y, y.mean((0, 2, 3)), y.var((0, 2, 3), correction=0)


def outputs_and_gradients(layer, dtype, inputs, used):
    inputs = [None if t is None else t.to(dtype, copy=True) for t in inputs]
    # The stem's images get no gradient.
    wanted = inputs[-1:] if inputs[1] is None else [t for t in inputs if t is not None]
    for tensor in wanted:
        tensor.requires_grad_()
    outputs = layer(*inputs)
    torch.manual_seed(1)
    errors = [exact(*output.shape) for output in outputs]
    count = outputs[1][:, 0].numel()  # so that every output weighs about as much
    errors[2:] = errors[2] * count, errors[3] * count / 256
    sum((outputs[i].double() * errors[i]).sum() for i in used).backward()
    return [t.detach().double() for t in (*outputs, *(t.grad for t in wanted))]


def assert_agrees_with_float64(inputs, used):
    ours = outputs_and_gradients(FusedLayer.apply, torch.float32, inputs, used)
    expected = outputs_and_gradients(reference, torch.float64, inputs, used)
    for got, wanted in zip(ours, expected, strict=True):
        # A few roundings to bf16, of up to one part in 256 each.
        torch.testing.assert_close(got, wanted, rtol=0, atol=float(wanted.abs().max()) / 128)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("images", [1, 19])
@pytest.mark.parametrize(("inputs", "outputs", "side"), LAYERS)
@pytest.mark.parametrize(
    "used", [(0, 1, 2, 3), (1, 2, 3), (1,)], ids=["all", "no-shortcuts", "last"]
)
def test_a_layer_and_its_gradients_agree_with_float64(inputs, outputs, side, images, used):
    x, weight = exact(images, inputs, side, side), exact(outputs, inputs, 3, 3)
    shortcut = exact(*x.shape) if 0 in used else None
    assert_agrees_with_float64([x, exact(inputs), exact(inputs), shortcut, weight], used)


def test_the_stem_agrees_with_float64():
    assert_agrees_with_float64(
        [exact(5, 4, 32, 32), None, None, None, exact(16, 4, 3, 3)], (1, 2, 3)
    )


def trained_once(network, images, bf16):
    network = copy.deepcopy(network)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        features = network(images)
    (features.float() * torch.linspace(-1, 1, features.numel()).view_as(features)).sum().backward()
    gradients = [p.grad for p in network.parameters()]
    return [features.detach().float(), *gradients, *(b.float() for b in network.buffers())]


def test_the_network_is_as_near_to_float32_as_with_pytorchs_bf16_layers(monkeypatch):
    network, images = resnet32.ResNet32(), torch.randn(9, 3, 32, 32)
    expected = trained_once(network, images, bf16=False)
    fused = trained_once(network, images, bf16=True)
    monkeypatch.setattr(resnet32, "can_fuse", lambda *_: False)
    unfused = trained_once(network, images, bf16=True)
    assert not torch.equal(fused[0], unfused[0])
    for ours, theirs, wanted in zip(fused, unfused, expected, strict=True):
        assert (ours - wanted).norm() <= 2.5 * (theirs - wanted).norm() + 0.002 * wanted.norm()


@pytest.mark.usefixtures("threads")
def test_a_step_repeats_bit_for_bit():
    network, images = resnet32.ResNet32(), torch.randn(41, 3, 32, 32)
    first, second = (trained_once(network, images, bf16=True) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_a_nan_is_not_hidden():
    x = exact(2, 16, 32, 32)
    x[0, 0, 0, 0] = torch.nan
    _, y, *_ = FusedLayer.apply(x, torch.ones(16), torch.zeros(16), None, exact(16, 16, 3, 3))
    assert y[0, :, :2, :2].isnan().all()


def test_another_image_size_trains_with_pytorchs_layers():
    features, *_ = trained_once(resnet32.ResNet32(), torch.randn(2, 3, 24, 24), bf16=True)
    assert features.shape == (2, 64)


@pytest.mark.parametrize("reason", ["No such file", "too old"])
def test_without_a_working_compiler_it_says_why(reason, monkeypatch, tmp_path, capsys):
    if reason == "too old":
        (tmp_path / "g++").write_text("#!/bin/sh\necho too old >&2; exit 1")
        (tmp_path / "g++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path))
    assert build.kernels.__wrapped__() is None
    assert reason in capsys.readouterr().err
    assert not list((tmp_path / "kernels").iterdir())
