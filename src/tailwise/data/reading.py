"""DATA, in any of its forms, into one checked manifest."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

from tailwise.config import DataOptions
from tailwise.console import some_of
from tailwise.data.cifar import is_cifar, read_cifar
from tailwise.data.folders import read_folder
from tailwise.data.image_table import read_table
from tailwise.data.lists import is_list_file, read_lists
from tailwise.data.manifest import Manifest
from tailwise.data.origin import Data
from tailwise.data.run_folder import MANIFEST
from tailwise.data.scan import scan
from tailwise.data.tables import TABLE_SUFFIXES
from tailwise.errors import TailwiseError
from tailwise.files import PathLike

UNKNOWN_CLASS = "its class has no training image"


def read_training_data(
    data: PathLike,
    options: DataOptions,
    amend: Callable[[Manifest], None] | None = None,
    *,
    decoded_later: bool = False,
) -> Manifest:
    """All of DATA, less the held-out images that could not be scored fairly.

    `amend` may change the scanned manifest before its classes are counted. With `decoded_later`,
    the caller finds the damage that only decoding a large JPEG shows.
    """
    manifest = _checked(_listed(data, options), data, decoded_later)
    if amend:
        amend(manifest)
    classes = manifest.class_counts()
    if len(classes) < 2:
        found = f"only the class {some_of(list(classes))}" if classes else "no training images"
        raise TailwiseError(
            f"{data} has {found}. Give two classes or more, as DATA/<class>/<image> or as a table."
        )
    _skip_unscorable(manifest, classes)
    return manifest


def read_test_data(data: PathLike, options: DataOptions, classes: Collection[str]) -> Manifest:
    """The part of DATA to score a model on: its test split, else its val split, else all of it."""
    manifest = _listed(data, options)
    split = next((s for s in ("test", "val") if manifest.used(s)), "train")
    if split == "train":
        for entry in manifest.entries:
            entry.split = split = "test"
    # The training part is read too, so that a copy of it is left out as it was in the run.
    _skip_unscorable(_checked(manifest, data), classes)
    manifest.entries = [entry for entry in manifest.entries if entry.split == split]
    if not manifest.used():
        raise TailwiseError(
            f"{data} has no image to score. Its labels must be among the model's classes "
            f"({some_of(list(classes))}), and its images new."
        )
    return manifest


def check_outside(out: Path, data: Data) -> None:
    """Refuse an output folder that is none, or that would change the input."""
    target = out.resolve()
    if target.exists() and not target.is_dir():
        raise TailwiseError(f"--out {out} is a file. Give a folder.")
    if not isinstance(data, str | os.PathLike):
        return
    source = Path(data).resolve()
    if target.is_relative_to(source) or source == target / MANIFEST:
        raise TailwiseError(
            f"--out {out} would write into the input, {data}. Choose another place."
        )


def _listed(data: PathLike, options: DataOptions) -> Manifest:
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise TailwiseError(f"{data} does not exist. Give a folder of class folders, or a table.")
    if is_cifar(path):
        return read_cifar(path, options.imbalance_factor)
    if options.imbalance_factor > 1:
        raise TailwiseError(
            "--imbalance-factor applies to CIFAR archives. For other data, draw a subset with "
            "tailwise.metrics.long_tailed_subset."
        )
    if path.is_dir():
        if options.path_column or options.label_column or options.group_column:
            raise TailwiseError(
                f"{data} is a folder, so it has no columns. Give the table instead."
            )
        return read_folder(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise TailwiseError(f"Cannot read {data}. Give a folder, or a CSV, TSV or xlsx table.")
    return (read_lists if is_list_file(path, options) else read_table)(path, options)


def _checked(manifest: Manifest, data: PathLike, decoded_later: bool = False) -> Manifest:
    scan(manifest.entries, decoded_later=decoded_later)
    skipped = [entry for entry in manifest.entries if entry.reason]
    from_table = not os.path.isdir(data)
    if skipped and len(skipped) > len(manifest.entries) - (len(skipped) if from_table else 1):
        reason = Counter(entry.reason for entry in skipped).most_common(1)[0][0]
        example = next(entry.path for entry in skipped if entry.reason == reason)
        remedy = "Check the columns, and --root" if from_table else "Expected DATA/<class>/<image>"
        raise TailwiseError(
            f"{len(skipped):,} of the {len(manifest.entries):,} images in {data} cannot be used; "
            f"most often: {reason} ({example}). {remedy}."
        )
    if not manifest.entries:
        raise TailwiseError(f"{data} has no images. Expected DATA/<class>/<image>, or a table.")
    return manifest


def _skip_unscorable(manifest: Manifest, classes: Collection[str]) -> None:
    earlier: dict[str, str] = {}
    for split in ("train", "val", "test"):
        entries = manifest.used(split)
        for entry in entries if split != "train" else ():
            if entry.pixel_digest in earlier:
                entry.reason = f"same pixels as an image in {earlier[entry.pixel_digest]}"
            elif entry.label not in classes:
                entry.reason = UNKNOWN_CLASS
        earlier = {entry.pixel_digest: split for entry in entries} | earlier
