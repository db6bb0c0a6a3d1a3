"""How many cores this process may use, and running independent work on them."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Each task holds memory of its own, and more threads would mostly wait for the interpreter.
MOST_SIDE_BY_SIDE = 6
_MOST_DECODING = 16


class _Thread(threading.local):
    is_limited = False  # inside `single_threaded`
    is_sharing = False  # inside `side_by_side`
    failures: list[BaseException] | None = None  # of the `side_by_side` that started this thread


_thread = _Thread()


def core_count() -> int:
    """Return OMP_NUM_THREADS, or else `allowed_cores`."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else allowed_cores()


@cache
def allowed_cores() -> int:
    """Count the cores that affinity and a container's quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep each operation of the loaded numerical libraries on one thread.

    On small operations their threads only spin, and their sums depend on how many there are.
    """
    if _thread.is_limited:
        yield
        return
    from threadpoolctl import threadpool_limits

    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):  # its setting also reaches threads that start later
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restore.enter_context(threadpool_limits(1, "blas"))
        restore.callback(setattr, _thread, "is_limited", False)
        _thread.is_limited = True
        yield


def side_by_side(function: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Map `function` on several cores, with results that do not depend on their number.

    The calling thread takes the first item and then its share, so only its work shows progress and
    gets signals. The first failure stops the rest, and is raised. An inner call runs in turn.
    """
    tasks, results = list(items), dict[int, _Out]()
    if _thread.is_sharing or len(tasks) < 2:
        with single_threaded():
            return [function(task) for task in tasks]
    numbers, failures = iter(range(1, len(tasks))), list[BaseException]()

    def work(number: int | None) -> None:
        _thread.is_sharing = True
        try:
            while number is not None and not failures:
                results[number], number = function(tasks[number]), next(numbers, None)
        except BaseException as error:
            failures.append(error)
        finally:
            _thread.is_sharing = False

    def help_out() -> None:
        _thread.is_limited, _thread.failures = True, failures
        work(next(numbers, None))

    count = min(core_count(), MOST_SIDE_BY_SIDE, len(tasks)) - 1
    helpers = [threading.Thread(target=help_out) for _ in range(count)]
    with single_threaded():
        try:
            for helper in helpers:
                helper.start()
            work(0)
            for helper in helpers:
                helper.join()
        except BaseException as error:  # Ctrl-C while waiting
            failures.insert(0, error)
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(tasks))]


def decoding_threads() -> int:
    """Count the threads that read files. Launchers set OMP_NUM_THREADS to 1, so it is ignored."""
    return min(allowed_cores(), _MOST_DECODING)


def is_idle_but_limited() -> bool:
    """Say whether this thread is `single_threaded` although nothing runs beside it."""
    return _thread.is_limited and not _thread.is_sharing


def is_helper() -> bool:
    """Say whether `side_by_side` started this thread."""
    return _thread.failures is not None


def stop_if_cancelled() -> None:
    """End a helper's task once another task has failed or was interrupted."""
    if _thread.failures:
        raise CancelledError
