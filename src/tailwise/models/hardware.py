"""Choosing a device and a precision."""

import torch

from tailwise.errors import TailwiseError


def pick_device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    counts["cpu"] = 1
    present = [kind for kind, count in counts.items() if count]
    kind, _, index = (present[0] if name == "auto" else name).partition(":")
    if kind not in present or (index and not (index.isdigit() and int(index) < counts[kind])):
        raise TailwiseError(f"--device {name} is not available. Use auto or {', '.join(present)}.")
    return torch.device(f"{kind}:{index}" if index else kind)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` chooses bf16 only where the hardware has it: emulated, it is slower than float32."""
    if precision not in ("auto", "float32", "bf16"):
        raise TailwiseError(f"--precision must be auto, float32 or bf16, not {precision!r}.")
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return torch.backends.mkldnn.is_available() and any(
        features.get(name) for name in ("avx512_bf16", "amx_bf16")
    )


def inference_batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest on batches that fit its cache; a GPU wants them large."""
    at_224 = 8 if device.type == "cpu" else 64
    return max(1, min(256, at_224 * 224**2 // image_size**2))
