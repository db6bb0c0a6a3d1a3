"""The one reader of a run folder."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.renames import Renaming
from tailwise.config import Options, checked_options, read_recipe, stored_options, with_paths
from tailwise.data.groups.group_rule import GroupRule
from tailwise.data.manifest import Entry
from tailwise.data.paths.identities import identity_of
from tailwise.data.paths.locations import file_of
from tailwise.data.tables.spreadsheet import read_csv
from tailwise.errors import TailwiseError, first_line
from tailwise.files import PathLike, as_written, path_cell, read_json
from tailwise.model import older
from tailwise.model.model import Model
from tailwise.model.model_file import read_model
from tailwise.runs import run_folder
from tailwise.runs.run_folder import CONFIG, DETAILS, HELD_OUT, MANIFEST, MODEL, RESOLVED

_IMAGES_TRIED = 20


class Run:
    """A run folder, finished or not, or a model file by itself. Each file is read when needed.

    Every path that it gives is where that file is now, if the project has moved or been copied.
    """

    def __init__(self, path: PathLike) -> None:
        self.path, self.files = Path(path), run_folder.current(path)
        if not os.path.isdir(path) and self.path.name != MODEL:
            self.files = self.path  # the files beside such a model are not its own
        files = Path(os.path.abspath(self.files))
        # Where it stands, or will stand once it has moved in.
        self.folder = files.parent if files.name in run_folder.STAGES else files

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        """Refuses anything but a whole, finished run."""
        run = cls(path)
        whole = all((run.files / name).is_file() for name in (MANIFEST, DETAILS))
        if not (whole and run.has_config and run_folder.is_finished(run.files)):
            raise TailwiseError(
                f"{path} is not a finished run. Give the whole folder that `tailwise train` wrote."
            )
        return run

    @property
    def has_config(self) -> bool:
        return run_folder.is_run(self.files)

    @property
    def model_file(self) -> Path:
        return self.files / MODEL if self.files.is_dir() else self.path

    @property
    def inherited(self) -> dict[str, Any]:
        """The options that it was begun under, and that are no longer the defaults."""
        return dict(self._config["written"].get("inherited", {}))

    @cached_property
    def given(self) -> dict[str, Any]:
        """The options that the user gave."""
        given = {n: v for n, v in self._config.items() if n not in ("resolved", "written")}
        return with_paths(checked_options(given), self._absolute)

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """Every option that its release knew, with the value that was used."""
        return with_paths(self._config["resolved"], self._absolute)

    @cached_property
    def options(self) -> Options:
        return stored_options(self.resolved)

    @cached_property
    def data(self) -> str:
        """The path of its DATA, or the words that describe a frame."""
        return self.place_of(self._config["written"]["data"])

    @cached_property
    def group_rule(self) -> GroupRule | None:
        """How it told groups apart, whether that was given or found."""
        stored = self._config["written"].get("groups") if self.has_config else None
        return GroupRule(**stored) if stored else None

    @cached_property
    def entries(self) -> list[Entry]:
        return [Entry.of_row(row) for row in self.rows(MANIFEST)]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.files / run_folder.METRICS))

    @cached_property
    def details(self) -> dict[str, Any]:
        return dict(read_json(self.files / DETAILS))

    @property
    def shortcuts(self) -> list[dict[str, Any]]:
        """The shortcuts that training found. A model file by itself knows of none."""
        is_scored = (self.files / run_folder.METRICS).is_file()
        return list(self.metrics.get("shortcuts", ())) if is_scored else []

    @property
    def renamings(self) -> list[Renaming]:
        """Those of its labels file that the model has learnt."""
        labels = self.metrics.get("labels") if (self.files / run_folder.METRICS).is_file() else None
        return [(old, new) for old, new in (labels or {}).get("renamings", ())]

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        lines = (self.files / run_folder.HISTORY).read_text(encoding="utf-8").splitlines()
        return [json.loads(line) for line in lines]

    @property
    def predecessor(self) -> "Run | None":
        """The finished run that this one replaces, or else the one whose recipe it was given."""
        places = [self.folder] if self.files.name == run_folder.NEXT else []
        places.append(self.folder / run_folder.PREVIOUS)
        if follows := self._config["written"].get("follows"):
            places.append(Path(self.place_of(follows)))
        for place in places:
            with suppress(TailwiseError):
                if (run := Run.open(place)).files != self.files:
                    return run
        return None

    @property
    def is_from_labels(self) -> bool:
        """Whether its DATA is a labels file, so that all its images were picked from a pool."""
        return bool(self.options.labels) and Path(self.data).is_relative_to(self.options.labels)

    @property
    def usual_labels(self) -> Path:
        """Where the review page saves, for a run that has no labels file yet."""
        return Path(f"{self._home}-labels.csv")

    def relative(self, path: Path) -> str:
        """As seen from the run, so that the two can move together."""
        return path_cell(str(path), self._home)

    @property
    def saved_labels(self) -> Path | None:
        """Where the review page last saved. The file may be gone."""
        try:
            saved = (self.files / run_folder.LABELS_PATH).read_text("utf-8").removesuffix("\n")
        except OSError:
            return None
        homes = str(self._home), self._first_home or str(self._home)  # it may have moved alone
        places = [os.path.normpath(os.path.join(home, saved)) for home in homes]
        return Path(next(filter(os.path.exists, places), places[0]))

    @property
    def newest_labels(self) -> Path | None:
        """The labels file that the review page last saved in, or else the one it learnt from."""
        if (saved := self.saved_labels) and saved.exists():
            return saved
        if self.options.labels:
            return Path(self.options.labels)
        is_noted = self._config["written"].get("notes_labels", True)  # or it saved in one place
        return None if is_noted or not self.usual_labels.exists() else self.usual_labels

    def labels_file(self, path: PathLike, encoding: str = "", root: str = "") -> LabelsFile:
        """Open a labels file as this run reads it, with what it remembers of the rows."""
        if not self.has_config:
            return LabelsFile(path, encoding, root=root)
        options, memory = self.options, [*self.rows(run_folder.LABELS_READ)]
        return LabelsFile(path, encoding or options.encoding, memory, root or options.root)

    def model(self) -> Model:
        if not self.model_file.is_file():
            unfinished = (self.files / run_folder.CHECKPOINT).exists()
            remedy = "Finish its training with --resume" if unfinished else "Give a run folder"
            raise TailwiseError(f"There is no model at {self.model_file}. {remedy}.")
        model = read_model(self.model_file)
        written = self._config["written"] if self.has_config else {}
        older.complete(model, written, self._stored_rows(HELD_OUT), self._stored_rows(MANIFEST))
        return model

    def rows(self, table: str) -> Iterator[dict[str, str]]:
        """One of its tables, if it is there, row by row: it may have millions."""
        return (row | {"path": self.place_of(row["path"])} for row in self._stored_rows(table))

    def was_trained_on(self, data: str) -> bool:
        """Also if DATA was renamed, or its folder copied. Frames cannot be told apart."""
        if not (os.path.isabs(data) and os.path.isabs(self.data)):
            return data == self.data
        if os.path.exists(self.data):
            is_same = os.path.exists(data) and os.path.samefile(data, self.data)
            if is_same or not (os.path.isdir(data) and os.path.isdir(self.data)):
                return is_same
        old, new = (
            top if os.path.isdir(data) else os.path.dirname(top) for top in (self.data, data)
        )
        for entry in self.entries[:: 1 + len(self.entries) // _IMAGES_TRIED]:
            found = identity_of(new + entry.path.removeprefix(old))
            if found and found.digest == entry.digest:
                return True
        return False

    def place_of(self, stored: str) -> str:
        """A file that stands to the run as it did comes before the one at the stored path."""
        if not (then := self._first_home):
            return stored
        old, was = as_written(stored), as_written(then)
        if not old.is_absolute() or old.anchor != was.anchor:
            return stored
        shared = next(len(top.parts) for top in (old, *old.parents) if was.is_relative_to(top))
        steps = [os.pardir] * (len(was.parts) - shared) + [*old.parts[shared:]]
        moved = os.path.normpath(os.path.join(self._home, *steps))
        if os.path.exists(file_of(moved)):
            return moved
        return stored if os.path.exists(file_of(stored)) or shared < 2 else moved

    def _absolute(self, stored: str) -> str:
        return os.path.abspath(self.place_of(stored))

    @cached_property
    def _home(self) -> Path:
        return self.folder.parent if self.folder.name == run_folder.PREVIOUS else self.folder

    @cached_property
    def _first_home(self) -> str:
        """Empty unless the run was written somewhere else."""
        then = self._config["written"]["folder"] if self.has_config else ""
        return "" if then == str(self._home) else str(then)

    @cached_property
    def _config(self) -> dict[str, Any]:
        try:
            given = tomllib.loads((self.files / CONFIG).read_text("utf-8-sig"))
            if (self.files / RESOLVED).exists():
                return given | tomllib.loads((self.files / RESOLVED).read_text("utf-8-sig"))
        except ValueError as error:
            raise TailwiseError(
                f"The options in {self.files} are damaged ({first_line(error)}). Correct them."
            ) from error
        data = self.details["data"] if (self.files / DETAILS).exists() else ""
        return older.config(given, self._home, data, self._stored_rows(MANIFEST))

    def _stored_rows(self, table: str) -> Iterator[dict[str, str]]:
        return read_csv(self.files / table) if (self.files / table).is_file() else iter(())


def run_behind(recipe: PathLike | None) -> Run | None:
    """The run whose own config.toml this is, if any."""
    if recipe and Path(recipe).name == CONFIG and run_folder.is_run(Path(recipe).parent):
        return Run(Path(recipe).parent)
    return None


def options_given(keywords: Mapping[str, Any], recipe: PathLike | None) -> dict[str, Any]:
    """The caller's, over the recipe's, with absolute paths."""
    run = run_behind(recipe)
    given = run.given if run else checked_options(read_recipe(recipe)) if recipe else {}
    if run and run.is_from_labels:  # they were its DATA, and no part of the method
        given = {name: value for name, value in given.items() if name != "labels"}
    return with_paths(given | checked_options(keywords), os.path.abspath)
