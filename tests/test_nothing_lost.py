"""A kill or a failed write, at any step of any command, leaves the old result or the new one."""

import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import pytest
from faults import before_each_change, contents, failing_at, states_after_a_kill
from helpers import FIXTURES, write_folder
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.config import resolve
from tailwise.data.reading import read_training_data
from tailwise.files import write_text
from tailwise.learning.loop.journal import Journal
from tailwise.runs import run_folder, run_writing
from tailwise.runs.resuming import continuing
from tailwise.runs.run import Run
from tailwise.runs.setup import Setup

PX = {"backbone": "pixels", "image_size": 4, "head": "cosine", "epochs": 1}
OLD = FIXTURES / "format-1"
FULL = OSError(errno.ENOSPC, "No space left on device")
USERS = ["notes.txt", "trials/mine.csv", "tensorboard/events.out.tfevents.1.mine", "folds/1.csv"]


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("few"), {"a": 6, "b": 3})


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(OLD / "run", tmp_path / "out")


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def whole_run(folder):
    return visible(run_folder.current(folder))


def predict_to(name, **options):
    return lambda data, out: tailwise.predict(OLD / "run", data, out / name, **options)


def predict_more(prior):
    def command(data, out):
        tables = {"groups": out / "g.parquet", "counts": out / "c.csv", "sort_into": out / prior}
        pattern = r"-(\d)"
        tailwise.predict(
            OLD / "run", data, out / "p.xlsx", prior=prior, group_pattern=pattern, **tables
        )

    return command


def suggest_to(count):
    def suggest(data, out):
        if not (run := out.with_name("run")).exists():
            train_only(OLD / "photos", run, **PX)
        tailwise.suggest(run, data, out / "s.csv", count=count)

    return suggest


def copy_old_run(data, out):
    shutil.copytree(OLD / "run", out, dirs_exist_ok=True)


@dataclass
class Row:
    """Both commands take the data and the folder to write in."""

    before: Callable
    command: Callable
    together: bool = False  # whether all the files must be of one result, or each only whole


COMMANDS = {
    "train": Row(copy_old_run, lambda data, out: train_only(data, out, overwrite=True, **PX), True),
    "compare": Row(
        copy_old_run,
        lambda data, out: tailwise.compare(
            data, out, methods=["focal"], seeds=1, overwrite=True, **PX
        ),
        together=True,
    ),
    "predict": Row(predict_to("p.csv"), predict_to("p.csv", prior="train")),
    "predict-jsonl": Row(predict_to("p.jsonl"), predict_to("p.jsonl", prior="train")),
    "predict-more": Row(predict_more("balanced"), predict_more("train")),
    "embed": Row(
        lambda data, out: tailwise.embed(data, out / "f.npz", backbone="pixels", image_size=4),
        lambda data, out: tailwise.embed(data, out / "f.npz", backbone="pixels", image_size=5),
    ),
    "suggest": Row(suggest_to(1), suggest_to(2)),
    "inspect": Row(lambda _, out: tailwise.inspect(OLD / "photos", out), tailwise.inspect),
    "evaluate": Row(
        lambda _, out: tailwise.evaluate(OLD / "run", OLD / "photos", out=out),
        lambda _, out: tailwise.evaluate(OLD / "run", OLD / "photos", out=out, prior="train"),
    ),
    "export": Row(
        lambda _, out: (out / "m.onnx").touch(),
        lambda _, out: tailwise.export(OLD / "pixels.safetensors", out / "m.onnx"),
    ),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(name, few, tmp_path):
    row, out = COMMANDS[name], tmp_path / "out"
    out.mkdir()
    row.before(few, out)
    before, written = visible(out), []

    def note_writes(event, paths):
        written.extend(paths if event == "open" else [])

    def command():
        row.command(few, out)

    states = states_after_a_kill(out, command, tmp_path / "states", note_writes)
    after = visible(out)
    assert before != after
    assert contents(out) == after
    # A result that is never opened for writing cannot be left half-written.
    assert written
    assert not {out / file for file in (*before, *after)} & set(written)
    for state in states:
        if row.together:
            assert whole_run(state) in (before, after)
        for file in before.keys() & after.keys():
            assert (state / file).read_bytes() in (before[file], after[file])


@pytest.mark.parametrize("name", ["predict", "predict-jsonl"])
def test_a_failed_write_at_any_step_leaves_the_old_file(name, few, tmp_path):
    COMMANDS[name].before(few, tmp_path)
    before = contents(tmp_path)
    for step in range(3):
        with failing_at(tmp_path, step, FULL), pytest.raises(TailwiseError, match="disk is full"):
            COMMANDS[name].command(few, tmp_path)
        assert contents(tmp_path) == before


@pytest.fixture(scope="module")
def replace_run(few, tmp_path_factory):
    """What train does to its folder, with the training left out, and the files that result."""
    options = resolve(PX)
    setup = Setup(str(few), PX, options, read_training_data(few, options))

    def replace(folder, resume=False):
        with run_writing.locked(folder):
            found = setup
            with suppress(TailwiseError):
                found = continuing(folder, setup) if resume else setup
            work = run_writing.start(folder, found)
            for name in ("metrics.json", "tensorboard/events.out.tfevents.2.tailwise"):
                write_text(work / name, "new")
            run_writing.finish(folder, work)

    replace(fresh := tmp_path_factory.mktemp("fresh"))
    return replace, placeless(contents(fresh))


def placeless(files):
    """A run records its own folder."""
    return {name: b"" if name == "resolved.toml" else data for name, data in files.items()}


def small_run(folder):
    """Few files, so that there are few steps."""
    leave_out = shutil.ignore_patterns("*.html", "*.csv", "details.json", "history.jsonl")
    shutil.copytree(OLD / "run", folder, ignore=leave_out)
    return contents(folder)


@pytest.mark.parametrize("error", [FULL, KeyboardInterrupt()], ids=["full", "ctrl-c"])
def test_a_failure_at_any_step_of_replacing_a_run_can_be_resumed(replace_run, tmp_path, error):
    replace, new = replace_run
    for step in count():
        old = small_run(out := tmp_path / str(step))
        with failing_at(out, step, error) as failed, suppress(type(error)):
            replace(out)
        if not failed:
            break
        both = new | {f"previous-run/{name}": data for name, data in old.items()}
        assert placeless(whole_run(out)) in (old, both), failed
        replace(out, resume=True)
        assert placeless(contents(out)) == both, failed
    assert step > 30


def test_readers_follow_a_run_that_was_killed_while_moving_in(few, old, tmp_path):
    def stop_at_the_model(event, paths):
        if event == "os.rename" and paths[-1] == old / "model.safetensors":
            raise KeyboardInterrupt

    with before_each_change(old, stop_at_the_model), pytest.raises(KeyboardInterrupt):
        train_only(few, old, overwrite=True, **PX)
    assert tailwise.load(old).classes == ["a", "b"]
    model = Run(old).model_file.read_bytes()
    train_only(few, old, resume=True, **PX)
    assert (old / "model.safetensors").read_bytes() == model
    assert not [*old.glob(".*")]


def test_a_file_that_is_open_elsewhere_leaves_the_old_run_in_place(few, old):
    def as_windows_does(event, paths):
        if event in ("os.rename", "os.remove") and old / "report.html" in paths:
            raise PermissionError(errno.EACCES, "in use", str(old / "report.html"))

    with before_each_change(old, as_windows_does), pytest.raises(TailwiseError, match=r"rt\.html"):
        train_only(few, old, overwrite=True, **PX)
    assert visible(old) == whole_run(old) == contents(OLD / "run")
    train_only(few, old, resume=True, **PX)
    assert tailwise.load(old).classes == ["a", "b"]


def test_a_run_that_fails_leaves_the_old_one_and_the_users_files(few, old):
    for name in USERS:
        write_text(old / name, "mine")
    before = contents(old)
    with pytest.raises(TailwiseError, match="finite"):
        train_only(few, old, overwrite=True, lr=1e38, **PX | {"epochs": 3})
    assert visible(old) == before
    tailwise.compare(few, old, methods=["focal"], seeds=1, overwrite=True, **PX)
    assert (old / "trials/focal-seed-0/result.json").exists()
    train_only(few, old, overwrite=True, **PX)
    kept = {f"previous-run/{name}" for name in contents(OLD / "run")}
    assert contents(old).keys() == before.keys() - {"report.html"} | kept | {
        "resolved.toml",
        "held_out.npy",
    }
    assert all((old / name).read_text() == "mine" for name in USERS)


def test_an_interrupted_overwrite_resumes(few, old, monkeypatch):
    def save_then_fail(journal, state):
        save(journal, state)
        raise FULL

    save = Journal.save
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", save_then_fail)
        with pytest.raises(TailwiseError, match="checkpoint is intact"):
            train_only(few, old, overwrite=True, **PX)
    assert visible(old) == contents(OLD / "run")
    # The old run's own options still find the old run.
    assert train_only(OLD / "photos", old, recipe=old / "config.toml", resume=True)
    assert visible(old) == contents(OLD / "run")
    train_only(few, old, resume=True, **PX)
    assert tailwise.load(old).classes == ["a", "b"]


def test_a_full_disk_promises_no_checkpoint_before_the_first(few, tmp_path, monkeypatch):
    def fail(*_):
        raise FULL

    monkeypatch.setattr(Journal, "save", fail)
    with pytest.raises(TailwiseError, match="disk is full") as raised:
        train_only(few, tmp_path, **PX)
    assert "checkpoint" not in str(raised.value)


def test_a_truncated_model_is_not_finished(old):
    os.truncate(old / "model.safetensors", (old / "model.safetensors").stat().st_size - 1)
    train_only(OLD / "photos", old, recipe=old / "config.toml", resume=True)
    assert tailwise.load(old).classes == ["ant", "bee", "cat"]


_WRITER = """
import sys, pathlib
from tailwise.runs.run_writing import locked
from tailwise.files import replacing
out = pathlib.Path(sys.argv[1])
with locked(out), replacing(out / "mine.csv") as scratch:
    scratch.write_text("half")
    print(flush=True)
    input()
"""


def test_a_second_writer_is_refused_and_a_dead_one_leaves_nothing(few, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _WRITER, tmp_path], **pipes) as first:
        first.stdout.readline()
        for command in (tailwise.train, tailwise.compare):
            with pytest.raises(TailwiseError, match="Another tailwise command"):
                command(few, tmp_path, overwrite=True, **PX)
        write_text(tmp_path / "other.txt", "")
        assert len([*tmp_path.glob(".*.partial")]) == 1
        first.kill()
    train_only(few, tmp_path, **PX)
    assert os.name != "posix" or not [*tmp_path.glob(".*")]


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(TailwiseError):
        train_only(tmp_path / "absent", tmp_path / "runs/first", **PX)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("name", "mine"),
    [("a.csv", b"path,label\nx,y\n"), ("a.csv", b"\xff\xfe\x00"), ("a.jsonl", b"3\n")],
)
def test_predict_replaces_only_predictions(cli, few, tmp_path, name, mine):
    (out := tmp_path / name).write_bytes(mine)
    command = ["predict", OLD / "pixels.safetensors", few, "--out", out]
    status, _, errors = cli(*command)
    assert (status, out.read_bytes()) == (2, mine)
    assert "--overwrite" in errors
    assert cli(*command, "--overwrite")[0] == cli(*command)[0] == 0


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *[("predict", "p.csv"), ("predict-more", "c.csv"), ("suggest", "s.csv")],
        *[("evaluate", "predictions.csv"), ("inspect", "manifest.csv"), ("export", "m.onnx")],
    ],
)
def test_a_result_that_someone_has_changed_is_never_replaced(name, file, few, tmp_path):
    (out := tmp_path / "out").mkdir()
    COMMANDS[name].command(few, out)
    with (out / file).open("ab") as opened:
        opened.write(b"my note")
    before = contents(out)
    with pytest.raises(TailwiseError, match="overwrite=True"):
        COMMANDS[name].command(few, out)
    assert contents(out) == before
