"""What the losses share: full precision, the class prior and the hooks that a loop calls."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, Self, get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from tailwise.arrays import LOG_ZERO

Counts = Tensor | ArrayLike
Form = Literal["inside", "outside"]
Reduction = Literal["mean", "sum", "none"]
IGNORE_INDEX = -100  # as in PyTorch


class Loss(nn.Module):
    """A module whose buffers follow it between devices but never drop below float32."""

    def end_epoch(self) -> None:
        """Call after each epoch. Most losses keep no state and do nothing."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def keeping_precision(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            narrowed = result.is_floating_point() and result.element_size() < 4
            return tensor.to(result.device) if narrowed else result

        nn.Module._apply(self, keeping_precision, recurse)
        return self


class ClassifierLoss(Loss):
    """Called with scores (batch x classes) and targets: indices, or one distribution per row.

    Args:
        reduction: `mean`, `sum`, or `none` for each row's loss. The mean is over the rows that
            count, whatever their classes' weights, and is 0 if there are none.
        ignore_index: a row with this target has a loss of 0 and no gradient.
    """

    def __init__(self, *, reduction: Reduction = "mean", ignore_index: int = IGNORE_INDEX) -> None:
        super().__init__()
        if reduction not in get_args(Reduction):
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
        self.reduction, self.ignore_index = reduction, ignore_index

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        scores = full_precision(scores)
        if target.shape == scores.shape:
            losses = self._of_rows(scores, target.to(scores.dtype))
            counted = torch.ones_like(losses, dtype=torch.bool)
        else:
            counted = target.long() != self.ignore_index
            one_hot = _one_hot(target * counted, scores)
            losses = self._of_rows(scores, one_hot).where(counted, 0)
        if self.reduction == "none":
            return losses
        return losses.sum() / (counted.sum().clamp_min(1) if self.reduction == "mean" else 1)

    def _of_rows(self, scores: Tensor, target: Tensor) -> Tensor:
        """Return each row's loss. `target` has one distribution per row."""
        raise NotImplementedError

    def _learnt_log_prior(self, log_prior: Tensor) -> Tensor | None:
        """How much of its batches' prior stays in the scores; None if they are not logits."""
        return log_prior


def without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    kind = tensor.device.type
    return nullcontext() if kind == "meta" else torch.autocast(kind, enabled=False)


def full_precision(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def widened_features(z: Tensor, temperature: float) -> Tensor:
    """`z` in full precision, for a loss that normalises it and divides by `temperature`.

    A row's gradient is then at most 2 / (temperature x length), which overflows float16 for a
    very short row. Such a row's gradient is shortened to fit; the loss is unchanged.
    """
    wide = full_precision(z)
    if z.dtype != torch.float16:
        return wide
    shortest = 4 / (temperature * torch.finfo(z.dtype).max)
    fixed = wide.detach()
    share: Tensor = (fixed.norm(dim=1, keepdim=True) / shortest).clamp_max(1)
    return fixed + (wide - fixed) * share


def _one_hot(target: Tensor, scores: Tensor) -> Tensor:
    if target.shape != scores.shape[:1] or target.is_floating_point():
        raise ValueError(
            f"targets must be {len(scores)} class indices or have the scores' shape "
            f"{tuple(scores.shape)}, not {target.dtype} of shape {tuple(target.shape)}"
        )
    return torch.zeros_like(scores).scatter_(1, target.long()[:, None], 1.0)


def checked_counts(class_counts: Counts) -> Tensor:
    counts = torch.as_tensor(class_counts).to(torch.float32)
    if counts.ndim != 1 or not (counts.isfinite() & (counts >= 0)).all() or counts.sum() <= 0:
        raise ValueError("class_counts must be one count per class, none negative and not all 0")
    return counts


def log_prior(class_counts: Counts) -> Tensor:
    counts = checked_counts(class_counts)
    return (counts / counts.sum()).log().clamp_min(LOG_ZERO)


def check_contrastive(temperature: float, form: Form) -> None:
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0, not {temperature}")
    if form not in ("inside", "outside"):
        raise ValueError(f"form must be 'inside' or 'outside', not {form!r}")
