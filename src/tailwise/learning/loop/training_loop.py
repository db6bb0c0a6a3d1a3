"""The one training loop. It knows no method by name, and no difference between the modes."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from itertools import tee
from typing import Any

import torch
from torch import Tensor

from tailwise.augment.transfer import sent
from tailwise.config import LearningOptions
from tailwise.console import progress
from tailwise.errors import Interrupted, TailwiseError, explain_exhaustion
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.engine import Engine
from tailwise.learning.loop.journal import Journal
from tailwise.learning.loop.objective import Objective
from tailwise.learning.loop.optimizer import Optimizer
from tailwise.learning.loop.plan import Batch, Plan
from tailwise.learning.loop.replay import Replayed
from tailwise.learning.loop.sources import BatchSource
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.signals import handling_stops

_SECONDS_BETWEEN_CHECKPOINTS = 300
_MILESTONES = 20  # scoring can cost a tenth of an epoch, and saving a head more than its epoch
_STEPS_BETWEEN_CHECKS = 25  # a check makes the host wait for the device
_INTACT = "The last checkpoint is intact: --resume continues from it."


class Trainer:
    def __init__(
        self,
        model: TwoBranch,
        source: BatchSource,
        options: LearningOptions,
        engine: Engine,
        journal: Journal | None = None,
        weights: Tensor | None = None,
    ) -> None:
        """`weights` multiply each image's loss, and average 1."""
        self.model, self.source, self.engine, self.journal = model, source, engine, journal
        self.plan = Plan(source.labels, model.head.spec.classes, options)
        counts, self._weights = torch.as_tensor(self.plan.class_counts), weights
        if weights is not None:
            counts = counts * weights.new_ones(len(counts)).scatter_reduce(
                0, source.labels, weights, "mean", include_self=False
            )
        self.objective = Objective(counts, options).to(engine.device)
        self._wrapped = engine.wrap(model)
        self._optimizer = Optimizer([p for p in model.parameters() if p.requires_grad], options)
        self._has_backbone = isinstance(model.encoder, Backbone)
        self._gradients: Callable[..., Any] = self._differentiate
        can_replay = isinstance(model.encoder, Backbone) and model.encoder.can_be_replayed
        if can_replay and engine.device.type == "cuda" and engine.world == 1:
            self._gradients = Replayed(self._differentiate, engine.device)
        self._step = 0
        self._totals: dict[str, Tensor] = {}  # of the epoch so far
        self._history: list[dict[str, Any]] = []
        self._stop = threading.Event()
        self._saved_at = time.monotonic()

    def run(self, title: str = "Training", monitor: Callable[[], dict[str, Any]] = dict) -> None:
        """Train to the last epoch, from the checkpoint if there is one.

        `monitor` adds to the history's first line and its milestones. Nothing is selected by it.
        """
        if self.journal and (state := self.engine.on_first(self.journal.load)):
            self._restore(state)
        with (
            torch.enable_grad(),
            closing(self.journal) if self.journal else nullcontext(),
            handling_stops(self._stop.set) if self.journal else nullcontext(),
            explain_exhaustion(lambda: _INTACT if self.journal and self.journal.started else ""),
            progress(title, self.plan.steps, self._step) as advance,
        ):
            while self._step < self.plan.steps:
                self._epoch(advance, monitor)
        self.model.eval()

    def step(self, batch: Batch, views: Tensor) -> None:
        if self._has_backbone:  # for its dropout. Other fits run side by side, and must not draw
            _seed(batch.seed + 1 + self.engine.rank, self.engine.device)
        columns = [self.source.labels] + ([] if self._weights is None else [self._weights])
        own = (sent(column[batch.rows], self.engine.device) for column in columns)
        losses, gradients = self._gradients(views, *own)
        self._optimizer.step(gradients, self.plan.learning_rate(self._step))
        self._totals = {name: self._totals.get(name, 0) + v for name, v in losses.items()}
        self._step += 1

    def _differentiate(
        self, views: Tensor, labels: Tensor, weights: Tensor | None = None
    ) -> tuple[dict[str, Tensor], dict[int, Tensor]]:
        scores, z = self._wrapped(views, lambda mine: self.engine.gather(mine)[: len(labels)])
        losses = self.objective(scores, z, labels, self.model.head, weights)
        self.engine.backward(losses["loss"])
        return {name: v.detach() for name, v in losses.items()}, self._optimizer.take_gradients()

    def _epoch(self, advance: Callable[[int], None], monitor: Callable[[], dict[str, Any]]) -> None:
        self.model.train()
        started = time.monotonic()
        batches, ahead = tee(self.plan.batches(self._step, self.engine.rank, self.engine.world))
        for batch, views in zip(batches, self.source.load(ahead), strict=True):
            if self._should_stop():
                self._save()
                self.engine.any(True)  # no process leaves before the first has saved
                raise Interrupted(f"Stopped at step {self._step:,} of {self.plan.steps:,}.")
            if self._step % _STEPS_BETWEEN_CHECKS == 0:
                self._check_finite(list(self._totals.values()))
                if self._unsaved_for(_SECONDS_BETWEEN_CHECKPOINTS):
                    self._save()
            self.step(batch, views)
            advance(1)

        self._check_finite(list(self._totals.values()))
        self.objective.end_epoch()
        line = {
            "epoch": len(self._history) + 1,
            **{name: float(v) / self.plan.steps_per_epoch for name, v in self._totals.items()},
            "lr": self.plan.learning_rate(self._step - 1),
            "seconds": round(time.monotonic() - started, 3),
        }
        epochs = self.plan.steps // self.plan.steps_per_epoch
        is_last = line["epoch"] == epochs
        milestone = (epochs - line["epoch"]) % max(1, epochs // _MILESTONES) == 0
        with torch.no_grad():
            self._history.append(line | (monitor() if milestone or not self._history else {}))
        self._totals = {}
        if (milestone and self._has_backbone) or self._unsaved_for(seconds=1) or is_last:
            self._save()
            self._record()

    def _should_stop(self) -> bool:
        """Several GPUs agree on it only at the checks, since agreeing makes each host wait."""
        is_free = self.engine.world == 1 or self.engine.device.type == "cpu"
        is_check = self._step % _STEPS_BETWEEN_CHECKS == 0
        return (is_free or is_check) and self.engine.any(self._stop.is_set())

    def _unsaved_for(self, seconds: float) -> bool:
        return self.engine.any(time.monotonic() - self._saved_at > seconds)

    def _save(self) -> None:
        frozen = {name for name, p in self.model.named_parameters() if not p.requires_grad}
        weights = {name: v for name, v in self.model.state_dict().items() if name not in frozen}
        self._check_finite([*weights.values(), *self._totals.values()])
        if self.journal and self.engine.rank == 0:
            self.journal.save(
                {
                    "step": self._step,
                    "weights": weights,
                    "optimizer": self._optimizer.state_dict(),
                    "objective": self.objective.state_dict(),
                    "totals": self._totals,
                    "history": self._history,
                }
            )
        self._saved_at = time.monotonic()

    def _record(self) -> None:
        if self.journal and self.engine.rank == 0:
            self.journal.record(self._history)

    def _restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(self.model.state_dict() | state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.objective.load_state_dict(state["objective"])
        self._step, self._history = state["step"], state["history"]
        self._totals = {name: v.to(self.engine.device) for name, v in state["totals"].items()}
        self._record()

    def _check_finite(self, tensors: list[Tensor]) -> None:
        finite = not tensors or bool(torch.stack([t.isfinite().all() for t in tensors]).all())
        if self.engine.any(not finite):
            raise TailwiseError(
                f"The loss was no longer finite by step {self._step:,}; no checkpoint was replaced "
                "after that. Start again with a lower --lr, or with --precision float32."
            )


def _seed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):  # or it would seed the current GPU, which is the first
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
