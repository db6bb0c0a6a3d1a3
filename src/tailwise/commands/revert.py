"""tailwise revert"""

from pathlib import Path

from tailwise.calling import takes
from tailwise.errors import explain_exhaustion
from tailwise.files import PathLike
from tailwise.runs import run_writing


@takes()
def revert(run: PathLike) -> None:
    """Swap a run with the one that it replaced. Doing so again swaps them back."""
    with explain_exhaustion():
        run_writing.go_back(Path(run))
