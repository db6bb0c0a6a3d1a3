"""The child process of one retrain. It can be started early, so that its imports cost no wait."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tailwise.console import EVENTS
from tailwise.process import WATCHED
from tailwise.review_page.messages import Json

_NICENESS = 3  # labelling stays quick, and other busy programs do not starve it
_SECONDS_TO_STOP = 10


class TrainingProcess:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", "from tailwise.cli._standby import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | {EVENTS: "1", WATCHED: "1", "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        )
        if hasattr(os, "setpriority"):
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._child.pid, _NICENESS)

    @property
    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._child.poll()

    def train(self, folder: Path, arguments: list[str]) -> Iterator[Json]:
        """Give it the command, and yield its events until it has ended."""
        assert self._child.stdin and self._child.stderr  # noqa: PT018
        with self._child:
            with suppress(OSError), self._child.stdin as request:  # it may have died while waiting
                print(json.dumps([str(folder), arguments]), file=request)
            yield from map(parse_event, filter(None, map(str.rstrip, self._child.stderr)))

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._child.kill()

    def discard(self) -> None:
        """End one that was never given a command."""
        with self._child:
            self._child.kill()


def parse_event(line: str) -> Json:
    """A crash, or a library, writes plain text."""
    with suppress(ValueError):
        if isinstance(event := json.loads(line), dict) and "event" in event:
            return event
    return {"event": "output", "text": line}
