import math

import numpy as np
import oracles
import pytest
import torch
from helpers import FIXTURES
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode

from tailwise.losses import ProCoLoss
from tailwise.vmf import VonMisesFisher, VonMisesFisherMixture


def test_agrees_with_the_authors_implementation():
    trace = np.load(FIXTURES / "proco_trace.npz")
    criterion = ProCoLoss(trace["class_counts"], 128, float(trace["temperature"]))
    for call, epoch in enumerate(trace["epoch"]):
        if call and epoch != trace["epoch"][call - 1]:
            criterion.end_epoch()
        z = torch.tensor(trace["z"][call], requires_grad=True)
        loss = criterion(z, torch.tensor(trace["y"][call]))
        loss.backward()
        theirs = torch.tensor(trace["grad"][call])
        tangent = theirs - (theirs * z).sum(1, keepdim=True) * z
        assert loss.item() == pytest.approx(trace["loss"][call], abs=0.002)
        assert np.abs(criterion.logits(z).detach().numpy() - trace["logits"][call]).max() < 0.01
        assert (z.grad - tangent).norm() < 0.02 * tangent.norm()


@pytest.mark.parametrize("dim", [2, 3, 7, 17, 18, 32, 128, 1024, 4096])
@pytest.mark.parametrize("temperature", [0.05, 0.1, 1.0])
def test_float32_logits_agree_with_mpmath(dim, temperature):
    # Concentration 1 / tau with z opposite to mu is where the tilted vector cancels to nothing.
    sizes_and_kappas = [(1, 1), (4, 0), (6, 1 / temperature), (3, 5 * dim), (3, 5e4)]
    classes = [VonMisesFisher(torch.randn(dim), k).sample((n,)) for n, k in sizes_and_kappas]
    y = torch.cat([torch.full((len(rows),), j) for j, rows in enumerate(classes)])
    criterion = ProCoLoss([1] * len(classes), dim, temperature)
    criterion(torch.cat(classes), y)
    for j, rows in enumerate(classes):
        z = torch.stack([rows.mean(0), -rows.mean(0), torch.randn(dim)])
        exact = [oracles.proco_logit(rows, row, temperature) for row in z]
        assert criterion.logits(z)[:, j].tolist() == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("form", ["inside", "outside"])
def test_is_the_limit_of_the_sampled_contrastive_loss(form):
    counts, pairs = torch.tensor([60, 30, 10]), 200_000
    y = torch.arange(3).repeat_interleave(counts)
    z = normalize(torch.randn(3, 8)[y] + 0.7 * torch.randn(100, 8))
    criterion, mixture = ProCoLoss(counts, 8, 0.3, form), VonMisesFisherMixture.fit(z, y)
    loss = criterion(z, y).item()

    labels = torch.multinomial(mixture.prior, pairs, replacement=True)
    others = mixture.components.sample((pairs,))[torch.arange(pairs), labels]
    similarity = z @ others.T / 0.3
    means = torch.stack([similarity[:, labels == j].exp().mean(1) for j in range(3)], 1)
    torch.testing.assert_close(criterion.logits(z), means.log(), atol=0.03, rtol=0)
    if form == "inside":
        attraction = means.log()[torch.arange(100), y] + mixture.prior[y].log()
    else:
        attraction = torch.stack([similarity[i, labels == y[i]].mean() for i in range(100)])
    sampled = (similarity.logsumexp(1) - attraction).mean().item()
    assert sampled == pytest.approx(loss + math.log(pairs), abs=0.01)


def test_statistics_cover_the_last_epoch_and_this_one():
    batches, y, probe = torch.randn(3, 6, 4), torch.tensor([0, 0, 0, 1, 1, 1]), torch.randn(2, 4)
    running, recent = ProCoLoss([1, 1], 4), ProCoLoss([1, 1], 4)
    for epoch, z in enumerate(batches):
        running(z, y)
        if epoch < 2:
            running.end_epoch()
    recent(batches[1:].flatten(0, 1), y.repeat(2))
    torch.testing.assert_close(running.logits(probe), recent.logits(probe))


def test_an_unseen_class_is_uniform():
    expected = float(oracles.log_c(16, 10) - oracles.log_c(16, 0))
    logits = ProCoLoss([5, 5], 16).logits(torch.randn(3, 16))
    assert logits.flatten().tolist() == pytest.approx([expected] * 6, abs=1e-5)


def test_logits_and_evaluation_change_nothing():
    criterion, z = ProCoLoss([5, 5], 4), torch.randn(2, 4)
    criterion.logits(z)
    criterion.eval()(z, torch.tensor([0, 1]))
    assert not criterion.window_count.any()
    assert not criterion.window_sum.any()


def test_an_overflowed_row_does_not_stay_in_the_statistics():
    criterion, z, y = ProCoLoss([5, 5], 4), torch.randn(4, 4), torch.tensor([0, 0, 1, 1])
    criterion(z.index_fill(0, torch.tensor([0]), math.inf), y)
    assert criterion.window_count.tolist() == [1, 2]
    assert criterion(z, y).isfinite()


def test_two_calls_before_one_backward_pass():
    z, y = torch.randn(2, 6, 4, requires_grad=True), torch.tensor([0, 0, 0, 1, 1, 1])
    together, apart = ProCoLoss([1, 1], 4), ProCoLoss([1, 1], 4)
    (joint,) = torch.autograd.grad(together(z[0], y) + together(z[1], y), z)
    torch.testing.assert_close(joint, sum(torch.autograd.grad(apart(v, y), z)[0] for v in z))


def test_one_product_each_way_no_cube_and_no_host_synchronisation():
    class Watch(TorchDispatchMode):
        largest = products = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.products += "mm" in function.__name__
            self.largest = max(self.largest, result.numel() if torch.is_tensor(result) else 0)
            return result

    # A meta tensor has no values, so any attempt to read one on the host fails.
    criterion = ProCoLoss([1] * 50, 64).to("meta")
    z = torch.empty(32, 64, device="meta", requires_grad=True)
    with Watch() as watch:
        criterion(z, torch.empty(32, dtype=torch.long, device="meta")).backward()
    assert (watch.products, watch.largest) == (2, 50 * 64)


def test_it_compiles_to_one_graph():
    plain, other = (ProCoLoss([5, 3, 2], 128, form="outside") for _ in range(2))
    compiled = torch.compile(other, fullgraph=True, backend="eager")
    z, y = torch.randn(6, 128, requires_grad=True), torch.tensor([0, 1, 2, 0, 1, 0])
    ours, theirs = (torch.autograd.grad(loss(z, y), z) for loss in (compiled, plain))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(other.window_sum, plain.window_sum)
