"""What train and compare do before any model is loaded."""

import importlib.util
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.collection.labels.amending import apply_labels
from tailwise.collection.labels.as_data import is_labels_file, labelled_images
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.renames import names_after, renamings_in
from tailwise.config import NONE, DataOptions, flag, resolve
from tailwise.data.audit.diagnosis import diagnose
from tailwise.data.manifest import Manifest, clean_text
from tailwise.data.origin import Data, describe, is_first_process
from tailwise.data.reading import read_training_data, with_classes
from tailwise.data.taxonomy.taxonomy_table import taxonomy_for
from tailwise.errors import TailwiseError
from tailwise.model.background import background_among
from tailwise.prediction.writers.sorting import note_as_training_data
from tailwise.runs import run_folder
from tailwise.runs.outputs import check_outside
from tailwise.runs.resuming import begun_in, overwriting
from tailwise.runs.run import Run
from tailwise.runs.setup import Setup

_KEPT = (*(option.name for option in fields(DataOptions)), "labels", "background", "taxonomy")
_GROUPING = {"group_column", "group_pattern"}


def read(data: Data, out: Path, given: dict[str, Any], resume: bool, like: Run | None) -> Setup:
    """DATA, checked and under its labels file. `like` is the run whose options were given."""
    check_outside(out, data)
    with overwriting(out, describe(data), given, resume) as overwrites:
        # With nothing to continue, --resume reads DATA as the first attempt did.
        works = [] if overwrites else begun_in(out)
        setup = _read(data, out, given, works, like, resume and run_folder.has_work(out))
    if is_first_process():
        _announce(setup)
        note_as_training_data(setup.manifest.used())
    return replace(setup, overwrites=overwrites, follows=str(like.folder) if like else "")


def _read(
    data: Data,
    out: Path,
    given: dict[str, Any],
    works: list[Path],
    like: Run | None,
    compared: bool,
) -> Setup:
    """`works` are the folders whose options for reading DATA this command continues with."""
    resume = bool(works)
    runs = [Run(work) for work in works or [out] if run_folder.is_run(work)]
    if replaced := next((run for run in runs if run.was_trained_on(describe(data))), None):
        given = _kept_from(replaced, given, resume) | given
    if not resume and "labels" not in given:
        given = given | _labels_of(like, describe(data))
        if "labels" not in given and runs and is_first_process():
            _warn_of_labels_left_behind(runs[0], describe(data))
    # A run that an earlier release began on such a table read it as any other.
    from_labels = _is_labels_file(data, given) and not (
        resume and replaced and not replaced.is_from_labels
    )
    options = resolve(given := {"labels": describe(data)} | given if from_labels else given)
    if options.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise TailwiseError("--tensorboard needs the 'tensorboard' extra: pip install tensorboard")
    if options.unlabelled and not os.path.exists(options.unlabelled):
        raise TailwiseError(
            f"--unlabelled {options.unlabelled} does not exist. Give a folder or a table of images."
        )

    rows: list[Decision] = []

    def amend(manifest: Manifest) -> None:
        if options.labels:
            rows.extend(apply_labels(manifest, options, replaced or like))

    # Resuming compares the usable images with the earlier ones before any is decoded again.
    decoded_later = options.mode == "frozen" and not compared
    if from_labels:
        manifest = with_classes(labelled_images(amend), data)
    else:
        manifest = read_training_data(data, options, amend, decoded_later=decoded_later)
    classes, renamed = [*manifest.class_counts()], names_after(renamings_in(rows))
    if (background := clean_text(options.background)) in renamed.keys() - classes:
        options = replace(options, background=renamed[background])
    background_among(classes, options.background)  # refuses a wrong one now
    taxonomy = taxonomy_for(manifest, options, renamed)
    return Setup(describe(data), given, options, manifest, taxonomy=taxonomy, label_rows=rows)


def _is_labels_file(data: Data, given: dict[str, Any]) -> bool:
    """Tell whether DATA is what the page or `suggest` wrote, and no other labels lie over it."""
    if not (labels := given.get("labels")):
        return is_labels_file(data, resolve(given))
    reading = DataOptions(encoding=given.get("encoding", ""))
    return Path(describe(data)).is_relative_to(labels) and is_labels_file(data, reading)


def describe_data(setup: Setup) -> dict[str, Any]:
    """What the pages say of DATA. The images that tailwise held out count as training images."""
    given = [replace(e, split="train") if e.held_out else e for e in setup.manifest.entries]
    diagnosis = diagnose(replace(setup.manifest, entries=given), setup.options.shots)
    return {"data": setup.data, "diagnosis": diagnosis}


def _kept_from(earlier: Run, given: dict[str, Any], resume: bool) -> dict[str, Any]:
    """How the same DATA was read and corrected, where nothing else is asked for now."""
    kept = {name: earlier.given[name] for name in _KEPT if name in earlier.given}
    if not resume and (labels := earlier.newest_labels):
        kept["labels"] = str(labels)
    settled = given.keys() | (_GROUPING if _GROUPING & given.keys() else set())
    kept = {name: value for name, value in kept.items() if name not in settled}
    said = [f"{flag(name)} {value}" for name, value in kept.items() if value not in ("", NONE)]
    if said and not resume and is_first_process():
        console.note(
            f"Keeping from the run that this replaces: {', '.join(said)}. "
            "To drop one, give it again with the value none, or with its default."
        )
    return kept


def _labels_of(like: Run | None, data: str) -> dict[str, Any]:
    """A run's recipe does not name the labels that the page has saved for it since."""
    if not (like and (labels := like.newest_labels) and like.was_trained_on(data)):
        return {}
    if is_first_process():
        console.note(f"Using the labels saved for {like.folder}: --labels {labels}.")
    return {"labels": str(labels)}


def _warn_of_labels_left_behind(replaced: Run, data: str) -> None:
    labels = replaced.newest_labels or replaced.saved_labels
    if labels and not (labels.exists() and labels.is_relative_to(data) and replaced.is_from_labels):
        cause = "this is other DATA" if labels.exists() else "that file is gone"
        console.warn(
            f"The run that this replaces had labels in {labels}. They are not used, since {cause}. "
            "To use them, give --labels their place."
        )


def _announce(setup: Setup) -> None:
    diagnosis = diagnose(setup.manifest, setup.options.shots)
    console.note(
        f"{diagnosis['images']:,} training images in {len(diagnosis['classes']):,} classes, "
        f"imbalance factor {diagnosis['imbalance_factor']:,.1f}."
    )
    for warning in diagnosis["warnings"]:
        console.warn(warning)
