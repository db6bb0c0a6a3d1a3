"""Watching, and breaking, each change that a command makes to a folder."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

_CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.link", "os.mkdir", "open"}
_watchers = []


def _audit(event, arguments):
    if not _watchers or event not in _CHANGES:
        return
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "os.mkdir" and os.path.isdir(arguments[0]):
        return
    root, react = _watchers[-1]
    paths = [os.fspath(path) for path in arguments[:2] if isinstance(path, str | Path)]
    if any(path.startswith(root) for path in paths):
        _watchers.pop()  # `react` may change files too
        try:
            react(event, [Path(path) for path in paths if path.startswith(root)])
        finally:
            _watchers.append((root, react))


sys.addaudithook(_audit)


@contextmanager
def before_each_change(root, react):
    """Call `react(event, paths)` before anything under `root` is made, renamed or removed."""
    _watchers.append((str(root), react))
    try:
        yield
    finally:
        _watchers.pop()


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def states_after_a_kill(root, action, store, also=lambda *_: None):
    """Copies of `root` as a kill before each of `action`'s changes would have left it."""
    states, last = [], None

    def photograph(*change):
        nonlocal last
        also(*change)
        if (now := contents(root)) != last:
            last = now
            states.append(shutil.copytree(root, store / str(len(states))))

    with before_each_change(root, photograph):
        action()
    return states


@contextmanager
def failing_at(root, step, error):
    """Make one change fail. Yields a list that is not empty once it has."""
    seen, failed = [], []

    def react(event, paths):
        seen.append(event)
        if len(seen) == step + 1:
            failed.append(paths)
            raise error

    with before_each_change(root, react):
        yield failed
