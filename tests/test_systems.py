"""What other systems do, as far as it can be staged on this one."""

import errno
import multiprocessing
import shlex
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
import torch
from helpers import QUICK
from shortcuts import posix_only, train_only

import tailwise
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.learning import engine
from tailwise.runs import run_writing
from tailwise.shell import command_line
from tailwise.signals import passing_stops_on


@posix_only
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_that_refuses_locks(data, tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "refused")

    monkeypatch.setattr("fcntl.flock", refuse)
    with run_writing.locked(tmp_path), pytest.raises(tailwise.TailwiseError, match="Another"):
        train_only(data, tmp_path, **QUICK)
    assert train_only(data, tmp_path, **QUICK)["images"] == 40
    assert not list(tmp_path.glob("*.lock"))
    (labels := LabelsFile(tmp_path / "mine.csv")).append([Decision(str(data / "a.png"), "fox")])
    assert [decision.label for decision in labels.read()] == ["fox"]


def test_processes_can_be_started_from_a_notebook_and_wait_for_days(monkeypatch):
    monkeypatch.setattr("lightning_fabric.connector._IS_INTERACTIVE", True)
    monkeypatch.setattr(engine, "_spawn", lambda fabric, *_: fabric.strategy)
    strategy = engine.launch_on("cpu", 2, "float32", print)
    given = {}
    monkeypatch.setattr(
        "lightning_fabric.strategies.ddp._init_dist_connection", lambda *_, **k: given.update(k)
    )
    strategy.setup_environment()
    assert strategy.parallel_devices == [torch.device("cpu")] * 2
    assert given["timeout"] > timedelta(days=1)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("system", "stops"), [("linux", 1), ("win32", 2)])
def test_on_windows_only_a_second_ctrl_c_ends_the_others(monkeypatch, system, stops):
    child, ended = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,)), []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        passing = passing_stops_on()
    child.start()
    child.terminate = lambda: ended.append(stop)
    try:
        with passing:
            for stop in range(1, stops + 1):  # noqa: B007
                signal.raise_signal(signal.SIGINT)
    finally:
        child.kill()
    assert ended == [stops]


@pytest.mark.parametrize(
    ("word", "on_windows"),
    [
        (r"C:\runs\may", r"C:\runs\may"),
        ("my photos", '"my photos"'),
        ("R&D", '"R&D"'),
        ("^(s[01])|x", '"^(s[01])|x"'),
        ("it's", '"it\'s"'),
        ('a "b" & c', '"a ""b"" & c"'),
        ("D:\\my photos\\", subprocess.list2cmdline(["D:\\my photos\\"])),
        ("%PATH% x", '^%PATH^%" x"'),
        ("", '""'),
    ],
)
def test_a_printed_command_suits_the_systems_shell(monkeypatch, word, on_windows):
    monkeypatch.setattr(sys, "platform", "linux")
    assert shlex.split(command_line(["tailwise", word])) == ["tailwise", word]
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(["tailwise", word]) == f"tailwise {on_windows}"
