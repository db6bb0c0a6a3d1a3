"""tailwise review"""

import os
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tailwise import console
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import data_options
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Data
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.labelling.pool_reader import open_gallery
from tailwise.prediction.options import PredictOptions
from tailwise.review_page.opening import opened_in_browser
from tailwise.review_page.serving import ADDRESS, listen, serving
from tailwise.runs import run_writing
from tailwise.runs.run import Run
from tailwise.shell import command_line
from tailwise.signals import handling_stops

# A head start, so that the first screen is not chosen from a handful of images.
_SECONDS_FOR_POOL = 3


def review(
    run: PathLike,
    pool: Data | Sequence[PathLike] | None = None,
    *,
    labels: PathLike | None = None,
    gap: float | None = None,
    port: int | None = None,
    browser: bool = True,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Serve a page for labelling `pool`, checking its answers and correcting the run's labels.

    Prints the page's link, and serves until interrupted. Returns `labels`, the labels file's path,
    and `images`, the number of images that it has a decision about.
    """
    with served(run, pool, labels, port, device, options, gap) as (link, file):
        stopped = threading.Event()
        remote = "SSH_CONNECTION" in os.environ
        opening = opened_in_browser(link) if browser and not remote else nullcontext()
        with handling_stops(stopped.set), opening:
            _announce(link, file.path, remote)
            while not stopped.wait(0.5):  # on Windows, an endless wait would not hear Ctrl-C
                pass
    return {"labels": str(file.path), "images": len(file.read())}


@contextmanager
def served(
    run: PathLike,
    pool: Any,
    labels: PathLike | None,
    port: int | None,
    device: str,
    options: Mapping[str, Any],
    gap: float | None = None,
) -> Iterator[tuple[str, LabelsFile]]:
    """Yields the page's link and its labels file. The pool is read while the page is in use."""
    reading, trained, inputs = data_options(options), Run.open(run), None
    answering = PredictOptions(gap=gap, device=device)
    if pool is not None:
        inputs = Inputs(pool, reading)
    with listen(port, trained.folder) as listener, ExitStack() as ending:
        file = _labels_file(trained, labels)

        from tailwise.review_page.checking import Checking
        from tailwise.review_page.label_book import LabelBook
        from tailwise.review_page.retraining import Retraining
        from tailwise.review_page.routes import application

        noted = partial(run_writing.note_labels, trained.folder, file.path)
        with explain_exhaustion():
            gallery, fill = open_gallery(trained, inputs, device, file.read())
        book, retrainer = (
            LabelBook(gallery, file, inputs is not None, noted),
            Retraining(trained.folder, file.path),
        )
        token, stopped = secrets.token_hex(16), threading.Event()
        again = command_line(["tailwise", "review", os.fspath(run), "POOL"])
        checking = Checking(book, trained.folder, inputs, answering)
        app = application(
            book, retrainer, checking, {"run": trained.folder.name, "command": again}, token
        )
        read = partial(book.read_pool, partial(fill, stop=stopped.is_set))
        (reader := threading.Thread(target=read, daemon=True)).start()
        for last_first in (fill.warn_of_failures, reader.join, retrainer.stop, stopped.set):
            ending.callback(last_first)
        reader.join(_SECONDS_FOR_POOL)
        with serving(app, listener):
            yield f"http://{ADDRESS}:{listener.getsockname()[1]}/?token={token}", file


def _labels_file(run: Run, given: PathLike | None) -> LabelsFile:
    """The one that was asked for, or else the run's own, or else a new one beside the run."""
    earlier = run.newest_labels
    file = LabelsFile.of(run, given or earlier or run.usual_labels)
    # The table of DATA itself is no labels file: the page would write in it.
    for what, home in {"the run folder": run.folder, "the training data": Path(run.data)}.items():
        if file.path.resolve().is_relative_to(home.resolve()):
            raise TailwiseError(
                f"The page would save labels in {what}, as {file.path}. "
                f"Give --labels a file outside it, such as {run.usual_labels}."
            )
    file.check_writable()
    if earlier:
        _keep_earlier_labels(LabelsFile.of(run, earlier), file, bool(given))
    return file


def _keep_earlier_labels(earlier: LabelsFile, file: LabelsFile, given: bool) -> None:
    """Retraining uses only `file`, and must not silently forget what the run has learnt."""
    if not (earlier.path.exists() or file.path.exists()):
        raise TailwiseError(
            f"The run was trained with the labels in {earlier.path}, which is no longer there. "
            f"Put it back, or give --labels its new place{f', not {file.path}' * given}."
        )
    if earlier.path.resolve() == file.path.resolve():
        return
    if not file.path.exists():
        file.append(earlier.read())
        console.note(f"{file.path} starts with the run's labels, copied from {earlier.path}.")
    elif lost := {d.path for d in earlier.read()} - {d.path for d in file.read()}:
        console.warn(
            f"Retraining will use {file.path}, which lacks {console.counted(len(lost), 'label')} "
            f"from the run's own {earlier.path}. To keep both, put them in one folder and give "
            "that as --labels."
        )


def _announce(link: str, labels: Path, remote: bool) -> None:
    console.note(f"Labels are saved in {labels}. Open this link, and press Ctrl-C here to end:")
    print(link, flush=True)
    if remote:
        port = urlsplit(link).port
        tunnel = f"ssh -N -L {port}:{ADDRESS}:{port} THIS_MACHINE"
        console.note(f"To reach it from your own computer, first run there: {tunnel}")
