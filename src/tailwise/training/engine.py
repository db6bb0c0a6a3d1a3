"""Devices, mixed precision and processes, through Lightning Fabric."""

import logging
import multiprocessing
import os
import pickle
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from torch import Tensor, distributed, nn
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from tailwise import console
from tailwise.config import Options
from tailwise.errors import Interrupted, TailwiseError
from tailwise.files import replacing
from tailwise.models.hardware import pick_device, uses_bf16
from tailwise.training.signals import handling_stops

_T = TypeVar("_T")

logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)


class Engine:
    """One process's place in a run. Every process must make the same calls in the same order."""

    def __init__(self, fabric: Fabric, bf16: bool) -> None:
        self._fabric, self.bf16 = fabric, bf16
        self.device, self.rank, self.world = fabric.device, fabric.global_rank, fabric.world_size

    @classmethod
    def alone(cls, device: torch.device, bf16: bool = False) -> "Engine":
        """This process by itself, whatever launched it."""
        devices = [device.index] if device.type == "cuda" and device.index else 1
        return cls(_fabric(device, bf16, devices=devices, plugins=[LightningEnvironment()]), bf16)

    def wrap(self, model: nn.Module) -> nn.Module:
        return self._fabric.setup_module(model, _reapply_compile=False)

    def backward(self, loss: Tensor) -> None:
        self._fabric.backward(loss)

    def gather(self, rows: Tensor) -> Tensor:
        """Every process's rows, interleaved, which undoes taking `[rank::world]` of a batch."""
        if self.world == 1:
            return rows
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            stacked: Any = self._fabric.all_gather(rows.contiguous(), sync_grads=True)
        interleaved: Tensor = stacked.transpose(0, 1).flatten(0, 1)
        return interleaved

    def gather_objects(self, value: _T) -> list[_T]:
        values = [value] * self.world
        if self.world > 1:
            distributed.all_gather_object(values, value)
        return values

    def any(self, flag: bool) -> bool:
        if self.world == 1:
            return flag
        return bool(self._fabric.all_reduce(torch.tensor(float(flag)), reduce_op="sum"))

    def on_first(self, action: Callable[[], _T]) -> _T:
        """Run `action` in the first process. All get its result, or its user's error."""
        if self.world == 1:
            return action()
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = action()
            except TailwiseError as error:
                outcome = error
        result: _T | TailwiseError = self._fabric.broadcast(outcome)
        if isinstance(result, TailwiseError):
            raise result
        return result


def launch(options: Options, work: Callable[[Engine], _T]) -> _T:
    """Run `work`, which must pickle, in every process, returning this or the first's result."""
    device = pick_device(options.device)
    bf16 = uses_bf16(options.precision, device)
    world, nodes = _launched_processes()
    if world > 1:
        layout = {"devices": world // nodes, "num_nodes": nodes, "plugins": _launcher()}
        fabric = _fabric(device, bf16, strategy="ddp", **layout)
        fabric.launch()
        try:
            return _in_process(fabric, bf16, work)
        finally:
            distributed.destroy_process_group()
    if options.devices == 1:
        return work(Engine.alone(device, bf16))

    available = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, options.devices)
    if options.devices > available:
        raise TailwiseError(f"--devices {options.devices} is too many: there are {available}.")
    plugins = [LightningEnvironment()]
    fabric = _fabric(device, bf16, devices=options.devices, strategy="ddp_spawn", plugins=plugins)
    return _spawn(fabric, bf16, work)


def _spawn(fabric: Fabric, bf16: bool, work: Callable[[Engine], _T]) -> _T:
    others = set(multiprocessing.active_children())

    def pass_on() -> None:
        for child in set(multiprocessing.active_children()) - others:
            child.terminate()

    # Outcomes come back in files: the launcher's pipe blocks on a large result, and it turns an
    # error into the text of a traceback.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            with handling_stops(pass_on):
                fabric.launch(_in_child, bf16, work, folder)  # type: ignore[arg-type]
        except (ProcessExitedException, ProcessRaisedException) as failure:
            if (folder / "error").exists():
                raise pickle.loads((folder / "error").read_bytes()) from None
            if isinstance(failure, ProcessRaisedException):
                raise
            raise TailwiseError(
                f"A training process was ended ({failure}). If memory ran out, use fewer "
                "--devices. Add --resume to continue."
            ) from failure
        result: _T = pickle.loads((folder / "result").read_bytes())
    return result


def _in_process(fabric: Fabric, bf16: bool, work: Callable[[Engine], _T]) -> _T:
    if fabric.global_rank:
        console.logger.setLevel(logging.ERROR)
    return work(Engine(fabric, bf16))


def _in_child(fabric: Fabric, bf16: bool, work: Callable[[Engine], object], folder: Path) -> None:
    try:
        result = _in_process(fabric, bf16, work)
    except (TailwiseError, Interrupted) as error:
        with replacing(folder / "error") as scratch:
            scratch.write_bytes(pickle.dumps(error))
        raise SystemExit(1) from None
    if fabric.global_rank == 0:
        (folder / "result").write_bytes(pickle.dumps(result))


def _launched_processes() -> tuple[int, int]:
    """The processes and machines that torchrun or srun has started, this one included."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" in env:
        return int(env["WORLD_SIZE"]), int(env["WORLD_SIZE"]) // int(env["LOCAL_WORLD_SIZE"])
    # Only srun sets a step's sizes; a script that sbatch runs directly is a single process.
    return int(env.get("SLURM_STEP_NUM_TASKS", 1)), int(env.get("SLURM_STEP_NUM_NODES", 1))


def _launcher() -> list[Any]:
    """Named, because under salloc Fabric would overlook srun and start processes of its own."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return [TorchElasticEnvironment()]
    try:
        return [SLURMEnvironment(auto_requeue=False)]
    except RuntimeError as error:
        raise TailwiseError("Give srun --ntasks-per-node, one per device, not --ntasks.") from error


def _fabric(device: torch.device, bf16: bool, **layout: Any) -> Fabric:
    return Fabric(accelerator=device.type, precision="bf16-mixed" if bf16 else "32-true", **layout)
