"""Progress and warnings, on standard error. Markup is off: class names are users' text."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from tailwise import cores

# Only the level is used: raising it quietens tailwise, as other processes than the first do.
logger = logging.getLogger("tailwise")
_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
# With this variable set, standard error is for a program: each line is an event in JSON.
EVENTS = "_TAILWISE_EVENTS"
_AS_EVENTS = EVENTS in os.environ
_SECONDS_BETWEEN_LOG_LINES = 0.5 if _AS_EVENTS else 30


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def some_of(names: Sequence[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(f"'{name}'" for name in names[:shown]) + more


def listed(phrases: Sequence[str]) -> str:
    """Join phrases as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{number:,} {noun}{ending}"


def note(message: str) -> None:
    if logger.level <= logging.INFO:
        _tell("note", message)


def warn(message: str) -> None:
    if logger.level <= logging.WARNING:
        _tell("warning", f"Warning: {message}")


def fail(message: str) -> None:
    _tell("error", message)


def _tell(kind: str, text: str, **facts: object) -> None:
    if _AS_EVENTS:
        print(json.dumps({"event": kind, "text": text, **facts}), file=sys.stderr, flush=True)
    else:
        _stderr.print(printable(text), style="yellow" if kind == "warning" else None)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar; in a log file, an occasional line instead."""
    if cores.is_helper():
        yield lambda _: cores.stop_if_cancelled()
        return
    if _stderr.is_terminal and not _AS_EVENTS and logger.level <= logging.INFO:
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, "left", console=_stderr, transient=True) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda steps: bar.advance(task, steps)
        return

    started = logged = time.monotonic()
    advanced = 0

    def advance(steps: int) -> None:
        nonlocal advanced, logged
        advanced += steps
        if advanced and (now := time.monotonic()) - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = now
            minutes = (now - started) / advanced * (total - done - advanced) / 60
            text = f"{title}: {done + advanced:,} of {total:,}, {minutes:.1f} min left"
            if logger.level <= logging.INFO:
                _tell("progress", text, title=title, done=done + advanced, total=total)

    yield advance
