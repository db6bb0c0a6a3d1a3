"""Changing a run folder so that nothing is lost.

A run that would replace anything is made in a folder of its own, and moves in when it is complete.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path

import tomli_w

from tailwise import console
from tailwise.collection.labels.decisions import remember
from tailwise.data.groups.found_groups import rule_to_keep
from tailwise.errors import TailwiseError
from tailwise.files import write_text
from tailwise.locking import holding
from tailwise.model.model_file import FORMAT_VERSION
from tailwise.runs import run_folder
from tailwise.runs.run import Run
from tailwise.runs.run_folder import (
    BACK,
    COMPLETE,
    CONFIG,
    LABELS_PATH,
    LABELS_READ,
    MANIFEST,
    MODEL,
    NEXT,
    OVERWRITING,
    PREVIOUS,
    REPORT,
    RESOLVED,
    REVERTED,
)
from tailwise.runs.setup import Setup

_LOCK = ".tailwise.lock"
_COPIES, _REPLACED = ".copies", ".replaced"  # in a stage, while it moves in
_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def locked(folder: Path, first_process: bool = True) -> Iterator[None]:
    """Keep other commands from writing in `folder`. The system frees a dead process's lock."""
    if not first_process:
        yield
        return
    made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    with ExitStack() as cleanup:
        for path in reversed(made):
            cleanup.callback(_remove_if_empty, path)
        folder.mkdir(parents=True, exist_ok=True)
        taken = (
            f"Another tailwise command is writing in {folder}. "
            "Wait for it to end, or choose another --out."
        )
        try:
            cleanup.enter_context(holding(folder / _LOCK, 0, taken))
        except OSError as error:
            if error.errno not in _CANNOT_WRITE:  # a finished run may be on a read-only disk
                raise
        else:
            cleanup.callback(_remove_lock, folder)
            if (stage := run_folder.current(folder)) != folder:
                _move_in(stage)
            shutil.rmtree(folder / BACK, ignore_errors=True)
            if not (folder / NEXT / MANIFEST).exists():
                shutil.rmtree(folder / NEXT, ignore_errors=True)
        yield


def start(folder: Path, setup: Setup) -> Path:
    """Begin a run. Returns the folder to write it in, which `finish` takes afterwards."""
    work = setup.work.files if setup.work else _begin(folder, setup)
    (folder / OVERWRITING).unlink(missing_ok=True)
    return work


def _begin(folder: Path, setup: Setup) -> Path:
    _remove(folder / NEXT)
    # Only what `inspect` wrote, or a run that got nowhere, is written over directly.
    cheap = run_folder.is_run(folder) or not run_folder.first_present(folder)
    names = {path.name for path in run_folder.own_files(folder)}
    cheap = cheap and names <= {CONFIG, RESOLVED, LABELS_READ, MANIFEST, REPORT}
    work = folder if cheap else folder / NEXT
    written = {"format": FORMAT_VERSION, "folder": os.path.abspath(folder), "data": setup.data}
    if setup.follows not in ("", written["folder"]):
        written["follows"] = setup.follows
    if rule := rule_to_keep(setup.manifest.group_rule, setup.options, setup.manifest.used()):
        written["groups"] = asdict(rule)
    write_text(work / CONFIG, run_folder.CONFIG_HEADER + tomli_w.dumps(setup.given))
    write_text(
        work / RESOLVED, tomli_w.dumps({"resolved": asdict(setup.options), "written": written})
    )
    (work / LABELS_READ).unlink(missing_ok=True)
    if setup.label_rows:
        remember(work / LABELS_READ, setup.label_rows)
    setup.manifest.write(work / MANIFEST)
    return work


def finish(folder: Path, work: Path) -> None:
    """Make the complete results in `work` the run that `folder` holds, and keep the one before."""
    with suppress(OSError):  # leftovers are no reason to fail
        tidy(work)
    if work == folder:
        return
    _remove(work / PREVIOUS)
    if earlier := next(filter(run_folder.is_finished, (folder, folder / PREVIOUS)), None):
        _duplicate_run(earlier, work / PREVIOUS)
    (work / COMPLETE).touch()
    _move_in(work, undoable=True)


def go_back(folder: Path, may_repeat: bool = True) -> None:
    """Swap a run with the one that it replaced. An unfinished retraining stays as it is.

    With `may_repeat`, a swap that was interrupted is completed instead.
    """
    with locked(folder):
        if may_repeat and (folder / REVERTED).exists():
            console.note("Completed the revert that was interrupted.")
        else:
            _stage_previous(folder)
            finish(folder, folder / BACK)
    (folder / REVERTED).unlink(missing_ok=True)


def _stage_previous(folder: Path) -> None:
    if not run_folder.is_finished(folder / PREVIOUS):
        raise TailwiseError(
            f"{folder} holds no earlier model. Give a run that `train --overwrite` replaced."
        )
    _duplicate_run(folder / PREVIOUS, folder / BACK)
    # What the page has saved since is no part of the model that is being put aside.
    later, known = Run(folder), Run(folder / PREVIOUS).newest_labels
    if (saved := later.saved_labels) and str(known or "") in ("", later.options.labels):
        write_text(folder / BACK / LABELS_PATH, f"{later.relative(saved)}\n")


def note_labels(folder: Path, labels: Path) -> None:
    """Say where the review page saves, so that the next training finds it."""
    with suppress(OSError):  # a run on a read-only disk cannot be replaced either
        if (run := Run(folder)).has_config and run.newest_labels != labels:
            write_text(run.files / LABELS_PATH, f"{run.relative(labels)}\n")


def _duplicate_run(source: Path, target: Path) -> None:
    for file in run_folder.own_files(source):
        _duplicate(file, target / file.relative_to(source))


def tidy(folder: Path) -> None:
    """Remove what only unfinished training needs, and what a killed run left half-written."""
    names = [path.name for path in run_folder.own_files(folder)] + [run_folder.CHECKPOINT]
    partial = [path for name in names for path in folder.glob(f".{name}.*.partial")]
    partial += folder.glob(f"{run_folder.FOLDS}/**/.*.partial")
    _delete([*partial, *run_folder.checkpoints(folder)], folder)


def _move_in(work: Path, undoable: bool = False) -> None:
    """The stage keeps its files to the end, so a reader has one whole run throughout."""
    folder, reverting = work.parent, work.name == BACK
    names = [path.relative_to(work) for path in _files_in(work)]
    names.sort(key=lambda name: name == Path(MODEL))
    changed: list[Path] = []
    try:
        own = [*run_folder.own_files(folder), *run_folder.own_files(folder / PREVIOUS)]
        stale = [path.relative_to(folder) for path in own]
        for aside in (_COPIES, _REPLACED):
            _remove(work / aside)
        for name in names:
            _duplicate(work / name, work / _COPIES / name)
        for name in {*stale, *names}:
            if (folder / name).is_file():
                _duplicate(folder / name, work / _REPLACED / name)
        for name in (*(name for name in stale if name not in names), *names):
            if name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (work / _COPIES / name).replace(folder / name)
            else:
                _delete([folder / name], folder)
            changed.append(name)
    except OSError as error:
        if undoable:
            _put_back(work, changed)
            (work / COMPLETE).unlink()
        if not isinstance(error, PermissionError):
            raise
        how = "" if reverting else " with --resume in place of --overwrite"
        raise TailwiseError(
            f"The run is ready, but {error.filename2 or error.filename} could not be replaced. "
            "Close any program that has it open, and check its permissions. "
            f"Then repeat the command{how}."
        ) from error
    if reverting:
        (work / COMPLETE).replace(folder / REVERTED)
    else:
        (folder / REVERTED).unlink(missing_ok=True)
        (work / COMPLETE).unlink()
    with suppress(OSError):  # the next command tries again
        _remove(work)


def _put_back(work: Path, names: list[Path]) -> None:
    folder = work.parent
    for name in names:
        if (old := work / _REPLACED / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            old.replace(folder / name)
        else:
            _delete([folder / name], folder)


def _files_in(work: Path) -> list[Path]:
    return [
        path
        for path in sorted(work.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(work).parts)
    ]


def _duplicate(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # memory sticks and some network disks have no hard links
        shutil.copyfile(source, target)
        # A model's date tells the review page which of two is the newer.
        os.utime(target, ns=(source.stat().st_mtime_ns,) * 2)


def _delete(files: Iterable[Path], folder: Path) -> None:
    """Remove files, and the folders inside `folder` that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
        for parent in takewhile(lambda path: path != folder, file.parents):
            _remove_if_empty(parent)


def _remove(tree: Path) -> None:
    if tree.exists():
        # First, so that what a kill leaves does not look like a run to continue.
        (tree / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(tree)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove_lock(folder: Path) -> None:
    with suppress(OSError):  # on Windows it is open, and the library removes it
        (folder / _LOCK).unlink()
