"""What DATA is: a path, or a pandas or polars frame."""

import os
from typing import Any, Protocol

from tailwise.files import PathLike


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


Data = PathLike | Frame


def is_frame(data: object) -> bool:
    return hasattr(type(data), "columns")


def describe(data: Data) -> str:
    """DATA's name in a report: its absolute path, or the kind of frame."""
    if isinstance(data, str | os.PathLike):
        return os.path.abspath(data)
    return f"a {type(data).__module__.partition('.')[0]} data frame"


def is_first_process() -> bool:
    """Under torchrun or srun every process runs the command, and one should speak."""
    launched = "TORCHELASTIC_RUN_ID" in os.environ
    return os.environ.get("RANK" if launched else "SLURM_PROCID", "0") == "0"
