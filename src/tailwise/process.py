"""Settings that change a whole process for good, and so are not for a library's host."""

import ctypes
import platform

_is_ours = False


def claim() -> None:
    """Say that this process runs nothing but tailwise, as the command line's does."""
    global _is_ours
    _is_ours = True


def keep_freed_memory() -> None:
    """glibc returns each large block to the system, so every step would fault it in again."""
    if _is_ours and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 2**31 - 1)
