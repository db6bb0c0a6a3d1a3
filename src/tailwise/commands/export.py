"""tailwise export"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.prediction.encoders import model_encoder
from tailwise.prediction.export import bundle
from tailwise.prediction.given_priors import read_prior
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run


def export(
    run: PathLike,
    out: PathLike,
    *,
    prior: PathLike | Mapping[str, float] | None = None,
    only: Sequence[str] | None = None,
    precision: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an .onnx file, or a folder with that file and a runner that needs no PyTorch.

    Normalisation, calibration and the prior are inside the graph. Its `precision` is by default
    the one that the model was scored in, or float32 for bf16.

    Returns `prior`, `precision`, `files` (the graph, then its weights if they are too large to be
    inside it) and `max_difference`: the largest gap in probability from `predict`.
    """
    out = Path(out)
    folder = _folder(out)
    outputs = (
        bundle.outputs_in(out, overwrite) if folder else {bundle.GRAPH: Output(out, overwrite)}
    )
    if precision not in (None, "float32", "int8"):
        raise TailwiseError(f"--precision must be float32 or int8 here, not {precision!r}.")
    if prior == "estimate":
        raise TailwiseError(
            "--prior estimate needs images, and a graph has none. Run predict with it, then "
            "give the estimated counts as a table."
        )

    from tailwise.model.scorer_graph import OUTPUTS
    from tailwise.prediction.export.onnx_file import write_onnx

    model = Run(run).model()
    chosen = read_prior(model, prior, only)
    with explain_exhaustion():
        encoder = model_encoder(model, precision or model.network.graph_precision, "cpu")
        runner = bundle.runner_model(model, encoder) if folder else None
        console.note("Exporting, and checking the result.")
        wanted = OUTPUTS if folder else OUTPUTS[:2]
        written = write_onnx(model, encoder, chosen, outputs[bundle.GRAPH], wanted)
        if runner:
            bundle.write_runner(outputs, runner, chosen)
    return {
        "prior": chosen.name,
        "precision": encoder.precision,
        "files": [str(path) for path in written.files],
        "max_difference": written.difference,
    }


def _folder(out: Path) -> Path | None:
    """None if `out` names the one file. A name such as model.pt asks for what is not made."""
    if out.suffix.lower() == ".onnx" and not out.is_dir():
        return None
    if not out.is_dir() and (out.exists() or re.fullmatch(r"\.(?!v\d)[A-Za-z]\w*", out.suffix)):
        raise TailwiseError(f"--out must name an .onnx file or a folder, not {out}.")
    return out
