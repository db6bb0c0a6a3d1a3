"""What train and compare do before any model is loaded."""

import importlib.util
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import Options, sized
from tailwise.data.diagnosis import diagnose
from tailwise.data.manifest import Manifest
from tailwise.data.reading import check_outside, read_training_data
from tailwise.data.split import assign_folds, hold_out
from tailwise.errors import TailwiseError
from tailwise.files import PathLike


def prepare(
    data: PathLike, out: Path, options: Options
) -> tuple[Options, Manifest, dict[str, Any]]:
    """The completed options, the manifest with its folds or hold-out, and the data's diagnosis."""
    check_outside(out, data)
    if options.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise TailwiseError("--tensorboard needs the 'tensorboard' extra: pip install tensorboard")
    manifest = read_training_data(data, options)
    diagnosis = diagnose(manifest, options.shots)
    if is_first_process():
        console.note(
            f"{diagnosis['images']:,} training images in {len(diagnosis['classes']):,} classes, "
            f"imbalance factor {diagnosis['imbalance_factor']:,.1f}."
        )
        for warning in diagnosis["warnings"]:
            console.warn(warning)
    if options.mode == "frozen":
        assign_folds(manifest.used("train"), options.seed)
    elif options.holdout and not manifest.used("val"):
        hold_out(manifest.used("train"), options.holdout, options.seed)
    options = replace(options, root=options.root and os.path.abspath(options.root))
    return sized(options, len(manifest.used("train"))), manifest, diagnosis


def is_first_process() -> bool:
    """Under torchrun or srun every process runs the command, and one should speak."""
    launched = "TORCHELASTIC_RUN_ID" in os.environ
    return os.environ.get("RANK" if launched else "SLURM_PROCID", "0") == "0"
