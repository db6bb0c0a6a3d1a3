"""tailwise review"""

import os
import secrets
import shlex
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import Options, data_options, resolve
from tailwise.data import run_folder
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Data
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike, read_json
from tailwise.labelling.labels_file import LabelsFile
from tailwise.review_page.serving import ADDRESS, listen, serving
from tailwise.training.signals import handling_stops
from tailwise.workflows._pool import open_gallery

_NEEDED = (run_folder.MANIFEST, run_folder.DETAILS)


def review(
    run: PathLike,
    pool: Data | None = None,
    *,
    labels: PathLike | None = None,
    port: int | None = None,
    browser: bool = True,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Serve a page for labelling `pool` and correcting the run's labels, until interrupted.

    Prints the page's link. Returns `labels`, the labels file's path, and `images`, the number of
    images that it has a decision about.
    """
    reading, folder = data_options(options), _finished_run(run)
    file = _labels_file(folder, labels)
    inputs = None if pool is None else Inputs([Path(pool)], reading)
    with listen(port) as listener:
        from tailwise.review_page.desk import Desk
        from tailwise.review_page.retraining import Trainer
        from tailwise.review_page.routes import application

        with explain_exhaustion():
            gallery, fill = open_gallery(folder, inputs, device)
        desk, trainer = Desk(gallery, file, bool(inputs)), Trainer(folder, file.path)
        token, stopped = secrets.token_hex(16), threading.Event()
        again = shlex.join(["tailwise", "review", os.fspath(run), "POOL"])
        app = application(desk, trainer, {"run": folder.name, "command": again}, token)
        reader = threading.Thread(target=desk.read_pool, args=(lambda: fill(stop=stopped.is_set),))
        try:
            with handling_stops(stopped.set), serving(app, listener) as server:
                reader.start()
                _announce(listener.getsockname()[1], token, file.path, browser)
                while server.is_alive() and not stopped.is_set():
                    server.join(0.2)
        finally:
            stopped.set()
            trainer.stop()
        reader.join()
    fill.warn_of_failures()
    return {"labels": str(file.path), "images": len(file.read())}


def _finished_run(run: PathLike) -> Path:
    place = Path(os.path.abspath(run))
    folder = place.parent if place.name == run_folder.MODEL and place.is_file() else place
    files = run_folder.current(folder)
    whole = folder.is_dir() and all((files / name).is_file() for name in _NEEDED)
    if not (whole and run_folder.is_run(files) and run_folder.is_finished(files)):
        raise TailwiseError(
            f"{run} is not a finished run. Give the whole folder that `tailwise train` wrote."
        )
    return folder


def _labels_file(run: Path, given: PathLike | None) -> LabelsFile:
    """The one that was asked for, or else the run's own, or else a new one beside the run."""
    files = run_folder.current(run)
    trained = resolve({}, files / run_folder.CONFIG)
    file = LabelsFile(given or trained.labels or f"{run}-labels.csv", trained.encoding)
    data = read_json(files / run_folder.DETAILS)["data"]
    # The table of DATA itself is no labels file: the page would write in it.
    for what, home in {"the run folder": run, "the training data": Path(data)}.items():
        if file.path.resolve().is_relative_to(home.resolve()):
            raise TailwiseError(
                f"The page would save labels in {what}, as {file.path}. "
                f"Give --labels a file outside it, such as {run}-labels.csv."
            )
    file.check_writable()
    if trained.labels:
        _keep_earlier_labels(trained, file, bool(given))
    return file


def _keep_earlier_labels(trained: Options, file: LabelsFile, given: bool) -> None:
    """Retraining uses only `file`, and must not silently forget what the run has learnt."""
    earlier = LabelsFile(trained.labels, trained.encoding)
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


def _announce(port: int, token: str, labels: Path, browser: bool) -> None:
    link = f"http://{ADDRESS}:{port}/?token={token}"
    console.note(f"Labels are saved in {labels}. Open this link, and press Ctrl-C here to end:")
    print(link, flush=True)
    if "SSH_CONNECTION" in os.environ:
        tunnel = f"ssh -N -L {port}:{ADDRESS}:{port} THIS_MACHINE"
        console.note(f"To reach it from your own computer, first run there: {tunnel}")
    elif browser:
        threading.Thread(target=_open, args=(link,), daemon=True).start()


def _open(link: str) -> None:
    with suppress(webbrowser.Error):
        # Without a desktop, Python would pick a text browser, which takes over the terminal.
        if type(webbrowser.get()) is not webbrowser.GenericBrowser or "BROWSER" in os.environ:
            webbrowser.open(link)
