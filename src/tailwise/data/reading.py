"""DATA, in any of its forms, into one checked manifest."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from tailwise.config import DataOptions
from tailwise.console import some_of
from tailwise.data.audit.account import ReadManifest, announce_contents
from tailwise.data.audit.scan import scan
from tailwise.data.entries import manifest_of
from tailwise.data.formats import open_data, with_detections
from tailwise.data.formats.base import SEVERAL_CLASSES, UNCONFIRMED, UNLABELLED, Reader, Reading
from tailwise.data.formats.listing import EMPTY_LABEL
from tailwise.data.manifest import Manifest
from tailwise.data.origin import Data, describe
from tailwise.data.paths.locations import whole_of
from tailwise.errors import TailwiseError

UNKNOWN_CLASS = "its class has no training image"


@dataclass
class PartToScore(ReadManifest):
    unsplit: bool = False  # DATA has no test or val split, so this is all of it


def read_training_data(
    data: Data,
    options: DataOptions,
    amend: Callable[[Manifest], None] | None = None,
    *,
    decoded_later: bool = False,
) -> Manifest:
    """All of DATA, less the held-out images that could not be scored fairly.

    `amend` may change the scanned manifest before its classes are counted. With `decoded_later`,
    the caller finds the damage that only decoding a large JPEG shows.
    """
    manifest, reader = _listed(data, options)
    _check(manifest, reader, data, decoded_later)
    if amend:
        amend(manifest)
    return with_classes(manifest, data)


def with_classes(manifest: ReadManifest, data: Data) -> Manifest:
    """Refuse DATA of fewer than two classes, and leave out what could not be scored."""
    classes = manifest.class_counts()
    if len(classes) < 2:
        announce_contents(manifest)
        found = f"only the class {some_of(list(classes))}" if classes else "no training images"
        hints = "".join(f" {warning}" for warning in manifest.warnings)
        raise TailwiseError(
            f"{_name(data)} has {found}. Give two classes or more, as DATA/<class>/<image> or as "
            f"a table.{hints}"
        )
    _skip_unscorable(manifest, classes)
    announce_contents(manifest)
    return manifest


def read_test_data(
    data: Data,
    options: DataOptions,
    classes: Collection[str],
    renamed: Mapping[str, str] = {},
    scanned: ReadManifest | None = None,
) -> PartToScore:
    """The part of DATA to score a model on: its test split, else its val split, else all of it.

    `renamed` has the model's names for DATA's classes. `scanned` is DATA, if it has been read.
    """
    manifest, reader = (scanned, None) if scanned else _listed(data, options)
    for entry in manifest.entries:
        entry.label = renamed.get(entry.label, entry.label)
    split = next((s for s in ("test", "val") if manifest.used(s)), "train")
    if unsplit := split == "train":
        for entry in manifest.entries:
            entry.split = split = "test"
    # The training part is read too, so that a copy of it is left out as it was in the run.
    if reader:
        _check(manifest, reader, data)
    _skip_unscorable(manifest, classes)
    manifest.entries = [entry for entry in manifest.entries if entry.split == split]
    announce_contents(manifest)
    if not manifest.used():
        raise TailwiseError(
            f"{_name(data)} has no image to score. Its labels must be among the model's classes "
            f"({some_of(list(classes))}), and its images new."
        )
    return PartToScore(**vars(manifest), unsplit=unsplit)


def _name(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else describe(data)


def _listed(data: Data, options: DataOptions) -> tuple[ReadManifest, Reader]:
    reading = Reading(options)
    reader = with_detections(open_data(data, reading), reading)
    return manifest_of(_name(data), reader, reading), reader


def _check(manifest: Manifest, reader: Reader, data: Data, decoded_later: bool = False) -> None:
    """Scan the files, and stop if so many are unusable that DATA was probably misread."""
    scan(manifest.entries, decoded_later=decoded_later)
    if not manifest.entries:
        remedy = " ".join(manifest.warnings) or "Expected DATA/<class>/<image>, or a table."
        raise TailwiseError(f"{_name(data)} has no images. {remedy}")
    usual = UNLABELLED, UNCONFIRMED, SEVERAL_CLASSES
    entries = [entry for entry in manifest.entries if entry.reason not in usual]
    skipped = [entry for entry in entries or manifest.entries if entry.reason]
    if skipped and len(skipped) > len(entries) - (len(skipped) if reader.lists_files else 1):
        reason = Counter(entry.reason for entry in skipped).most_common(1)[0][0]
        example = next(entry.path for entry in skipped if entry.reason == reason)
        remedy = reader.remedy()
        if "box" in reason:
            remedy = "Correct the boxes, or classify whole images with --boxes none"
        elif reason.startswith("split "):
            remedy = "Write train, val or test in the split column, or give --split-column none"
        elif reason == UNCONFIRMED:
            remedy = " ".join(manifest.warnings)
        elif reason == EMPTY_LABEL:
            remedy = "Remove the rows that have no label, or check --label-column"
        elif "pip install" in reason or "; " in reason:  # it carries its own remedy
            remedy = ""
        raise TailwiseError(
            f"{len(skipped):,} of the {len(manifest.entries):,} images in {_name(data)} cannot be "
            f"used; most often: {reason} ({example}). {remedy}".rstrip(". ")
            + "."
        )


def _skip_unscorable(manifest: Manifest, classes: Collection[str]) -> None:
    earlier: dict[str, str] = {}
    frames: dict[
        str, str
    ] = {}  # the first split that has a box of each image, or a frame of a clip
    for split in ("train", "val", "test"):
        entries = manifest.used(split)
        for entry in entries if split != "train" else ():
            if entry.pixel_digest in earlier:
                entry.reason = f"same pixels as an image in {earlier[entry.pixel_digest]}"
            elif frames and (other := frames.get(whole_of(entry.path))):
                entry.reason = f"another part of its image is in {other}"
            elif entry.label not in classes:
                entry.reason = UNKNOWN_CLASS
        frames = {whole: split for e in entries if (whole := whole_of(e.path)) != e.path} | frames
        earlier = {entry.pixel_digest: split for entry in entries} | earlier
