"""The normaliser C_p and its relatives, at a cost that depends on neither kappa nor p.

Everything is written in kappa^2, which keeps it smooth at kappa = 0. Low orders are reached from
a higher one by the downward recurrence, whose length depends on p alone, so there is no seam.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tailwise.vmf._debye import Expansion, expansion


def log_normalizer(kappa: Tensor | float, dim: int) -> Tensor:
    """log C_p(kappa), where C_p = (2 pi)^(p/2) I_v(kappa) / kappa^v and v = p/2 - 1.

    The density is exp(kappa mu.z) / C_p. Elementwise and differentiable, for kappa >= 0.
    """
    kappa, dtype = widened(kappa)
    plan = expansion(dim, kappa.dtype == torch.float64)
    square = kappa.square()
    s = (square + plan.order**2).sqrt()
    result = s - plan.order * (plan.order + s).log() - s.log() / 2 + _series(s, plan)
    for ratio in _ratios(square, s, plan)[1:]:
        result = result - ratio.log()
    return (result + (dim - 1) / 2 * math.log(2 * math.pi)).to(dtype)


def mean_resultant(kappa: Tensor | float, dim: int) -> Tensor:
    """A_p(kappa) = I_(v+1)(kappa) / I_v(kappa): the derivative of log C_p, and the length of E[z].

    Elementwise and differentiable, for kappa >= 0.
    """
    kappa, dtype = widened(kappa)
    return (kappa * resultant_per_kappa(kappa.square(), dim)).to(dtype)


def resultant_per_kappa(square: Tensor, dim: int) -> Tensor:
    """A_p(kappa) / kappa, from kappa^2."""
    plan = expansion(dim, square.dtype == torch.float64)
    return _ratios(square, (square + plan.order**2).sqrt(), plan)[-1]


def log_normalizer_change(square: Tensor, increase: Tensor, dim: int) -> Tensor:
    """log C_p(sqrt(square + increase)) - log C_p(sqrt(square)), differentiable in `increase`.

    The difference is taken term by term, so nothing large is subtracted and float32 suffices.
    """
    change: Tensor = _Change.apply(square, increase, dim)
    return change


def change_and_ratio(square: Tensor, increase: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """`log_normalizer_change` outside autograd, and twice its derivative in `increase`."""
    plan = expansion(dim, increase.dtype == torch.float64)
    s_squared = square + plan.order**2
    s, moved_s = s_squared.sqrt(), (s_squared + increase).sqrt_()
    # Fresh memory costs more than the arithmetic, so each batch x classes buffer is used again.
    gap = moved_s + s
    torch.div(increase, gap, out=gap)
    spare = (gap / (plan.order + s)).log1p_()
    change = gap.sub_(spare, alpha=plan.order)
    change.sub_(torch.div(moved_s, s, out=spare).log_(), alpha=0.5)
    # `_series` and `_ratios` at moved_s, in place. Those two must stay differentiable.
    t = torch.div(plan.order, moved_s)
    change.addcmul_(_polynomial(plan.series, t, spare), t).sub_(_series(s, plan))
    ratio = moved_s.add_(plan.order).reciprocal_()
    ratio.addcmul_(_polynomial(plan.slope_series, t, spare).mul_(t), t, value=-(plan.order**-2))
    if plan.steps:
        moved_square = square + increase
        for step, before in enumerate(_ratios(square, s, plan)[1:]):
            ratio.mul_(moved_square).add_(2 * (plan.order - step)).reciprocal_()
            change.sub_(torch.div(ratio, before, out=spare).log_())
    return change, ratio


def widened(value: Tensor | float) -> tuple[Tensor, torch.dtype]:
    """`value` in the best precision that its device has, and the type that a result should take."""
    if not isinstance(value, Tensor):
        value = torch.as_tensor(value, dtype=torch.float64)
    widest = torch.float32 if value.device.type == "mps" else torch.float64
    return value.to(widest), torch.promote_types(value.dtype, torch.float32)


class _Change(torch.autograd.Function):
    """Keeps one batch x classes tensor for the backward pass, where autograd would keep twenty."""

    @staticmethod
    def forward(ctx: Any, square: Tensor, increase: Tensor, dim: int) -> Tensor:
        change, ratio = change_and_ratio(square, increase, dim)
        ctx.save_for_backward(ratio)
        return change

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        return None, (gradient * ctx.saved_tensors[0]).mul_(0.5), None


def _series(s: Tensor, plan: Expansion) -> Tensor:
    t = s.reciprocal() * plan.order
    return _polynomial(plan.series, t).mul_(t)


def _ratios(square: Tensor, s: Tensor, plan: Expansion) -> list[Tensor]:
    """I_(v+1) / (kappa I_v) at the expansion's order, then at each order down to the one wanted."""
    inverse = s.reciprocal()
    slope = _polynomial(plan.slope_series, inverse * plan.order)
    ratios = [torch.addcmul((plan.order + s).reciprocal(), slope, inverse.square(), value=-1)]
    for step in range(plan.steps):
        ratios.append((2 * (plan.order - step) + square * ratios[-1]).reciprocal())
    return ratios


def _polynomial(coefficients: tuple[float, ...], t: Tensor, out: Tensor | None = None) -> Tensor:
    result = torch.mul(t, coefficients[-1], out=out)
    for coefficient in reversed(coefficients[1:-1]):
        if coefficient:
            result.add_(coefficient)
        result.mul_(t)
    return result.add_(coefficients[0])
