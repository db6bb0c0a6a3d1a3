"""Every class's probability for every held-out image, in the order of held_out.csv."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tailwise.answers.scoring.assessment import Assessment
from tailwise.errors import TailwiseError
from tailwise.files import replacing
from tailwise.runs.run import Run
from tailwise.runs.run_folder import HELD_OUT_LOGITS

_MOST_VALUES = 250_000_000  # which take 1 GB


def write_logits(folder: Path, held_out: Assessment) -> None:
    """Write the calibrated logits under the balanced prior, a few rows at a time."""
    shape = len(held_out.labels), len(held_out.model.classes)
    if not 0 < shape[0] * shape[1] <= _MOST_VALUES:
        return
    with replacing(folder / HELD_OUT_LOGITS) as scratch, scratch.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for logits, _ in held_out.scores.logits(held_out.model.calibration):
            file.write(logits.astype("<f4").tobytes())


def model_stamp(run: Run) -> int | None:
    """Return a number that changes when the run is replaced."""
    return run.model_file.stat().st_mtime_ns if run.model_file.exists() else None


def check_unchanged(run: Run, stamp: int | None) -> None:
    if model_stamp(run) != stamp:
        raise TailwiseError(
            f"{run.path} no longer holds this model. `tailwise.load` opens the one that is there."
        )


def read_logits(run: Run) -> NDArray[np.float32]:
    if not (file := run.files / HELD_OUT_LOGITS).is_file():
        raise TailwiseError(
            f"{run.path} has no {HELD_OUT_LOGITS}. That is in the folder of a run with held-out "
            f"images, unless the run is from an earlier release or has over {_MOST_VALUES:,} "
            "probabilities. Give the whole folder, or train again."
        )
    return np.asarray(np.load(file))
