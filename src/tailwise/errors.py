"""The failures that a user can mend, as opposed to bugs."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEARLY_NOTHING = 2**16  # bytes


class TailwiseError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after writing a checkpoint."""


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Give the error of a full disk its path, which a failed write does not have.

    The block may fill temporary files too, so their disk is checked while they are still there.
    """
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            error.filename = str(path)
            with suppress(OSError):
                temporary = Path(tempfile.gettempdir())
                free = shutil.disk_usage(temporary).free
                if free < min(_NEARLY_NOTHING, shutil.disk_usage(path.parent).free):
                    error.filename = str(temporary)
        raise


def _full_disk(file: str | None) -> str:
    """The message for a full disk. `file` is what could not be written, if that is known."""
    if not file:
        return "The disk is full. Free some space."
    folder = next(filter(os.path.isdir, (path := Path(file).absolute(), *path.parents)))
    if str(folder) == tempfile.tempdir:
        return (
            f"The disk is full: the temporary folder, {folder}, has no room. Free some space "
            "there, or set TMPDIR to a folder on another disk."
        )
    return f"The disk is full: {folder} has no room. Free some space there."


@contextmanager
def explain_exhaustion(afterwards: str | Callable[[], str] = "") -> Iterator[None]:
    """Turn a full disk or a failed allocation into a message with its remedy."""

    def explained(message: str) -> TailwiseError:
        advice = afterwards() if callable(afterwards) else afterwards
        return TailwiseError(f"{message} {advice}".strip())

    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise explained(_full_disk(error.filename2 or error.filename)) from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
            raise
        # The cache's databases never fail a command, so this is a temporary one.
        raise explained(_full_disk(tempfile.gettempdir())) from error
    except (MemoryError, RuntimeError) as error:
        # torch reports a failed allocation on a CPU as a plain RuntimeError.
        phrases = ("out of memory", "allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(p in str(error) for p in phrases):
            raise
        raise explained(
            "Out of memory. Free some, choose another --device, or train with a smaller "
            "--batch-size or --image-size."
        ) from error
