"""The failures that a user can mend, as opposed to bugs."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class TailwiseError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after writing a checkpoint."""


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]


@contextmanager
def explain_exhaustion(afterwards: str | Callable[[], str] = "") -> Iterator[None]:
    """Turn a full disk or a failed allocation into a message with its remedy."""

    def explained(message: str) -> TailwiseError:
        advice = afterwards() if callable(afterwards) else afterwards
        return TailwiseError(f"{message} {advice}".strip())

    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise explained("The disk is full. Free some space.") from error
    except (MemoryError, RuntimeError) as error:
        # torch reports a failed allocation on a CPU as a plain RuntimeError.
        phrases = ("out of memory", "allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(p in str(error) for p in phrases):
            raise
        raise explained(
            "Out of memory. Free some, choose another --device, or train with a smaller "
            "--batch-size or --image-size."
        ) from error
