"""Real processes that need no seconds for their imports, and runs without a report."""

import multiprocessing
import os
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import pytest

import tailwise

# Drawing the report is most of a small run's time.
train_only = partial(tailwise.train, report=False)
posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals or fork")
_IMPORTS = [
    *("tailwise.cli", "tailwise.training.steps", "tailwise.learning.backbones.from_transformers"),
    *("torch._dynamo", "timm", "transformers.models.dinov2.modeling_dinov2", "pytest"),
]


@cache
def _context():
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    if os.name == "posix":
        context.set_forkserver_preload(_IMPORTS)
    return context


class Command:
    """A command line in a process of its own, which the `with` block does not outlive.

    With `--devices`, its children are forked too, unless `really_spawn`. `before` runs first in it.
    """

    def __init__(self, *arguments, env=None, before=None, really_spawn=False, main=None):
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        given = [*map(str, arguments)], os.environ | (env or {}), before, really_spawn, main
        self.process = _context().Process(target=_run, args=(self._folder, *given))
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.join(30)
        self.process.kill()
        self._scratch.cleanup()

    def wait(self):
        """Returns the status, the output and the error output."""
        self.process.join(300)
        texts = ((self._folder / name).read_text(encoding="utf-8") for name in ("1", "2"))
        return self.process.exitcode, *texts


def run_command(*arguments, **more):
    with Command(*arguments, **more) as command:
        return command.wait()


def _run(folder, arguments, env, before, really_spawn, main):
    import torch.multiprocessing

    from tailwise import cli

    os.environ.clear()
    os.environ.update(env)
    for number in (1, 2):
        os.dup2(os.open(folder / str(number), os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    if not really_spawn and os.name == "posix":
        start = torch.multiprocessing.start_processes
        torch.multiprocessing.start_processes = lambda *given, **named: start(
            *given, **named | {"start_method": "fork"}
        )
    if before:
        before()
    sys.argv[1:] = arguments
    (main or cli.main)()


def torchrun():
    from torch.distributed.run import main

    main()
