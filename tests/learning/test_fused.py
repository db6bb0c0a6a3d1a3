import copy
import json

import fused_builds
import pytest
import torch
from helpers import flags, write_folder
from safetensors.torch import load_file
from shortcuts import run_command
from torch.nn.functional import conv2d, pad

from tailwise.learning.backbones import resnet32
from tailwise.learning.backbones.fused import build
from tailwise.learning.backbones.fused.layer import FusedLayer
from tailwise.learning.hardware import seeded

LAYERS = [(16, 16, 32), (16, 32, 32), (32, 32, 16), (32, 64, 16), (64, 64, 8)]
# A share of the largest value: bf16 rounds a few times, by up to one part in 256 each, and
# in float32 a channel's totals add a thousand pixels in turn.
TOLERANCE = {torch.bfloat16: 1 / 128, torch.float32: 1e-4}


@pytest.fixture(params=TOLERANCE, ids=str)
def dtype(request):
    fused_builds.require(request.param)
    return request.param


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


def assert_agrees_with_float64(dtype, inputs, used):
    def fused(x, *others):
        return FusedLayer.apply(x.to(dtype), *others)

    ours = outputs_and_gradients(fused, torch.float32, inputs, used)
    expected = outputs_and_gradients(reference, torch.float64, inputs, used)
    for got, wanted in zip(ours, expected, strict=True):
        allowed = float(wanted.abs().max()) * TOLERANCE[dtype]
        torch.testing.assert_close(got, wanted, rtol=0, atol=allowed)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("images", [1, 19])
@pytest.mark.parametrize(("inputs", "outputs", "side"), LAYERS)
@pytest.mark.parametrize(
    "used", [(0, 1, 2, 3), (1, 2, 3), (1,)], ids=["all", "no-shortcuts", "last"]
)
def test_a_layer_and_its_gradients_agree_with_float64(dtype, inputs, outputs, side, images, used):
    x, weight = exact(images, inputs, side, side), exact(outputs, inputs, 3, 3)
    shortcut = exact(*x.shape) if 0 in used else None
    assert_agrees_with_float64(dtype, [x, exact(inputs), exact(inputs), shortcut, weight], used)


def test_the_stem_agrees_with_float64(dtype):
    assert_agrees_with_float64(
        dtype, [exact(5, 4, 32, 32), None, None, None, exact(16, 4, 3, 3)], (1, 2, 3)
    )


def trained_once(network, images, dtype):
    bf16, stored = dtype == torch.bfloat16, torch.promote_types(dtype, torch.float32)
    network = copy.deepcopy(network).to(stored)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        features = network(images.to(stored))
    (features.float() * torch.linspace(-1, 1, features.numel()).view_as(features)).sum().backward()
    gradients = [p.grad for p in network.parameters()]
    return [features.detach().float(), *gradients, *(b.float() for b in network.buffers())]


def test_the_network_is_as_near_to_float64_as_with_pytorchs_layers(dtype, monkeypatch):
    network, images = resnet32.ResNet32(), torch.randn(9, 3, 32, 32)
    expected = trained_once(network, images, torch.float64)
    fused = trained_once(network, images, dtype)
    monkeypatch.setenv("TAILWISE_FUSED_KERNELS", "0")
    unfused = trained_once(network, images, dtype)
    assert not torch.equal(fused[0], unfused[0])
    assert (fused[0] - expected[0]).norm() <= 2.5 * (unfused[0] - expected[0]).norm()
    # Rounding can move one input of a ReLU across zero, which shows in every earlier gradient.
    slack = 0.02 if dtype == torch.float32 else 0.002
    for ours, theirs, wanted in zip(fused, unfused, expected, strict=True):
        assert (ours - wanted).norm() <= 2.5 * (theirs - wanted).norm() + slack * wanted.norm()


@pytest.mark.usefixtures("threads")
def test_a_step_repeats_bit_for_bit(dtype):
    network, images = resnet32.ResNet32(), torch.randn(41, 3, 32, 32)
    first, second = (trained_once(network, images, dtype) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_the_switch_turns_them_off_before_anything_is_compiled(monkeypatch):
    asked = []
    monkeypatch.setattr("tailwise.learning.backbones.fused.fused_network.kernels", asked.append)
    network, images = resnet32.ResNet32(), torch.randn(2, 3, 32, 32)
    monkeypatch.setenv("TAILWISE_FUSED_KERNELS", "0")
    network(images)
    assert not asked
    monkeypatch.delenv("TAILWISE_FUSED_KERNELS")
    network(images)
    assert asked == [torch.float32]


def test_two_processes_train_as_they_do_with_pytorchs_layers(dtype, tmp_path):
    bf16 = dtype == torch.bfloat16
    data = write_folder(tmp_path / "data", {"a": 6, "b": 3})
    options = {"recipe": "cifar-lt", "epochs": 1, "batch_size": 9, "lr": 0.01, "warmup": 0}
    options |= {"devices": 2, "device": "cpu", "precision": "bf16" if bf16 else "float32"}
    for switch in "10":
        status, _, errors = run_command(
            *("train", data, "--no-report", "--out", tmp_path / switch, *flags(options)),
            env={"TAILWISE_FUSED_KERNELS": switch},
            before=fused_builds.use_wanted_build,
        )
        assert status == 0, errors
    fused, plain = (load_file(tmp_path / switch / "model.safetensors") for switch in "10")
    names = [name for name in plain if name.startswith("backbone.")]
    assert not all(torch.equal(fused[name], plain[name]) for name in names)
    ours, theirs = (torch.cat([m[n].flatten() for n in names]) for m in (fused, plain))
    with seeded(0):
        first = resnet32.ResNet32().state_dict()
    start = torch.cat([first[name.removeprefix("backbone.")].flatten() for name in names])
    trained = torch.cat([torch.full((plain[n].numel(),), plain[n].ndim == 4) for n in names])
    steps = (ours - start)[trained], (theirs - start)[trained]
    assert torch.cosine_similarity(*steps, dim=0) > (0.8 if bf16 else 0.99)
    assert steps[0].norm() / steps[1].norm() == pytest.approx(1, abs=0.1)
    losses = [json.loads((tmp_path / s / "history.jsonl").read_text())["loss"] for s in "10"]
    assert losses[0] == pytest.approx(losses[1], rel=0.05 if bf16 else 1e-3)


def test_a_nan_is_not_hidden(dtype):
    x = exact(2, 16, 32, 32).to(dtype)
    x[0, 0, 0, 0] = torch.nan
    _, y, *_ = FusedLayer.apply(x, torch.ones(16), torch.zeros(16), None, exact(16, 16, 3, 3))
    assert y[0, :, :2, :2].isnan().all()


def test_another_image_size_trains_with_pytorchs_layers(dtype):
    features, *_ = trained_once(resnet32.ResNet32(), torch.randn(2, 3, 24, 24), dtype)
    assert features.shape == (2, 64)


@pytest.mark.parametrize("reason", ["No such file", "too old"])
def test_without_a_working_compiler_it_says_why(dtype, reason, monkeypatch, tmp_path, capsys):
    if reason == "too old":
        (tmp_path / "g++").write_text("#!/bin/sh\necho too old >&2; exit 1")
        (tmp_path / "g++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path))
    assert build.kernels.__wrapped__(dtype) is None
    assert reason in capsys.readouterr().err
    assert not list((tmp_path / "kernels").iterdir())
