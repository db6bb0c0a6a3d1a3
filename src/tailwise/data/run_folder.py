"""The files of a run, and the rules that keep one from being lost."""

import shutil
import tomllib
from pathlib import Path

from tailwise.config import CONFIG_HEADER, RUNTIME_OPTIONS, Options, flag, to_toml
from tailwise.data.manifest import Manifest
from tailwise.errors import TailwiseError
from tailwise.files import write_text

CONFIG = "config.toml"
MANIFEST = "manifest.csv"
MODEL = "model.safetensors"  # written last: a run is finished when this exists
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
HELD_OUT = "held_out.csv"
DETAILS = "details.json"
HISTORY = "history.jsonl"
REPORT = "report.html"
CHECKPOINT = "checkpoint.pt"
TENSORBOARD = "tensorboard"

# What `compare` and `inspect` write besides.
TRIALS = "trials"
COMPARISON_CSV, COMPARISON_PAGE = "comparison.csv", "comparison.html"
RANK_CHART, LORENZ_CHART = "rank-frequency.svg", "lorenz.svg"

_RESULTS: tuple[str, ...] = (
    MODEL,
    METRICS,
    PREDICTIONS,
    HELD_OUT,
    DETAILS,
    HISTORY,
    REPORT,
    CHECKPOINT,
)
_RESULTS += (COMPARISON_CSV, COMPARISON_PAGE)


def is_finished(folder: Path) -> bool:
    return (folder / MODEL).exists()


def first_present(folder: Path) -> str | None:
    """A file that a run would replace, other than those that `inspect` left."""
    inspected = (folder / RANK_CHART).exists() and not (folder / CONFIG).exists()
    names = (
        n for n in (*_RESULTS, CONFIG, MANIFEST) if not (inspected and n in (MANIFEST, REPORT))
    )
    return next((name for name in names if (folder / name).exists()), None)


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse, before any work, to replace what the user has not given up."""
    if resume and overwrite:
        raise TailwiseError("--resume continues a run and --overwrite discards it. Give only one.")
    if overwrite or not (present := first_present(folder)):
        return
    if not _is_run(folder):
        raise TailwiseError(
            f"{folder} is not a run, but has a {present} that a run would replace. "
            "Choose another --out, or add --overwrite."
        )
    if is_finished(folder) and not resume:
        raise TailwiseError(
            f"{folder} holds a finished run. Choose another --out, or add --overwrite."
        )
    if has_work(folder) and not resume:
        raise TailwiseError(f"{folder} holds unfinished work. Add --resume, or --overwrite.")


def has_work(folder: Path) -> bool:
    return any((folder / name).exists() for name in (MODEL, CHECKPOINT, TRIALS))


def check_unchanged(folder: Path, options: Options, manifest: Manifest) -> None:
    """Refuse to continue work that was done with other options or data."""
    if not (folder / MANIFEST).exists():
        raise TailwiseError(f"Cannot resume {folder}: its {MANIFEST} is gone. Use --overwrite.")
    before, after = (
        {"lr": "unset"} | tomllib.loads(text)
        for text in ((folder / CONFIG).read_text(encoding="utf-8"), to_toml(options))
    )
    changes = [
        f"{flag(name)} was {before[name]!r} and is now {now!r}"
        for name, now in after.items()
        if name not in RUNTIME_OPTIONS and before.get(name, now) != now
    ]
    if changes:
        raise TailwiseError(
            f"Cannot resume {folder}: {'; '.join(changes)}. "
            f"Use --recipe {folder / CONFIG} to continue it, or --overwrite to start again."
        )
    if change := manifest.first_difference(folder / MANIFEST):
        raise TailwiseError(
            f"Cannot resume {folder}: the data has changed ({change}). "
            "Put it back, or use --overwrite to start again."
        )


def start(folder: Path, options: Options, manifest: Manifest) -> None:
    if _is_run(folder):
        for name in (TENSORBOARD, TRIALS):
            shutil.rmtree(folder / name, ignore_errors=True)
    for name in _RESULTS:
        (folder / name).unlink(missing_ok=True)
    write_text(folder / CONFIG, to_toml(options))
    manifest.write(folder / MANIFEST)


def tidy(folder: Path) -> None:
    """Remove what only an unfinished run needs, and what a killed one left half-written."""
    (folder / CHECKPOINT).unlink(missing_ok=True)
    for name in (*_RESULTS, CONFIG, MANIFEST):
        for leftover in folder.glob(f".{name}.*.partial"):
            leftover.unlink()


def _is_run(folder: Path) -> bool:
    config = folder / CONFIG
    return config.is_file() and config.read_bytes().startswith(CONFIG_HEADER.strip().encode())


def belongs_to_run(file: Path) -> bool:
    return file.name in (*_RESULTS, MANIFEST) and file.exists() and _is_run(file.parent)
