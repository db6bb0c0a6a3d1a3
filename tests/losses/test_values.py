import math

import pytest
import torch
from torch.nn import functional

from tailwise import losses

SCORES = torch.tensor([[3.2, 5.1, -1.7], [1.3, 4.9, 2.0], [2.2, 2.5, -3.1]])
Y = torch.tensor([0, 1, 2])
COUNTS = torch.tensor([81.0, 16, 1])


def test_hinge_worked_example():
    each = [losses.HingeLoss()(SCORES[i, None], Y[i, None]).item() for i in range(3)]
    assert each == pytest.approx([2.9, 0, 12.9])
    assert losses.HingeLoss()(SCORES, Y) == pytest.approx(5.27, abs=0.005)
    assert losses.HingeLoss()(SCORES, Y) == pytest.approx(
        3 * functional.multi_margin_loss(SCORES, Y).item()
    )


def test_softmax_worked_example():
    each = [losses.CrossEntropyLoss()(SCORES[:1], label[None]).item() for label in Y]
    assert each[0] == pytest.approx(2.04, abs=0.005)
    assert [math.exp(-loss) for loss in each] == pytest.approx([0.13, 0.87, 0], abs=0.005)


def test_all_scores_zero():
    assert losses.HingeLoss()(torch.zeros(3, 7), Y) == 6
    assert losses.CrossEntropyLoss()(torch.zeros(3, 7), Y) == pytest.approx(math.log(7))


def test_penalty_worked_example():
    weights = torch.tensor([[1.0, 0, 0, 0], [0.25] * 4])
    assert [losses.weight_penalty(w, "l2") for w in weights] == [1, 0.25]
    assert [losses.weight_penalty(w, "l1") for w in weights] == [1, 1]
    assert losses.weight_penalty(weights[1], "elastic-net") == 0.625


def test_soft_targets_of_an_odd_batch_with_mixup():
    mixed = 0.3 * torch.eye(3) + 0.7 * torch.eye(3).flip(0)
    expected = functional.cross_entropy(SCORES, mixed)
    torch.testing.assert_close(losses.CrossEntropyLoss()(SCORES, mixed), expected)


def test_information_in_each_unit():
    p, q = torch.tensor([0.5, 0.5, 0]), torch.tensor([0.25, 0.25, 0.5])
    assert losses.entropy(p, "bits") == pytest.approx(1)
    assert losses.cross_entropy(p, q, "bits") == pytest.approx(2)
    assert losses.kl_divergence(p, q) == pytest.approx(math.log(2))
    assert losses.entropy(torch.full((10,), 0.1), "bans") == pytest.approx(1)
    assert losses.kl_divergence(q, p) == math.inf


def test_adjusting_in_training_and_after_it_agree():
    """With nothing but a bias to learn, both must end with no preference for any class."""
    y = Y.repeat_interleave(COUNTS.long())

    def optimum(criterion):
        bias = torch.zeros(1, 3, requires_grad=True)
        optimizer = torch.optim.Rprop([bias], 0.1)
        for _ in range(100):
            optimizer.zero_grad()
            criterion(bias.expand(len(y), 3), y).backward()
            optimizer.step()
        return bias.detach()

    after = losses.adjust_logits(optimum(losses.CrossEntropyLoss()), COUNTS)
    for scores in (after, optimum(losses.LogitAdjustedLoss(COUNTS))):
        assert scores.softmax(1)[0].tolist() == pytest.approx([1 / 3] * 3, abs=1e-3)


def test_a_class_with_no_images_never_wins():
    assert losses.adjust_logits(torch.tensor([[0.0, 50, 0]]), [9, 0, 1]).argmax() == 2


@pytest.mark.parametrize(("beta", "weight"), [(1, 1 / COUNTS), (0.9, 0.1 / (1 - 0.9**COUNTS))])
def test_class_weights(beta, weight):
    y = Y.repeat_interleave(COUNTS.long())
    expected = functional.cross_entropy(SCORES[y], y, weight=weight)
    torch.testing.assert_close(losses.ClassWeightedLoss(COUNTS, beta)(SCORES[y], y), expected)


def test_focal():
    torch.testing.assert_close(losses.FocalLoss(0)(SCORES, Y), functional.cross_entropy(SCORES, Y))
    assert losses.FocalLoss(2)(torch.zeros(1, 4), Y[:1]) == pytest.approx(0.75**2 * math.log(4))


def test_ldam_margins_then_deferred_weights():
    criterion = losses.LDAMLoss(COUNTS, scale=6, reweight_after=1)
    lowered = SCORES - torch.diag(torch.tensor([1, 1.5, 3]))
    torch.testing.assert_close(criterion(SCORES, Y), functional.cross_entropy(lowered, Y))
    criterion.end_epoch()
    reweighted = losses.ClassWeightedLoss(COUNTS, 0.9999)(lowered, Y)
    torch.testing.assert_close(criterion(SCORES, Y), reweighted)


@pytest.mark.parametrize("form", ["inside", "outside"])
def test_supcon_against_its_definition(form):
    z, y = functional.normalize(torch.randn(6, 5)), [0, 0, 0, 1, 1, 2]
    terms = []
    for i in range(5):  # the last anchor has no positive
        weights = {a: math.exp(z[i] @ z[a] / 0.2) for a in range(6) if a != i}
        q = torch.tensor([w / sum(weights.values()) for a, w in weights.items() if y[a] == y[i]])
        terms.append(-q.mean().log() if form == "inside" else -q.log().mean())
    criterion = losses.SupConLoss(0.2, form)
    torch.testing.assert_close(criterion(3 * z, torch.tensor(y)), sum(terms) / 5)
    assert criterion(z, torch.arange(6)) == 0


@pytest.mark.parametrize("counts", [[], [0, 0], [3, -1], [[1, 2]], [1, math.nan]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ValueError, match="class_counts"):
        losses.ProCoLoss(counts)
