"""Settings that change a whole process for good, and so are not for a library's host."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import threading
import time
from contextlib import suppress

# Set by a program that reads this one's standard error, and that this one must not outlive.
WATCHED = "_TAILWISE_WATCHED"
_SECONDS_BETWEEN_CHECKS = 1
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # with Python's own few, importing PyTorch is a sixth slower
_is_ours = False


def claim() -> None:
    """Say that this process runs nothing but tailwise, as the command line's does."""
    global _is_ours
    _is_ours = True
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or ending takes most of a second, to collect PyTorch's objects
    if os.environ.pop(WATCHED, None):
        threading.Thread(target=_end_with_reader, daemon=True).start()


def _end_with_reader() -> None:
    """Writing to a pipe fails once its reader is gone, even if that was killed."""
    with suppress(OSError):
        while os.write(2, b"\n"):
            time.sleep(_SECONDS_BETWEEN_CHECKS)
    signal.raise_signal(signal.SIGTERM)


def keep_freed_memory() -> None:
    """glibc returns each large block to the system, so every step would fault it in again."""
    if _is_ours and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 2**31 - 1)
