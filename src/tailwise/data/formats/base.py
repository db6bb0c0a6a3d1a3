"""What every reader is given, and what it gives."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tailwise.config import NONE, DataOptions
from tailwise.console import counted
from tailwise.data.audit.left_out import LeftOut
from tailwise.data.tables.spreadsheet import is_error
from tailwise.data.taxonomy.tree import Lineages
from tailwise.errors import TailwiseError

UNLABELLED = "not labelled"
UNCONFIRMED = "no person has confirmed its label"
SEVERAL_CLASSES = "labelled with several classes"
# The folders of `predict --sort-into` for images that it gives no class.
SORTED_ASIDE = ABSTAINED, UNREADABLE, UNSURE, DISCARD = (
    "_abstained",
    "_unreadable",
    "_unsure",
    "_discard",
)
_NO_CLASS = {"no_label", "no label", "no-label", "nolabel", "unlabeled", "unlabelled", "unsorted"}


@dataclass(frozen=True)
class Reading:
    options: DataOptions
    labelled: bool = True  # False for a pool, where labels are optional and splits mean nothing
    folder: str = ""  # DATA, if the file was found in that folder and not named by the user
    split: str = ""  # the split that the file's name, or its place in that folder, mentions
    yolo_config: str = ""  # the data.yaml that was given in place of its folder

    @property
    def names_columns(self) -> bool:
        options = self.options
        return bool(options.path_column or options.label_column or options.named_group_column)

    @property
    def wants_boxes(self) -> bool:
        """Whether a format's own boxes count: --boxes replaces them, or turns them off."""
        return not self.options.boxes

    @property
    def wants_splits(self) -> bool:
        return self.labelled and self.options.split_column.lower() != NONE

    def root(self, default: Path) -> str:
        if (root := self.options.root) and not os.path.isdir(root):
            raise TailwiseError(f"--root {root} is not a folder. Check the path.")
        return os.path.abspath(root or default)


@dataclass(slots=True)
class Listed:
    """One image, or one box of an image."""

    location: str
    name: str  # the location as the input writes it
    label: str = ""
    group: str = ""
    split: str = ""  # empty where the input does not say
    reason: str = ""  # why it cannot be trained on
    fields: dict[str, str] = field(default_factory=dict)  # the cells that predictions carry


class Reader(ABC):
    """One input in one format. Its records can be gone through any number of times."""

    def __init__(self, format: str, root: str) -> None:
        self.format = format  # as in "Read DATA as ..."
        self.root = root  # where its paths start
        self.columns: list[str] = []  # of the records' fields
        self.roles: dict[str, list[str]] = {}  # the columns that give paths, labels and so on
        self.remarks: list[str] = []  # what else was assumed
        self.warnings: list[str] = []
        # Warnings with a place for {images} or {labels}, whose numbers add up over tables.
        self.tallies = Counter[str]()
        self.ignored = LeftOut()  # the files and rows that give no record
        self.lists_files = True  # so some of them may be missing by mistake
        self.lineages: Lineages = {}  # complete once the records have been gone through

    @abstractmethod
    def __iter__(self) -> Iterator[Listed]: ...

    def all_warnings(self) -> list[str]:
        """Complete once the records have been gone through."""
        tallied = (
            warning.format(images=counted(number, "image"), labels=counted(number, "label"))
            for warning, number in self.tallies.items()
            if number
        )
        return [*self.warnings, *tallied, *self.ignored.warnings(self.root)]

    def remedy(self) -> str:
        """What to do when most records cannot be used."""
        return "Check the columns, and --root"


def common_folder(folders: list[str]) -> str:
    try:
        return os.path.commonpath(folders)
    except ValueError:  # they are on different drives
        return folders[0]


def is_class(label: str) -> bool:
    """False for the names under which tools, tailwise too, put what nobody has labelled."""
    name = label.lower()
    return not (name in SORTED_ASIDE or name.strip("_") in _NO_CLASS or is_error(label))
