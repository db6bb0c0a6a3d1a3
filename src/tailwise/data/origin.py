"""What DATA is: a path, or a pandas or polars frame."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from tailwise.cluster import under_torchrun
from tailwise.files import PathLike


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


Data = PathLike | Frame
Several = Data | Sequence[PathLike]


def is_frame(data: object) -> bool:
    return hasattr(type(data), "columns")


def paths_among(given: Several) -> list[Path]:
    """Of one path or several. A frame is none."""
    some: Any = [given] if isinstance(given, str | os.PathLike) else given
    return [] if is_frame(given) else [Path(path) for path in some]


def describe(data: Data) -> str:
    """DATA's name in a report: its absolute path, or the kind of frame."""
    if isinstance(data, str | os.PathLike):
        return os.path.abspath(data)
    return f"a {type(data).__module__.partition('.')[0]} data frame"


def is_first_process() -> bool:
    """Under torchrun or srun every process runs the command, and one should speak."""
    return os.environ.get("RANK" if under_torchrun() else "SLURM_PROCID", "0") == "0"
