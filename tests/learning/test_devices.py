"""What a GPU, a Mac, Windows or a cluster would meet, as far as this machine can stand in."""

import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import cycle, tee
from types import SimpleNamespace
from typing import get_args

import pytest
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment

from tailwise import TailwiseError, config, process
from tailwise.cluster import launched_processes
from tailwise.collection.image_set import ImageSet
from tailwise.config import read_recipe, resolve
from tailwise.data.manifest import Entry
from tailwise.learning import fabrics
from tailwise.learning.backbones import backbone as backbone_module
from tailwise.learning.backbones.adapters import Adapters
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.engine import Engine, launch_on
from tailwise.learning.hardware import memory_format
from tailwise.learning.learners import tuning
from tailwise.learning.loop import sources
from tailwise.learning.loop import training_loop as loop
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.loop.plan import Plan
from tailwise.learning.loop.two_branch import TwoBranch
from tailwise.model.scorer import HeadSpec

LABELS = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2])
META, CPU = torch.device("meta"), torch.device("cpu")
SRUN = {"STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1, "NTASKS": 2, "NTASKS_PER_NODE": 2, "PROCID": 0}


class MetaEngine(Engine):
    """A meta tensor has no values. Reading one fails, as does mixing it with the CPU's."""

    def __init__(self):
        self.device, self.rank, self.world, self.bf16 = META, 0, 1, False

    def wrap(self, model):
        return model.to(META)

    def backward(self, loss):
        loss.backward()


def meta_cases():
    """Every mode, loss, second branch, sampler and augmentation is in at least one."""
    names = (config.LossName, config.ContrastiveName, config.SamplerName)
    losses, *others = map(get_args, names)
    steps = [step for step in get_args(config.Augmentation) if step != "resized-crop"]
    modes = ("adapter", "full", "frozen", "full", "adapter", "frozen")
    shares = iter([steps[number::4] for number in range(4)])
    cases = zip(losses, *map(cycle, (*others, modes)), strict=False)
    for loss, contrastive, sampler, mode in cases:
        options = {"mode": mode, "loss": loss, "contrastive": contrastive, "sampler": sampler}
        if mode != "frozen":
            options |= {"augment": next(shares, []), "contrastive_augment": ["resized-crop"]}
        yield options | {"optimizer": "sgd" if mode == "full" else "adamw"}
    yield {"head": "linear", "penalty": "elastic-net"}
    yield {"mode": "full", "rare_augment": True, "streamed": True}


@pytest.fixture(scope="module")
def images(data):
    return ImageSet.of(
        [
            Entry(str(p), str(y))
            for p, y in zip(data.glob("test/*/*"), LABELS.tolist(), strict=False)
        ]
    )


@pytest.mark.parametrize("given", [*meta_cases()], ids=lambda o: f"{o.get('mode')}-{o.get('loss')}")
def test_a_whole_step_stays_on_the_device(given, images, tiny_vit, monkeypatch):
    if given.pop("streamed", False):
        monkeypatch.setattr(sources, "_MOST_RESIDENT_BYTES", 0)
    options = config.sized(resolve(given | {"backbone": tiny_vit, "image_size": 8, "epochs": 1}), 8)
    head = TrainableHead(HeadSpec.of(options, 16, 3))
    if options.mode == "frozen":
        with monkeypatch.context() as patch:  # SMOTE reads its distances once, before any step
            patch.setattr(torch, "cdist", lambda rows, points: torch.rand(len(rows), len(points)))
            source = sources.FeatureSource(
                ImageSet.of_arrays(torch.randn(8, 16).numpy(), LABELS.numpy(), 3), options, META
            )
        model = TwoBranch(torch.nn.Identity(), head, options)
        trainer = loop.Trainer(model, source, options, MetaEngine())
    else:
        backbone = create_backbone(options)
        if options.mode == "adapter":
            Adapters(backbone)
        trainer = tuning.image_trainer(backbone, head, images, options, MetaEngine())
    trainer.model.train()
    batches, ahead = tee(trainer.plan.batches(0, 0, 1))
    trainer.step(next(batches), next(trainer.source.load(ahead)))
    trainer.objective.end_epoch()
    assert trainer._totals["loss"].is_meta


def test_on_a_mac_batchnorm_never_sees_channels_last(images, monkeypatch):
    for module in (backbone_module, tuning):
        monkeypatch.setattr(module, "memory_format", lambda _: memory_format(torch.device("mps")))
    options = resolve(read_recipe("cifar-lt") | {"image_size": 16})
    backbone, plain = create_backbone(options), []
    head = TrainableHead(HeadSpec.of(options, 64, 3))
    tuning.image_trainer(backbone, head, images, options, Engine.alone(CPU))
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, x: plain.append(x[0].is_contiguous()))
    backbone.train()(torch.zeros(2, 16, 16, 3).permute(0, 3, 1, 2))
    assert plain == [True] * 31


def test_the_chosen_gpu_is_the_one_that_is_seeded(monkeypatch):
    current, seeded = [0], []

    @contextmanager
    def selected(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", selected)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda _: seeded.append(current[-1]))
    loop._seed(7, torch.device("cuda:1"))
    assert seeded == [1]


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_several_gpus_start_at_the_chosen_one_and_need_no_nccl(monkeypatch, has_nccl, backend):
    monkeypatch.setattr(fabrics, "Fabric", dict)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    asked = fabrics.process_group(torch.device("cuda:1"), False, 2, 1, LightningEnvironment())
    assert (asked["devices"], asked["strategy"].process_group_backend) == ([1, 2], backend)


def slurm(monkeypatch, **more):
    for name, value in (SRUN | more).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.skipif(sys.platform != "linux", reason="SLURM runs on Linux")
def test_a_command_typed_in_an_srun_shell_runs_alone(monkeypatch):
    ends = os.openpty()
    for keyboard, processes in ((ends[1], 1), (subprocess.DEVNULL, 2)):  # 2: an srun from there
        with subprocess.Popen(["sleep", "60"], stdin=keyboard) as task:
            slurm(monkeypatch, PTY_PORT=1, TASK_PID=task.pid)
            found = launched_processes()
            task.kill()
        assert found == (processes, 1)
    for end in ends:
        os.close(end)
    monkeypatch.delenv("SLURM_TASK_PID")
    assert launch_on("cpu", 1, "int8", lambda engine: (engine.world, engine.bf16)) == (1, False)


def test_a_task_that_sees_only_its_own_gpu_is_told_what_to_ask_for(monkeypatch):
    slurm(monkeypatch)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(TailwiseError, match="--gpus-per-node 2 in place of --gpus-per-task"):
        launch_on("cuda", 1, "float32", print)


def test_tasks_that_do_not_match_the_job_are_refused(monkeypatch):
    slurm(monkeypatch, NTASKS_PER_NODE=4)
    with pytest.raises(TailwiseError, match="--ntasks-per-node"):
        launch_on("cpu", 1, "float32", print)


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
def test_only_the_command_line_changes_the_allocator(images, cli, monkeypatch):
    changes, options = [], resolve(read_recipe("cifar-lt") | {"image_size": 8})
    library = SimpleNamespace(mallopt=lambda *setting: changes.append(setting))
    monkeypatch.setattr(process, "ctypes", SimpleNamespace(CDLL=lambda _: library))
    monkeypatch.setattr(process, "platform", SimpleNamespace(libc_ver=lambda: ("glibc", "")))
    monkeypatch.setattr(process, "_is_ours", False)
    parts = create_backbone(options), TrainableHead(HeadSpec.of(options, 64, 3)), images, options
    tuning.image_trainer(*parts, Engine.alone(CPU))
    assert not changes
    monkeypatch.setattr(sys, "argv", ["tailwise", "--version"])
    sys.modules["tailwise.cli"].main()
    tuning.image_trainer(*parts, Engine.alone(CPU))
    assert len(changes) == 2


def test_batches_that_a_gpu_augments_together_are_those_made_one_by_one(images):
    options = resolve(read_recipe("cifar-lt") | {"batch_size": 2, "rare_augment": True})
    source = sources.ResidentImages([e.path for e in images.entries], LABELS, options, CPU)
    batches = [*Plan(LABELS, 3, options).batches(0, 0, 1)]
    one_by_one, source._at_once = [*source.load(batches)], 3
    for together, alone in zip(source.load(batches), one_by_one, strict=True):
        assert (together.int() - alone).abs().max() <= 1
