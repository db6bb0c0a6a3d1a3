"""tailwise export"""

import re
from pathlib import Path
from typing import TypedDict, Unpack

from tailwise import console
from tailwise.calling import takes
from tailwise.config import taken_by
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import RuleKeywords
from tailwise.prediction.encoders import model_encoder
from tailwise.prediction.export import bundle
from tailwise.prediction.options import RuleOptions
from tailwise.prediction.rule import Rule
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run


class Exported(TypedDict):
    prior: str
    precision: str
    files: list[str]  # the graph, then its weights if they are too large to be inside it
    max_difference: float  # the largest gap in probability from `predict`


@takes(RuleOptions)
def export(
    run: PathLike,
    out: PathLike,
    *,
    precision: str | None = None,
    overwrite: bool = False,
    **options: Unpack[RuleKeywords],
) -> Exported:
    """Write an .onnx file, or a folder with that file and a runner that needs no PyTorch.

    Normalisation, calibration and the rule are inside the graph. Its `precision` is by default
    the one that the model was scored in, or float32 for bf16.
    """
    out = Path(out)
    folder = _folder(out)
    outputs = (
        bundle.outputs_in(out, overwrite) if folder else {bundle.GRAPH: Output(out, overwrite)}
    )
    if precision not in (None, "float32", "int8"):
        raise TailwiseError(f"--precision must be float32 or int8 here, not {precision!r}.")
    asked = taken_by(RuleOptions, {**options})
    if asked.prior == "estimate":
        raise TailwiseError(
            "--prior estimate needs images, and a graph has none. Run predict with it, then "
            "give the estimated counts as a table."
        )

    from tailwise.model.scorer_graph import OUTPUTS
    from tailwise.prediction.export.onnx_file import write_onnx

    model = Run(run).model()
    chosen = Rule.of(model, asked)
    with explain_exhaustion():
        encoder = model_encoder(model, precision or model.network.graph_precision, "cpu")
        runner = bundle.runner_model(model, encoder) if folder else None
        console.note("Exporting, and checking the result.")
        wanted = OUTPUTS if folder else OUTPUTS[:2]
        written = write_onnx(model, encoder, chosen, outputs[bundle.GRAPH], wanted)
        if runner:
            bundle.write_runner(outputs, runner, chosen)
    return {
        "prior": chosen.prior.name,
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
