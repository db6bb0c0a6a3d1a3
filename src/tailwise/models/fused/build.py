"""Compiling the kernels, once, on a machine that they suit."""

import ctypes
import hashlib
import os
import platform
import subprocess
from functools import cache
from pathlib import Path

import torch

from tailwise.console import note
from tailwise.errors import first_line
from tailwise.files import cache_folder, replacing

_SOURCE = Path(__file__).with_name("kernels.cpp")
_FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fopenmp", "-fno-strict-aliasing"),
    *("-mavx512bf16", "-mavx512vl", "-mavx512bw", "-mfma"),
]


def suits_this_machine() -> bool:
    """Not a Xeon: these instructions are slow there, and PyTorch uses AMX instead."""
    cpu = torch.cpu.get_capabilities()
    linux = platform.system() == "Linux"
    return linux and bool(cpu.get("avx512_bf16")) and "Intel" not in cpu["cpu_name"]


@cache
def kernels() -> ctypes.CDLL | None:
    """None where PyTorch's own layers must do."""
    if not suits_this_machine():
        return None
    try:
        return ctypes.CDLL(str(_library()))
    except (OSError, subprocess.CalledProcessError) as error:
        note(f"Training without the fused kernels, which need g++: {first_line(error)}")
        return None


def _library() -> Path:
    # A cluster's machines can share a cache and differ in their C library.
    sources = [path.read_bytes() for path in (_SOURCE, *sorted(_SOURCE.parent.glob("*.h")))]
    identity = repr((sources, _FLAGS, platform.libc_ver()))
    library = (
        cache_folder() / "kernels" / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.so"
    )
    if not library.exists():
        with replacing(library) as scratch:
            command = [os.environ.get("CXX", "g++"), *_FLAGS, str(_SOURCE), "-o", str(scratch)]
            subprocess.run(command, check=True, capture_output=True)
    return library
