"""tailwise review"""

import os
import secrets
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack
from urllib.parse import urlsplit

from tailwise import console
from tailwise.calling import takes
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import DataOptions, data_options
from tailwise.data.origin import Several
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import DataKeywords
from tailwise.labelling.project import Project, class_names
from tailwise.prediction.options import PredictOptions
from tailwise.review_page.handle import Review
from tailwise.review_page.opening import opened_in_browser
from tailwise.review_page.serving import ADDRESS, listen, serving
from tailwise.runs import run_writing
from tailwise.runs.run import Run
from tailwise.runs.run_folder import belongs_to_run
from tailwise.shell import command_line
from tailwise.signals import handling_stops

# A head start, so that the first screen is not chosen from a handful of images.
_SECONDS_FOR_POOL = 3


@takes(DataOptions)
def review(
    run: Several,
    pool: Several | None = None,
    *,
    out: PathLike | None = None,
    classes: str | Sequence[str] = (),
    recipe: PathLike | None = None,
    labels: PathLike | None = None,
    gap: float | None = None,
    port: int | None = None,
    browser: bool = True,
    wait: bool | None = None,
    device: str = "auto",
    **options: Unpack[DataKeywords],
) -> Review:
    """Serve a page for labelling `pool`, checking its answers and correcting the run's labels.

    With no run yet, give only the pool. The page then trains the first run, in `out`.

    With `wait`, which is the default outside a notebook, it prints the page's link and serves until
    interrupted. Otherwise it returns at once, and the result's `stop()` ends the page.
    """
    project = Project.open(run, pool, data_options(options), out, recipe)
    Review.stop_for(project.folder)
    remote, stopped = "SSH_CONNECTION" in os.environ, threading.Event()
    with ExitStack() as starting:
        names = class_names(classes)
        link, file = starting.enter_context(served(project, labels, port, device, gap, names))
        if browser and not remote:
            starting.enter_context(opened_in_browser(link))
        page = Review(project.folder, link, file, starting.pop_all())
    if not (wait or (wait is None and not _in_notebook())):
        _announce(link, file.path, remote, "call .stop() on the result")
        return page
    with page, handling_stops(stopped.set):
        _announce(link, file.path, remote, "press Ctrl-C here")
        while not stopped.wait(0.5):  # on Windows, an endless wait would not hear Ctrl-C
            pass
    return page


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel") or "marimo" in sys.modules


@contextmanager
def served(
    project: Project,
    labels: PathLike | None,
    port: int | None,
    device: str,
    gap: float | None = None,
    names: Sequence[str] = (),
) -> Iterator[tuple[str, LabelsFile]]:
    """Yields the page's link and its labels file. The pool is read while the page is in use."""
    folder, answering = project.folder, PredictOptions(gap=gap, device=device)
    if names and not project.pool:
        raise TailwiseError("--classes looks for images in a pool. Give a folder of them too.")
    with listen(port, folder) as listener, ExitStack() as ending:
        file = _labels_file(project, labels)

        from tailwise.review_page.checking import Checking
        from tailwise.review_page.label_book import LabelBook
        from tailwise.review_page.retraining import Retraining
        from tailwise.review_page.routes import application
        from tailwise.review_page.searching import Searching

        with explain_exhaustion():
            reader = project.reader(file, device)
        retrainer, stopped = Retraining(folder, file.path, project.recipe), threading.Event()
        book = LabelBook(reader, retrainer.run, partial(run_writing.note_labels, folder, file.path))
        checking = Checking(book, folder, project.pool, answering)
        searching, token = Searching(book, names, device, stopped), secrets.token_hex(16)
        shown = os.fspath(project.run.path if project.run else folder)
        about = {"run": folder.name, "command": command_line(["tailwise", "review", shown, "POOL"])}
        app = application(book, retrainer, checking, searching, about, token)
        reading = threading.Thread(target=book.read_pool, args=(stopped.is_set,), daemon=True)
        reading.start()
        for last_first in (reader.warn_of_failures, reading.join, searching.join, retrainer.close):
            ending.callback(last_first)
        ending.callback(stopped.set)
        retrainer.keep_warm()
        reading.join(_SECONDS_FOR_POOL)
        while reading.is_alive() and not len(reader.collection):  # no queue can be made of nothing
            reading.join(0.1)
        if names:
            searching.start()
        with serving(app, listener):
            yield f"http://{ADDRESS}:{listener.getsockname()[1]}/?token={token}", file


def _labels_file(project: Project, given: PathLike | None) -> LabelsFile:
    """The one that was asked for, or else the run's own, or else a new one beside the run."""
    run, file = project.run, project.labels_file(given)
    # The table of DATA itself is no labels file: the page would write in it.
    homes = {"the run folder": project.folder}
    homes |= {"the training data": Path(run.data)} if run and not run.is_from_labels else {}
    homes |= {"another run": file.path} if belongs_to_run(file.path) else {}
    for what, home in homes.items():
        if file.path.resolve().is_relative_to(home.resolve()):
            raise TailwiseError(
                f"The page would save labels in {what}, as {file.path}. "
                f"Give --labels a file outside it, such as {Run(project.folder).usual_labels}."
            )
    file.check_writable()
    if (run and run.newest_labels) or project.labels.exists():
        _keep_earlier_labels(project.labels_file(), file, bool(given))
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
        renames = [row for row in earlier.rows() if row.renames]
        file.append([*renames, *earlier.read()])
        console.note(f"{file.path} starts with the run's labels, copied from {earlier.path}.")
    elif lost := {d.path for d in earlier.read()} - {d.path for d in file.read()}:
        console.warn(
            f"Retraining will use {file.path}, which lacks {console.counted(len(lost), 'label')} "
            f"from the run's own {earlier.path}. To keep both, put them in one folder and give "
            "that as --labels."
        )


def _announce(link: str, labels: Path, remote: bool, ending: str) -> None:
    console.note(f"Labels are saved in {labels}. Open this link, and {ending} to end:")
    print(link, flush=True)
    if remote:
        port = urlsplit(link).port
        tunnel = f"ssh -N -L {port}:{ADDRESS}:{port} THIS_MACHINE"
        console.note(f"To reach it from your own computer, first run there: {tunnel}")
