"""What every loss must do. A loss joins this suite by being in the registry."""

from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from on_arrays import balanced_accuracy

from tailwise import losses
from tailwise.config import ContrastiveName, LossName
from tailwise.losses._registry import CLASSIFIER_LOSSES, CONTRASTIVE_LOSSES, Setting

LOSSES = CLASSIFIER_LOSSES | CONTRASTIVE_LOSSES
Y = torch.tensor([0, 0, 0, 1, 1, 3])
each_loss = pytest.mark.parametrize("name", LOSSES)


def build(name, counts=(70000, 30, 0, 1)):
    """Four classes in four dimensions, so that one input suits both kinds of loss."""
    return LOSSES[name](Setting(counts, epochs=1, scale=4, dim=4, temperature=0.1))


def test_options_name_exactly_these():
    assert {*get_args(LossName)} == {*CLASSIFIER_LOSSES}
    assert {*get_args(ContrastiveName)} == {*CONTRASTIVE_LOSSES, "none"}


@each_loss
def test_gradcheck(name):
    criterion, x = build(name).double(), torch.randn(6, 4, dtype=torch.float64, requires_grad=True)
    criterion(x, Y)
    assert torch.autograd.gradcheck(lambda x: criterion.eval()(x, Y), x)


@each_loss
def test_descent_lowers_it(name):
    criterion, x = build(name, (3, 2, 0, 1)), torch.randn(6, 4, requires_grad=True)
    optimizer, values = torch.optim.Adam([x], 0.1), []
    for _ in range(30):
        optimizer.zero_grad()
        values.append(criterion(x, Y))
        values[-1].backward()
        optimizer.step()
        criterion.end_epoch()
    assert values[-1] < values[0]


@each_loss
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1e-3, 1, 1e2, 1e4, 1e30]),
    batch=st.integers(1, 9),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
    autocast=st.booleans(),
)
def test_finite_under_extreme_scores_absent_classes_and_autocast(
    name, seed, size, batch, dtype, autocast
):
    generator = torch.Generator().manual_seed(seed)
    x = (size * torch.randn(batch, 4, generator=generator)).to(dtype).requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        loss = build(name)(x, torch.randint(4, (batch,), generator=generator))
    loss.backward()
    assert (loss.shape, loss.dtype) == ((), torch.float32)
    assert loss.isfinite()
    assert x.grad.isfinite().all()


@each_loss
def test_half_precision_changes_nothing(name):
    x, halved = torch.randn(6, 4).half(), build(name).half()
    with torch.autocast("cpu"):
        assert halved(x, Y) == build(name)(x.float(), Y)
    assert all(buffer.element_size() >= 4 for buffer in halved.buffers())


@each_loss
def test_state_is_saved_and_restored(name):
    used, restored, x = build(name), build(name), torch.randn(6, 4)
    used(torch.randn(6, 4), Y)
    used.end_epoch()
    restored.load_state_dict(used.state_dict())
    assert restored(x, Y) == used(x, Y)


@each_loss
def test_follows_its_device_and_never_reads_from_it(name):
    assert build(name).to("meta")(torch.randn(6, 4).to("meta"), Y.to("meta")).is_meta


@each_loss
def test_order_of_rows_does_not_matter(name):
    x = torch.randn(6, 4)
    torch.testing.assert_close(build(name)(x, Y), build(name)(x.flip(0), Y.flip(0)))


@pytest.mark.parametrize("name", CLASSIFIER_LOSSES)
def test_one_hot_targets_equal_indices(name):
    x = torch.randn(6, 4)
    assert build(name)(x, Y) == build(name)(x, torch.eye(4)[Y])


@each_loss
def test_trains_a_head(name):
    role = "loss" if name in CLASSIFIER_LOSSES else "contrastive"
    assert balanced_accuracy(**{role: name}) > 0.8


@pytest.mark.parametrize("name", CONTRASTIVE_LOSSES)
@pytest.mark.parametrize("size", [0, 1e-7, 1e-6, 1e-5, 1])
def test_tiny_float16_features_keep_their_loss_and_the_gradients_direction(name, size):
    half = (size * torch.randn(6, 4)).half().requires_grad_()
    full = half.detach().float().requires_grad_()
    values = [build(name)(z, Y) for z in (half, full)]
    sum(values).backward()
    assert values[0] == values[1]
    assert half.grad.isfinite().all()
    if 1e-6 <= size < 1:
        assert torch.cosine_similarity(half.grad.float(), full.grad).min() > 0.999
    if size == 1:
        torch.testing.assert_close(half.grad, full.grad.half())


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("ignored", [-100, 1])
def test_reduction_and_ignore_index_are_pytorchs(reduction, ignored):
    x, y = torch.randn(6, 4), Y.where(Y != 1, ignored)
    asked = {"reduction": reduction, "ignore_index": ignored}
    expected = torch.nn.functional.cross_entropy(x, y, **asked)
    even = [5] * 4
    for ours in (
        losses.CrossEntropyLoss(**asked),
        losses.LogitAdjustedLoss(even, **asked),
        losses.ClassWeightedLoss(even, **asked),
        losses.FocalLoss(0, **asked),
        losses.LDAMLoss(even, max_margin=0, **asked),
    ):
        torch.testing.assert_close(ours(x, y), expected)


@pytest.mark.parametrize("name", CLASSIFIER_LOSSES)
def test_an_ignored_row_counts_for_nothing(name):
    x = torch.randn(6, 4, requires_grad=True)
    (loss := build(name)(x, Y.where(Y != 1, -100))).backward()
    torch.testing.assert_close(loss, build(name)(x[Y != 1], Y[Y != 1]))
    assert not x.grad[Y == 1].any()
    assert build(name)(x, torch.full_like(Y, -100)) == 0
