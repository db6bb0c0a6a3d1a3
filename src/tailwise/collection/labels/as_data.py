"""A labels file as DATA. It is a history of decisions, so it cannot be read as a plain table."""

import os
from collections.abc import Callable
from dataclasses import asdict

from tailwise.collection.labels.amending import apply_labels
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.sheet import COLUMNS
from tailwise.config import NONE, DataOptions, resolve
from tailwise.console import counted
from tailwise.data.audit.account import ReadManifest
from tailwise.data.manifest import Manifest
from tailwise.data.origin import Data, describe


def is_labels_file(data: Data, options: DataOptions) -> bool:
    """Tell whether the page or `suggest` wrote it. Naming another column makes it a plain table."""
    named = {options.path_column, options.label_column, options.group_column, options.split_column}
    named -= {"", NONE, *COLUMNS}
    path = describe(data)
    return not named and os.path.isabs(path) and LabelsFile(path, options.encoding).is_ours()


def labelled_images(amend: Callable[[Manifest], object]) -> ReadManifest:
    """List the images that `amend` adds to an empty manifest."""
    amend(manifest := ReadManifest([], read_as="labels of a pool", groups_read="no groups"))
    if groups := {entry.group for entry in manifest.used()} - {""}:
        manifest.groups_read = counted(len(groups), "group")
    return manifest


def read_if_labels_file(data: Data, options: DataOptions) -> ReadManifest | None:
    """List the images with the labels that stand, as a plain table of them would."""
    if not is_labels_file(data, options):
        return None
    asked = resolve(asdict(options) | {"labels": describe(data)})
    manifest = labelled_images(lambda empty: apply_labels(empty, asked))
    for entry in manifest.entries:
        entry.origin, entry.drawn = "", False
    return manifest
