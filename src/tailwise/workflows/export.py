"""tailwise export"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike


def export(
    run: PathLike,
    out: PathLike,
    *,
    prior: PathLike | Mapping[str, float] = "balanced",
    only: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Write one ONNX file, with normalisation, calibration and the prior inside its graph.

    Returns `prior`, and `max_difference`: the largest gap in probability from PyTorch.
    """
    if Path(out).suffix.lower() != ".onnx" or Path(out).is_dir():
        raise TailwiseError(f"--out must name an .onnx file, not {out}.")
    if prior == "estimate":
        raise TailwiseError(
            "--prior estimate needs images, and a graph has none. Run predict with it, then "
            "give the estimated counts as a table."
        )

    from tailwise.inference.onnx_file import write_onnx
    from tailwise.inference.priors import read_prior
    from tailwise.models.model_file import load_model

    model = load_model(run)
    chosen = read_prior(model, prior, only)
    if model.calibration.state == "margins":
        raise TailwiseError(
            "This model's hinge scores are uncalibrated, so it has no probabilities to export. "
            "Train it with a val split or --holdout 0.1."
        )
    console.note("Exporting, and checking the result against PyTorch.")
    with explain_exhaustion():
        return {"prior": chosen.name, "max_difference": write_onnx(model, chosen, Path(out))}
