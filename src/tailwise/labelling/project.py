"""What `review` and `suggest` work on: a pool, a run that may not exist yet, and their labels."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import embed
from tailwise.collection.labels.amending import unamended
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import DataOptions, resolve
from tailwise.data.audit.scan import scan
from tailwise.data.inputs import Inputs
from tailwise.data.manifest import Entry, clean_text
from tailwise.data.origin import Several, paths_among
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.labelling.pool_reader import PoolReader, not_in_place
from tailwise.prediction.encoders import encoder_of
from tailwise.prediction.whole_frames import check_boxes
from tailwise.runs import run_folder
from tailwise.runs.outputs import check_outside
from tailwise.runs.run import Run, options_given
from tailwise.shell import command_line


@dataclass(frozen=True)
class Project:
    folder: Path  # of the run, or of the first one that will be trained
    run: Run | None
    pool: Inputs | None
    recipe: PathLike | None = None  # the options of the first run

    @classmethod
    def open(
        cls,
        first: Several,
        pool: Several | None,
        reading: DataOptions,
        out: PathLike | None = None,
        recipe: PathLike | None = None,
    ) -> "Project":
        """`first` is a run or, if it is none and there is no other `pool`, the pool."""
        if pool is not None or _is_a_run(first):
            assert isinstance(first, str | os.PathLike)
            if out or recipe:
                raise TailwiseError(
                    f"{'--out' if out else '--recipe'} is for a pool that has no run yet. Leave "
                    f"it out, or leave out {first}."
                )
            run = Run.open(first)
            return cls(run.folder, run, None if pool is None else Inputs(pool, reading))
        inputs, folder = Inputs(first, reading), Path(os.path.abspath(out or run_beside(first)))
        for source in paths_among(first):
            check_outside(folder, source)
        if folder.is_dir() and run_folder.is_finished(run_folder.current(folder)):
            console.note(f"Continuing with the run {folder}.")
            return cls(folder, Run.open(folder), inputs)
        if not run_folder.is_run(folder):
            run_folder.check_free(folder, resume=False, overwrite=False)
        return cls(folder, None, inputs, recipe)

    @property
    def labels(self) -> Path:
        """The labels file that it has, or the one that the page would begin."""
        return (self.run and self.run.newest_labels) or Run(self.folder).usual_labels

    def labels_file(self, path: PathLike | None = None) -> LabelsFile:
        path = path or self.labels
        return self.run.labels_file(path) if self.run else LabelsFile(path)

    def reader(self, history: LabelsFile, device: str) -> PoolReader:
        """Start the collection with the run's images. The reader's `read` adds the pool's."""
        if not self.run:
            reader = PoolReader(encoder := self._first_encoder(device), self.pool)
            reader.start(None, encoder.widths[0], history)
            return reader
        model, entries = self.run.model(), as_in_data(self.run)
        if self.pool:
            check_boxes(model, self.pool.has_boxes, self.pool.options)
        encoder = encoder_of(model.network, None, device)
        images = embed(encoder, [entry for entry in entries if not entry.reason])
        if len(images.classes) < 2 and any(not entry.origin for entry in self.run.entries):
            raise TailwiseError(
                f"The images that {self.run.path} was trained on have moved or changed. Put them "
                "back, or train again from where they are now."
            )
        if len(images) < 2 and not self.pool:
            again = command_line(["tailwise", "review", self.run.path, "THEIR_FOLDER"])
            raise TailwiseError(
                f"The images that {self.run.path} was trained on have moved. To find them again, "
                f"run: {again}"
            )
        found = [replace(entry) for entry in images.entries]
        scan(found, decoded_later=True, quiet=True)
        for entry, scanned in zip(images.entries, found, strict=True):
            entry.pixel_digest = scanned.pixel_digest
        reader = PoolReader(encoder, self.pool, entries)
        reader.start(images if len(images) > 1 else None, model.scorer.head.spec.features, history)
        return reader

    def _first_encoder(self, device: str) -> Encoder:
        options = resolve(options_given({}, self.recipe))
        from tailwise.learning.frozen_backbone import frozen_backbone
        from tailwise.learning.hardware import pick_device

        return frozen_backbone(options, pick_device(device)).encoder.with_tokens_of(())


def as_in_data(run: Run) -> list[Entry]:
    """Return a run's images with the labels that DATA gives, less added ones that have moved."""
    moved = not_in_place([entry for entry in run.entries if entry.origin == "added"])
    return [unamended(entry) for entry in run.entries if entry.path not in moved]


def class_names(given: str | Sequence[str]) -> list[str]:
    """Return one name or several as a list, with each spelt as a label would be."""
    names = [given] if isinstance(given, str) else given
    return [*dict.fromkeys(filter(None, map(clean_text, names)))]


def _is_a_run(given: Any) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    if not Path(given).is_dir():
        return Path(given).suffix == ".safetensors"
    return run_folder.is_run(run_folder.current(given))


def run_beside(pool: Any) -> Path:
    """Return the usual folder for the run of a pool that was labelled from nothing."""
    if not isinstance(pool, str | os.PathLike):
        return Path("run")
    whole = Path(os.path.abspath(pool))
    return whole.with_name(f"{whole.name if whole.is_dir() else whole.stem}-run")
