"""What a run writes while it trains: its checkpoint and its history."""

import io
from pathlib import Path
from typing import Any

import torch

from tailwise.errors import TailwiseError, first_line
from tailwise.files import replacing, to_json, write_text
from tailwise.learning.learners.learner import Fold
from tailwise.runs.run_folder import CHECKPOINT, EVENTS_SUFFIX, FOLDS, HISTORY, TENSORBOARD


def fold_folder(work: Path, fold: Fold | None) -> Path:
    return work / FOLDS / str(fold.number) if fold else work


class Journal:
    def __init__(self, folder: Path, tensorboard: bool = False) -> None:
        self._folder, self._tensorboard = folder, tensorboard
        self._checkpoint = folder / CHECKPOINT
        self._writer: Any = None
        self._plotted = 0

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    @property
    def started(self) -> bool:
        return self._checkpoint.exists()

    def load(self) -> dict[str, Any] | None:
        if not self.started:
            return None
        try:
            return dict(torch.load(self._checkpoint, map_location="cpu", weights_only=True))
        except Exception as error:
            raise TailwiseError(
                f"{self._checkpoint} is damaged ({first_line(error)}). Delete it to start again."
            ) from error

    def save(self, state: dict[str, Any]) -> None:
        # Through memory, because torch reports a full disk as an internal error.
        buffer = io.BytesIO()
        torch.save(state, buffer)
        with replacing(self._checkpoint) as scratch:
            scratch.write_bytes(buffer.getbuffer())

    def record(self, history: list[dict[str, Any]]) -> None:
        write_text(self._folder / HISTORY, "".join(to_json(line, None) + "\n" for line in history))
        if self._tensorboard and history:
            from torch.utils.tensorboard import SummaryWriter

            # One writer for all epochs: each makes a file, and files are read in name order.
            self._writer = self._writer or SummaryWriter(
                str(self._folder / TENSORBOARD),
                purge_step=1,  # a resumed run plots every epoch again
                filename_suffix=EVENTS_SUFFIX,
            )
            for line in history[self._plotted :]:
                for name, value in line.items():
                    if name != "epoch" and value is not None:
                        self._writer.add_scalar(name, value, line["epoch"])
            self._plotted = len(history)
            self._writer.flush()
