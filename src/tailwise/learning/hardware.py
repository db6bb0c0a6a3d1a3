"""Choosing a device and a precision, and setting PyTorch's global state for a while."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from tailwise.cores import core_count, is_idle_but_limited
from tailwise.errors import TailwiseError

_GENERATOR = threading.RLock()


def pick_device(name: str) -> torch.device:
    # A GPU is counted even when its driver is too old to use.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    counts = {"cuda": gpus, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    kind, _, index = (present[0] if name == "auto" else name).partition(":")
    if kind not in present or (index and not (index.isdigit() and int(index) < counts[kind])):
        raise TailwiseError(f"--device {name} is not available. Use auto or {', '.join(present)}.")
    return torch.device(f"{kind}:{index}" if index else kind)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` chooses bf16 only where the hardware makes it faster than float32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    cpu = torch.cpu.get_capabilities()
    # A Xeon whose virtual machine hides AMX still lists AVX-512 bf16, which is slower there.
    intel = "Intel" in cpu["cpu_name"]
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and not intel))


@cache
def quickest_float() -> torch.dtype:
    """Return the type for products on this CPU that need only two or three digits."""
    return torch.bfloat16 if uses_bf16("auto", torch.device("cpu")) else torch.float32


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """By default, cuDNN rounds float32 to ten bits on recent GPUs."""
    cudnn: Any = torch.backends.cudnn
    before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision = before


@contextmanager
def tuned_convolutions(device: torch.device) -> Iterator[None]:
    """Let cuDNN time its algorithms, which pays when every batch has the same size."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = before or device.type == "cuda"
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it gives BatchNorm wrong gradients.

    See https://github.com/pytorch/pytorch/issues/175189.
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def inference_batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest on batches that fit its cache; a GPU wants them large."""
    at_224 = 8 if device.type == "cpu" else 64
    return max(1, min(256, at_224 * 224**2 // image_size**2))


@contextmanager
def backbone_threads() -> Iterator[None]:
    """Give a backbone's large operations the cores that are allowed, and that no fit is using.

    PyTorch itself counts every core of the machine, whatever a container's quota.
    """
    before = torch.get_num_threads()
    wanted = core_count() if is_idle_but_limited() else min(before, core_count())
    if wanted != before:
        torch.set_num_threads(wanted)
    try:
        yield
    finally:
        if wanted != before:
            torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator on the CPU, and leave the caller's as it was.

    All threads share that generator, so one of them at a time may be in here.
    """
    with _GENERATOR, torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        yield
