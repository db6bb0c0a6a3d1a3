"""What `shortcuts.Command` can run first in its process, which cannot import a test file."""

import os
import signal
import time
from pathlib import Path

from tailwise.learning.loop.journal import Journal
from tailwise.learning.loop.training_loop import Trainer


def never_end():
    """Hold the last epoch open, so that no run finishes before its signal comes."""
    step = Trainer.step

    def held(trainer, *arguments):
        while trainer._step == trainer.plan.steps - 2 and not trainer._stop.is_set():
            time.sleep(0.01)
        step(trainer, *arguments)

    Trainer.step = held


def die_mid_checkpoint():
    def write_some(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        os.kill(os.getpid(), signal.SIGKILL)

    save = Journal.save

    def save_half(journal, state):
        Path.write_bytes = write_some
        save(journal, state)

    Journal.save = save_half
