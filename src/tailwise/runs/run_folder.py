"""The files of a run, and which of them to trust. `Run` reads them; `run_writing` changes them."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from tailwise.errors import TailwiseError
from tailwise.files import PathLike

CONFIG = "config.toml"  # the options that were given
CONFIG_HEADER = "# The options of a tailwise run. Pass this file to --recipe to repeat it.\n"
RESOLVED = "resolved.toml"  # all options as they were worked out, and where the run was written
LABELS_PATH = "labels-path.txt"  # where the review page saves labels that the run has not learnt
LABELS_READ = "labels-read.csv"  # what each row of the labels file was taken to mean
PREVIOUS = "previous-run"  # the run that this one replaced
MANIFEST = "manifest.csv"
MODEL = "model.safetensors"  # written last: a run is finished when this is whole
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
HELD_OUT = "held_out.csv"
HELD_OUT_LOGITS = "held_out.npy"
DETAILS = "details.json"
HISTORY = "history.jsonl"
REPORT = "report.html"
CHECKPOINT = "checkpoint.pt"
FOLDS = "folds"  # the checkpoints of cross-validation
TENSORBOARD = "tensorboard"
EVENTS_SUFFIX = ".tailwise"  # tells our TensorBoard files from a user's

NEXT = ".next-run"  # where a run that will replace another is made
BACK = ".reverted-run"  # where the earlier run is put together again, by `revert`
STAGES = (NEXT, BACK)
COMPLETE = ".complete"  # in a stage: it is now the run, although its files may not all have moved
REVERTED = ".reverted"  # the runs are swapped, but the `revert` that did it has not ended
OVERWRITING = ".overwriting"  # what an --overwrite was asked for, until it has begun its run

# What `compare` and `inspect` write besides.
TRIALS, TRIAL_RESULT = "trials", "result.json"
COMPARISON_CSV, COMPARISON_PAGE = "comparison.csv", "comparison.html"
RANK_CHART, LORENZ_CHART = "rank-frequency.svg", "lorenz.svg"
INSPECTION = (RANK_CHART, LORENZ_CHART, REPORT, MANIFEST)

_RESULTS: tuple[str, ...] = (
    MODEL,
    METRICS,
    PREDICTIONS,
    HELD_OUT,
    HELD_OUT_LOGITS,
    DETAILS,
    HISTORY,
    REPORT,
    CHECKPOINT,
)
_RESULTS += (COMPARISON_CSV, COMPARISON_PAGE, LABELS_PATH, LABELS_READ)


_FOLD_FILES = (f"{FOLDS}/**/*.pt", f"{FOLDS}/**/{HISTORY}")


def current(run: PathLike) -> Path:
    """The folder that holds the files of `run`, which may also name its model file.

    That is the run's own folder, unless a replacement was cut short while moving in.
    """
    folder = Path(run) if Path(run).is_dir() else Path(run).parent
    return next((folder / name for name in STAGES if (folder / name / COMPLETE).exists()), folder)


def is_finished(folder: Path) -> bool:
    try:
        with safe_open(folder / MODEL, "numpy"):  # checks the file's length against its header
            return True
    except (OSError, SafetensorError):
        return False


def is_run(folder: Path) -> bool:
    config = folder / CONFIG
    return config.is_file() and config.read_bytes().startswith(CONFIG_HEADER.strip().encode())


def has_work(folder: Path) -> bool:
    if any((folder / name).exists() for name in (MODEL, CHECKPOINT)):
        return True
    return is_run(folder) and bool(checkpoints(folder) or _trial_files(folder))


def checkpoints(folder: Path) -> list[Path]:
    """What only unfinished training needs."""
    return [path for pattern in (CHECKPOINT, *_FOLD_FILES) for path in folder.glob(pattern)]


def own_files(folder: Path) -> list[Path]:
    """The files that a run has written here, or would replace. Anything else is the user's."""
    files = [folder / name for name in (*_RESULTS, MANIFEST, CONFIG, RESOLVED)]
    if is_run(folder):
        files = [*checkpoints(folder), *_trial_files(folder), *_events(folder), *files]
    return [path for path in dict.fromkeys(files) if path.is_file()]


def _trial_files(folder: Path) -> list[Path]:
    homes = [home for home in folder.glob(f"{TRIALS}/*-seed-[0-9]*") if home.is_dir()]
    files = [home / name for home in homes for name in (TRIAL_RESULT, HISTORY)]
    return [*filter(Path.exists, files), *(path for home in homes for path in checkpoints(home))]


def _events(folder: Path) -> list[Path]:
    pattern = f"{TENSORBOARD}/events.out.tfevents.*"
    events = [*folder.glob(pattern), *folder.glob(f"{TRIALS}/*-seed-[0-9]*/{pattern}")]
    marked = [path for path in events if path.name.endswith(EVENTS_SUFFIX)]
    # The first release did not mark its files.
    plotted = b"tensorboard = true" in (folder / CONFIG).read_bytes()
    return marked or (events if plotted else [])


def first_present(folder: Path) -> str | None:
    """A file that a run would replace, other than those that `inspect` left."""
    inspected = (folder / RANK_CHART).exists() and not (folder / CONFIG).exists()
    names = (
        n
        for n in (*_RESULTS, CONFIG, RESOLVED, MANIFEST)
        if not (inspected and n in (MANIFEST, REPORT))
    )
    return next((name for name in names if (folder / name).exists()), None)


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse, before any work, to replace what the user has not given up."""
    if resume and overwrite:
        raise TailwiseError(
            "--resume continues a run and --overwrite starts again. Give only one: --resume "
            "alone also continues an --overwrite that was interrupted."
        )
    if overwrite or (resume and is_run(folder / NEXT)) or not (present := first_present(folder)):
        return
    if not is_run(folder):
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


def belongs_to_run(file: Path) -> bool:
    return file.name in (*_RESULTS, MANIFEST) and file.exists() and is_run(file.parent)
