"""Devices, mixed precision and processes, through Lightning Fabric."""

import logging
import pickle
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from tailwise import console, process
from tailwise.cluster import launched_processes, under_torchrun
from tailwise.config import Options
from tailwise.errors import Interrupted, TailwiseError
from tailwise.files import replacing
from tailwise.learning.hardware import backbone_threads, pick_device, uses_bf16
from tailwise.signals import passing_stops_on

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_T = TypeVar("_T")
# A smaller image can shrink to a map narrower than a convolution's stride. On a CPU, PyTorch 2.14
# then fills that layer's bf16 gradient from uninitialised memory.
_LEAST_SIZE_FOR_BF16 = 32

logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)


class Engine:
    """One process's place in a run. Every process must make the same calls in the same order."""

    def __init__(self, device: torch.device, bf16: bool, fabric: "Fabric | None" = None) -> None:
        """`fabric` is that of several processes."""
        self._fabric: Any = fabric
        self.device, self.bf16 = device, bf16
        self.rank, self.world = (fabric.global_rank, fabric.world_size) if fabric else (0, 1)

    @classmethod
    def alone(cls, device: torch.device, bf16: bool = False) -> "Engine":
        """This process by itself, whatever launched it."""
        return cls(
            device if device.type == "cpu" else torch.device(device.type, device.index or 0), bf16
        )

    def wrap(self, model: nn.Module) -> nn.Module:
        if self.bf16 and not self._fabric:
            from tailwise.learning.fabrics import lone_bf16

            self._fabric = lone_bf16(self.device)
        if not self._fabric:
            return model.to(self.device)
        wrapped: nn.Module = self._fabric.setup_module(model, _reapply_compile=False)
        return wrapped

    def backward(self, loss: Tensor) -> None:
        (self._fabric.backward if self._fabric else torch.autograd.backward)(loss)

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
            except (TailwiseError, OSError) as error:
                outcome = error
        result: _T | TailwiseError | OSError = self._fabric.broadcast(outcome)
        if isinstance(result, TailwiseError | OSError):
            raise result
        return result


def launch(options: Options, work: Callable[[Engine], _T]) -> _T:
    is_tiny = options.precision == "auto" and options.image_size < _LEAST_SIZE_FOR_BF16
    precision = "float32" if is_tiny else options.precision
    return launch_on(options.device, options.devices, precision, work)


def launch_on(device: str, devices: int, precision: str, work: Callable[[Engine], _T]) -> _T:
    """Run `work`, which must pickle, in every process, returning this or the first's result."""
    with backbone_threads():
        return _launch(pick_device(device), devices, precision, work)


def _launch(first: torch.device, devices: int, precision: str, work: Callable[[Engine], _T]) -> _T:
    bf16 = uses_bf16(precision, first)
    world, nodes = launched_processes()
    if world > 1:
        return _join(first, bf16, world // nodes, nodes, work)
    if devices == 1:
        return work(Engine.alone(first, bf16))

    if devices > (available := _available(first, devices)):
        raise TailwiseError(f"--devices {devices} is too many: there are {available}.")
    from tailwise.learning.fabrics import process_group

    return _spawn(process_group(first, bf16, int(devices), 1), bf16, work)


def _join(
    first: torch.device, bf16: bool, devices: int, nodes: int, work: Callable[[Engine], _T]
) -> _T:
    """Take this process's place among those that torchrun or srun has started."""
    if devices > (available := _available(first, devices)):
        remedy = (
            "Lower --nproc-per-node."
            if under_torchrun()
            else f"Give srun --gpus-per-node {devices} in place of --gpus-per-task, so that every "
            "task sees them all, or start fewer tasks."
        )
        raise TailwiseError(
            f"{devices} processes run on this machine, but this one sees "
            f"{console.counted(available, 'GPU')}. {remedy}"
        )
    from tailwise.learning.fabrics import outer_launcher, process_group

    launcher = outer_launcher(devices, nodes)
    if launcher.global_rank() == 0:
        console.note(f"Waiting for all {devices * nodes} processes to start.")
    fabric = process_group(first, bf16, devices, nodes, launcher)
    fabric.launch()
    try:
        return _in_process(fabric, bf16, work)
    finally:
        distributed.destroy_process_group()


def _spawn(fabric: "Fabric", bf16: bool, work: Callable[[Engine], _T]) -> _T:
    # Outcomes come back in files: the launcher's pipe blocks on a large result, and it turns an
    # error into the text of a traceback.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            with passing_stops_on():
                fabric.launch(_in_child, bf16, work, folder)  # type: ignore[arg-type]
        except (ProcessExitedException, ProcessRaisedException) as failure:
            if (folder / "error").exists():
                raise pickle.loads((folder / "error").read_bytes()) from None
            if isinstance(failure, ProcessRaisedException):
                raise
            raise TailwiseError(
                f"A process was ended ({failure}). If memory ran out, use fewer --devices. "
                "To continue training, add --resume."
            ) from failure
        if not (folder / "result").exists():  # torch lets a process end quietly on Ctrl-C
            raise KeyboardInterrupt
        result: _T = pickle.loads((folder / "result").read_bytes())
    return result


def _in_process(fabric: "Fabric", bf16: bool, work: Callable[[Engine], _T]) -> _T:
    if fabric.global_rank:
        console.logger.setLevel(logging.ERROR)
    return work(Engine(fabric.device, bf16, fabric))


def _in_child(fabric: "Fabric", bf16: bool, work: Callable[[Engine], object], folder: Path) -> None:
    process.claim()
    try:
        result = _in_process(fabric, bf16, work)
    except (TailwiseError, Interrupted, OSError) as error:
        with replacing(folder / "error") as scratch:
            scratch.write_bytes(pickle.dumps(error))
        raise SystemExit(1) from None
    if fabric.global_rank == 0:
        (folder / "result").write_bytes(pickle.dumps(result))


def _available(first: torch.device, wanted: int) -> int:
    if first.type == "cuda":
        return torch.cuda.device_count() - (first.index or 0)
    return 1 if first.type == "mps" else wanted
