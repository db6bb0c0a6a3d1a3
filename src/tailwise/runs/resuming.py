"""Continuing the work in a run folder, if it was begun with the same options and data."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import EACH_METHODS_RATE, RUNTIME_OPTIONS, SIZED_OPTIONS, flag
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.origin import is_first_process
from tailwise.errors import TailwiseError
from tailwise.files import write_text
from tailwise.runs import run_folder
from tailwise.runs.run import Run
from tailwise.runs.run_folder import CONFIG, MANIFEST, MODEL, NEXT, OVERWRITING
from tailwise.runs.setup import Setup


@contextmanager
def overwriting(folder: Path, data: str, given: dict[str, Any], resume: bool) -> Iterator[bool]:
    """Yield whether this command may replace what `folder` holds.

    An --overwrite has no run to show until its features are computed. So it first leaves a note,
    by which the same command with --resume is known to continue it.
    """
    note = folder / OVERWRITING
    request = ascii(
        [data, sorted(item for item in given.items() if item[0] not in RUNTIME_OPTIONS)]
    )
    if resume:
        yield note.exists() and note.read_text("ascii") == request
    elif is_first_process() and (begun_in(folder) or run_folder.first_present(folder)):
        write_text(note, request)
        try:
            yield True
        except TailwiseError:  # a command that is refused leaves nothing
            note.unlink()
            raise
    else:
        yield True


def begun_in(folder: Path) -> list[Path]:
    """The folders that hold work for `folder`, the newest first."""
    replacement = [folder / NEXT] * (folder / NEXT / MANIFEST).exists()
    return replacement + [folder] * run_folder.has_work(folder)


def continuing(folder: Path, setup: Setup, trials: bool = False) -> Setup:
    """The setup of the work in `folder`, if there is any. Refuses other options or data.

    A setup that overwrites takes unfinished work that suits it, and otherwise starts again.
    """
    refusals = []
    for work in begun_in(folder):
        if setup.overwrites and (run_folder.is_finished(work) or not run_folder.is_run(work)):
            continue
        if not run_folder.is_run(work):
            raise TailwiseError(f"Cannot resume {folder}: it is not a run. Use --overwrite.")
        if trials and run_folder.is_finished(work):
            raise TailwiseError(f"{folder} holds a finished run. Choose another --out.")
        try:
            adopted = _adopted(Run(work), setup)
        except TailwiseError as error:
            refusals.append(error)
            continue
        if (work / MODEL).exists() and not run_folder.is_finished(work):
            console.warn(f"{work / MODEL} is damaged, so it is being trained again.")
        return adopted
    if setup.overwrites:
        return setup
    if refusals:
        raise refusals[0]
    # What another command had leave to replace, this one may not.
    if not run_folder.is_run(folder):
        run_folder.check_free(folder, resume=False, overwrite=False)
    return setup


def _adopted(run: Run, setup: Setup) -> Setup:
    """Another release or device might choose other bursts, splits and sizes, so take the run's."""
    refusal = f"Cannot resume {run.files}:"
    if not (run.files / MANIFEST).exists():
        raise TailwiseError(f"{refusal} its {MANIFEST} is gone. Use --overwrite.")
    unset = {name: run.resolved[name] for name in SIZED_OPTIONS if not getattr(setup.options, name)}
    inherited = {name: value for name, value in run.inherited.items() if name not in setup.given}
    options = replace(setup.options, **unset | inherited)
    for name in {"flip", "color"} - setup.given.keys() - run.given.keys():  # the run tested these
        options = replace(options, **{name: getattr(run.options, name)})
    before = asdict(run.options)
    changes = [
        f"{flag(name)} was {_shown(name, before[name])} and is now {_shown(name, now)}"
        for name, now in asdict(options).items()
        # An encoding matters only through the labels that it gives, which are compared below.
        if name in run.resolved.keys() - RUNTIME_OPTIONS - {"encoding"} and before[name] != now
    ]
    if changes:
        raise TailwiseError(
            f"{refusal} {'; '.join(changes)}. "
            f"Use --recipe {run.files / CONFIG} to continue it, or --overwrite to start again."
        )
    held_out_here = options.mode != "frozen" and not setup.manifest.used("val")
    earlier = [entry for entry in run.entries if not entry.reason]
    for entry in earlier if held_out_here else ():
        entry.held_out = entry.split == "val"
    if run.group_rule:
        run.group_rule.name_groups(setup.manifest)
    elif setup.manifest.group_rule:  # the release that began it did not look for groups
        for entry in setup.manifest.entries:
            entry.group = ""
    if change := _first_difference(earlier, setup.manifest.used()):
        raise TailwiseError(
            f"{refusal} the data has changed ({change}). "
            "Put it back, or use --overwrite to start again."
        )
    return replace(setup, options=options, manifest=_as_before(earlier, setup.manifest), work=run)


def _shown(name: str, value: object) -> str:
    return "unset" if (name, value) == ("lr", EACH_METHODS_RATE) else repr(value)


def _as_given(entry: Entry) -> tuple[str, ...]:
    return entry.digest, entry.label, "train" if entry.held_out else entry.split, entry.group


def _first_difference(earlier: list[Entry], now: list[Entry]) -> str | None:
    """Moving the images is no change."""
    if Counter(map(_as_given, earlier)) == Counter(map(_as_given, now)):
        return None
    old, new = (Counter((e.digest, e.label) for e in entries) for entries in (earlier, now))
    for entries, extra, how in (
        (now, new - old, "new, changed or relabelled"),
        (earlier, old - new, "gone"),
    ):
        if path := next((e.path for e in entries if (e.digest, e.label) in extra), None):
            return f"{path} is {how}"
    return "the images' groups or splits are different"


def _as_before(earlier: list[Entry], manifest: Manifest) -> Manifest:
    """In the earlier order too, since that decides the batches."""
    waiting = defaultdict(list)
    for entry in reversed(manifest.used()):
        waiting[_as_given(entry)].append(entry)
    used = (
        replace(
            waiting[_as_given(e)].pop(),
            split=e.split,
            held_out=e.held_out,
            fold=e.fold,
            burst=e.burst,
            unit=e.unit,
        )
        for e in earlier
    )
    return replace(manifest, entries=[e if e.reason else next(used) for e in manifest.entries])
