"""`tailwise train` in a child process, which replaces the run only when the new one is complete."""

import os
import secrets
import threading
from collections import deque
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.review_page.messages import Json
from tailwise.review_page.run_results import Results, model_id
from tailwise.review_page.training_process import TrainingProcess
from tailwise.runs import run_folder, run_writing
from tailwise.shell import command_line

_LINES_KEPT = 12
_SECONDS_BEFORE_STANDBY = 10  # a glance at the page should not load PyTorch


class Retraining:
    """What changed is read from the run and the one that it replaced, whoever trained them."""

    def __init__(self, folder: Path, labels: Path, recipe: PathLike | None = None) -> None:
        """`recipe` has the options of the first run, if there is none yet."""
        self.folder, self._labels, self._recipe = folder, labels, recipe
        self.run = Results(folder)
        self._change = self._compare(self.run)
        self._lock = threading.RLock()
        self._child: TrainingProcess | None = None
        self._standby: TrainingProcess | None = None
        self._follower: threading.Thread | None = None
        self._timer: threading.Timer | None = None
        self._step: Json | None = None
        self._failure: Json | None = None
        self._stopping = False

    def state(self) -> Json:
        with self._lock:
            if not self._child:
                self._notice_new_run()
            obstacle, command = self._plan()
            progress = {"step": self._step, "outcome": self._failure or self._change}
            plan = {"obstacle": obstacle, "command": command}
            return progress | plan | {"offers_thorough": self.run.could_be_thorough}

    def keep_warm(self) -> None:
        """From now until `close`, keep a process ready for the next retrain."""
        self._timer = threading.Timer(_SECONDS_BEFORE_STANDBY, self._stand_by)
        self._timer.daemon = True
        self._timer.start()

    def start(self, thorough: bool = False) -> None:
        self._wait_for_report()
        with self._lock:
            if self._child:
                return
            self._notice_new_run()
            if obstacle := self._plan()[0]:
                raise TailwiseError(obstacle)
            if self._standby and self._standby.status is not None:
                self._drop_standby()
            self._child, self._standby = self._standby or TrainingProcess(), None
            self._step, self._failure, self._stopping = {"title": "Starting"}, None, False
            task = (
                self._child,
                [*self._arguments(self._data), *(["--thorough"] if thorough else [])],
            )
            self._follower = threading.Thread(target=self._follow, args=task, daemon=True)
            self._follower.start()

    def stop(self) -> None:
        with self._lock:
            child, self._stopping = self._child, True
        if child:
            child.stop()

    def close(self) -> None:
        """Stop any training, and leave no process behind."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            self._drop_standby()
        self.stop()
        self._wait_for_report()

    def go_back(self, run_id: str) -> None:
        """From that run only, so that a second request does not undo the first."""
        self._wait_for_report()
        with self._lock:
            if run_id == model_id(self.folder):
                run_writing.go_back(self.folder, may_repeat=False)
                run_writing.note_labels(self.folder, self._labels)

    def _stand_by(self) -> None:
        with self._lock, suppress(OSError):
            if self._timer and not (self._standby or self._child) and os.path.isabs(self._data):
                self._standby = TrainingProcess()

    def _drop_standby(self) -> None:
        if self._standby:
            self._standby.discard()
        self._standby = None

    def _wait_for_report(self) -> None:
        """A finished training still holds the run's folder while it draws the report."""
        with self._lock:
            follower = None if self._child else self._follower
        if follower:
            follower.join()

    def _follow(self, child: TrainingProcess, arguments: list[str]) -> None:
        said: deque[Json] = deque(maxlen=_LINES_KEPT)
        events = child.train(self.folder, arguments)
        for event in takewhile(lambda event: event["event"] != "trained", events):
            if event["event"] == "progress":
                self._step = {name: event[name] for name in ("title", "done", "total")}
            else:
                self._step = {"title": "Training"}
                said.append(event)
        with self._lock:
            self._child = self._step = None
            if not self._notice_new_run() and not self._stopping:
                failure = _failure(child.status or 0, list(said))
                self._failure = {"id": secrets.token_hex(4), "failure": failure}
        for _ in events:  # of the report
            pass
        if self._timer:
            self.keep_warm()

    def _notice_new_run(self) -> bool:
        if model_id(self.folder) in ("", self.run.id):
            return False
        try:
            earlier, self.run = self.run, Results(self.folder)
        except (OSError, TailwiseError):  # its files are still moving in
            return False
        first = self.run.first() | {"id": self.run.id, "warnings": self.run.warnings}
        self._change, self._failure = self._compare(self.run) if earlier.id else first, None
        return True

    def _compare(self, run: Results) -> Json | None:
        previous = run_folder.current(self.folder) / run_folder.PREVIOUS
        if not run.id or not run_folder.is_finished(previous):
            return None
        try:
            return run.since(Results(previous)) | {"id": run.id, "warnings": run.warnings}
        except (OSError, TailwiseError):  # a damaged earlier run must not keep the page shut
            return None

    @property
    def _data(self) -> str:
        """Where everything was learnt from labels, the labels file is DATA."""
        opened = self.run.opened
        return self.run.data if opened and not opened.is_from_labels else str(self._labels)

    def _arguments(self, data: str) -> list[str]:
        recipe = (
            run_folder.current(self.folder) / run_folder.CONFIG if self.run.id else self._recipe
        )
        places = ["--recipe", recipe] if recipe else []
        places += ["--labels", self._labels, "--out", self.folder]
        return ["train", data, *map(str, places), "--overwrite"]

    def _plan(self) -> tuple[str, str]:
        """What keeps this page from retraining, if anything, and how to do it by hand."""
        afterwards = "This page will then show what changed."
        if not os.path.isabs(self._data):
            recipe = str(self.folder / run_folder.CONFIG)
            return (
                f"This run was trained on {self.run.data}, which only your own program has. "
                f"Run this there. {afterwards}",
                f"tailwise.train(frame, {str(self.folder)!r}, recipe={recipe!r}, "
                f"labels={str(self._labels)!r}, overwrite=True)",
            )
        if self._data == self.run.data and not os.path.exists(self._data):
            return (
                f"This run was trained on {self.run.data}, which is no longer there. Put it back, "
                f"or run this with its new place as DATA. {afterwards}",
                command_line(["tailwise", *self._arguments("DATA")]),
            )
        if not self._labels.exists():
            return "Label some images first.", ""
        return "", command_line(["tailwise", *self._arguments(self._data)])


def _failure(status: int, said: list[Json]) -> str:
    if status < 0:
        return f"Training was ended by signal {-status}. The machine may have run out of memory."
    ours = [event for event in said if event["event"] == "error"]
    return (
        "\n".join(event["text"] for event in ours or said)
        or f"Training ended with status {status}."
    )
