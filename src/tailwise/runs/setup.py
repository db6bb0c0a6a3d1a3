"""All that is settled before a run begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tailwise.collection.labels.decisions import Decision
from tailwise.config import Options
from tailwise.data.manifest import Manifest
from tailwise.data.taxonomy.tree import Taxonomy
from tailwise.runs.run import Run


@dataclass(frozen=True)
class Setup:
    data: str  # the path of DATA, or the words that describe a frame
    given: dict[str, Any]  # only these carry over to a later run
    options: Options
    manifest: Manifest
    work: Run | None = None  # the work that this continues
    overwrites: bool = False  # this is an --overwrite, or repeats one that had not begun its run
    taxonomy: Taxonomy | None = None
    label_rows: Sequence[Decision] = ()  # of its labels file, as they were understood
    follows: str = ""  # the folder of the run whose options it was given as a recipe
