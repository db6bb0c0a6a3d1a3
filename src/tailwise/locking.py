"""One writer at a time, on any file system."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from tailwise.errors import TailwiseError

_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def holding(lock: Path, seconds: float, if_taken: str) -> Iterator[None]:
    """Some network disks refuse locks. There the lock is a file that exists while it is held."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(lock, timeout=seconds))
        except Timeout:
            raise TailwiseError(if_taken) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            marker = lock.with_suffix(".held.lock")
            try:
                held.enter_context(SoftFileLock(marker, timeout=seconds))
            except Timeout:
                raise TailwiseError(f"{if_taken} If it was killed, delete {marker}.") from None
        yield
