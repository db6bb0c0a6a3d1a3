"""Setting up Lightning Fabric, which only mixed precision and several processes need."""

import logging
import os
import sys
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning_fabric.strategies.ddp import DDPStrategy
from lightning_fabric.strategies.launchers.multiprocessing import _MultiProcessingLauncher
from torch import distributed

from tailwise.cluster import under_torchrun
from tailwise.errors import TailwiseError

# The others wait while the first works alone, which on a large set outlasts Fabric's half hour.
_LONGEST_WAIT = timedelta(days=14)

logging.getLogger("lightning_fabric").setLevel(logging.WARNING)


@cache  # Fabric searches every installed package for callbacks
def lone_bf16(device: torch.device) -> Fabric:
    """Return mixed precision for this process by itself, whatever launched it."""
    devices = [device.index] if device.type == "cuda" and device.index else 1
    return _fabric(device, True, devices=devices, plugins=[LightningEnvironment()])


def outer_launcher(devices: int, nodes: int) -> ClusterEnvironment:
    """Named, because under salloc Fabric would overlook srun and start processes of its own."""
    if under_torchrun():
        return TorchElasticEnvironment()
    try:
        slurm = SLURMEnvironment(auto_requeue=False)
        slurm.validate_settings(devices, nodes)
    except (RuntimeError, ValueError) as error:
        raise TailwiseError(
            "Give srun --nodes and --ntasks-per-node, one task per device, and not --ntasks."
        ) from error
    return slurm


class _Spawner(_MultiProcessingLauncher):
    @property
    def is_interactive_compatible(self) -> bool:
        """Fabric fears for functions that a notebook defines. Ours can all be imported."""
        return True


class _Strategy(DDPStrategy):
    def _configure_launcher(self) -> None:
        super()._configure_launcher()
        if self._start_method == "spawn":
            self._launcher = _Spawner(self, "spawn")


def process_group(
    first: torch.device,
    bf16: bool,
    devices: int,
    nodes: int,
    launcher: ClusterEnvironment | None = None,
) -> Fabric:
    """Without a `launcher`, Fabric starts the processes itself."""
    launcher = launcher or LightningEnvironment()
    if sys.platform == "win32":
        os.environ.setdefault("USE_LIBUV", "0")  # Windows builds of torch may not have it
    on_gpus, start = first.type == "cuda", first.index or 0
    strategy = _Strategy(
        # Fabric would ask for NCCL on any GPU, and Windows has none.
        process_group_backend="nccl" if on_gpus and distributed.is_nccl_available() else "gloo",
        start_method="popen" if launcher.creates_processes_externally else "spawn",
        timeout=_LONGEST_WAIT,
    )
    chosen = list(range(start, start + devices)) if on_gpus else devices
    return _fabric(
        first, bf16, devices=chosen, num_nodes=nodes, strategy=strategy, plugins=[launcher]
    )


def _fabric(device: torch.device, bf16: bool, **layout: Any) -> Fabric:
    return Fabric(accelerator=device.type, precision="bf16-mixed" if bf16 else "32-true", **layout)
