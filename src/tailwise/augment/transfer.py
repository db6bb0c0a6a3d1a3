"""Copying to a device without waiting for it."""

import torch
from torch import Tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain copy to an NVIDIA GPU waits for all the work queued there. A pinned one does not."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
