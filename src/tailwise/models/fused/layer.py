"""One fused layer, as a function that autograd can differentiate."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from tailwise.models.fused.build import kernels


class FusedLayer(torch.autograd.Function):
    """active = relu(x * scale + shift + shortcut), and y = conv3x3(active).

    Returns the shortcut that starts at `active`, y, and y's moments: each channel's sum, above its
    sum of squares. The stem has no scale or shift: its `active` is x, which gets no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        scale: Tensor | None,
        shift: Tensor | None,
        shortcut: Tensor | None,
        weight: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        outputs, inputs = weight.shape[:2]
        stem = scale is None
        stride = 1 if stem else outputs // inputs
        x, side = _dense(x), x.shape[2] // stride
        y = x.new_empty(len(x), side, side, outputs).permute(0, 3, 1, 2)
        active = x if stem else torch.empty_like(x)
        onward = active if stride == 1 else torch.empty_like(y)
        moments = _per_thread(2, outputs, dtype=torch.float64)
        given = None if shortcut is None else _dense(shortcut), scale, shift, _paired(weight)
        _call("forward", outputs, x, *given, active, onward, y, moments)
        ctx.save_for_backward(x, active, y, scale, weight)
        ctx.set_materialize_grads(False)  # half of the shortcuts are never used
        return onward, y, moments.sum(0)

    @staticmethod
    def backward(
        ctx: Any, d_onward: Tensor | None, d_y: Tensor, d_moments: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        x, active, y, scale, weight = ctx.saved_tensors
        outputs, inputs = weight.shape[:2]
        saved = x, active, y, scale, _paired(weight.transpose(0, 1))
        given = (
            None if d_onward is None else _dense(d_onward),
            _dense(d_y),
            x.new_zeros(2, outputs).float()
            if d_moments is None
            else d_moments.float().contiguous(),
        )
        d_x = None if scale is None else torch.empty_like(x)
        d_shortcut = torch.empty_like(x) if ctx.needs_input_grad[3] else None
        d_affine = _per_thread(2, inputs, dtype=torch.float64)
        d_weight = _per_thread(3, 3, inputs, outputs, dtype=torch.float32)
        _call("backward", outputs, *saved, *given, d_x, d_shortcut, d_affine, d_weight)
        d_shift, d_scale = (None, None) if scale is None else d_affine.sum(0).float()
        return d_x, d_scale, d_shift, d_shortcut, d_weight.sum(0).permute(3, 2, 0, 1)


def _call(direction: str, outputs: int, x: Tensor, *others: Tensor | None) -> None:
    images, inputs, side, _ = x.shape
    addresses = [None if tensor is None else tensor.data_ptr() for tensor in (x, *others)]
    kernel = getattr(kernels(), f"{direction}_{inputs}_{outputs}_{side}")
    kernel((ctypes.c_void_p * len(addresses))(*addresses), images, torch.get_num_threads())


def _dense(images: Tensor) -> Tensor:
    return images.bfloat16().contiguous(memory_format=torch.channels_last)


def _paired(weight: Tensor) -> Tensor:
    """outputs x inputs x rows x columns, as rows x inputs / 2 x columns x outputs x 2."""
    return weight.bfloat16().unflatten(1, (-1, 2)).permute(3, 1, 4, 0, 2).contiguous()


def _per_thread(*shape: int, dtype: torch.dtype) -> Tensor:
    return torch.zeros(torch.get_num_threads(), *shape, dtype=dtype)
