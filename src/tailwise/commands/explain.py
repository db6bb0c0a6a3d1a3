"""tailwise explain"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Unpack

from tailwise import console
from tailwise.calling import takes
from tailwise.config import DataOptions, data_options
from tailwise.data.images import UnreadableImage
from tailwise.data.inputs import Inputs
from tailwise.data.origin import paths_among
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import DataKeywords
from tailwise.prediction.explain.explainer import Explainer, Explanation
from tailwise.prediction.predictor import Predictor
from tailwise.report.explanations import named_apart, view_of
from tailwise.report.markup import write_page
from tailwise.report.shortcut_notes import shortcut_notes
from tailwise.rows import Rows
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run

_MOST_IMAGES = 200


@takes(DataOptions)
def explain(
    run: PathLike,
    images: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    device: str = "auto",
    overwrite: bool = False,
    **options: Unpack[DataKeywords],
) -> Rows[dict[str, Any]]:
    """Write a page that shows, for each image, why the model answers as it does.

    Returns each readable image's prediction, with `evidence` (the map, as rows of falls in
    log-odds) and `candidates` (the answer and its runner-up, with their `nearest` training images).
    """
    paths = paths_among(images)
    page, opened = Output(out, overwrite, paths), Run(run)
    if page.suffix not in (".html", ".htm"):
        raise TailwiseError(f"--out must be an .html file, not {out}.")
    if len(listing := Inputs(paths, data_options(options))) > _MOST_IMAGES:
        raise TailwiseError(
            f"A page explains up to {_MOST_IMAGES} images, and these are {len(listing):,}. "
            "Give the files that you want explained."
        )
    explainer = Explainer(Predictor(opened.model(), None, device), opened.entries)
    explained, warnings = [], []
    with explain_exhaustion(), console.progress("Explaining", len(listing)) as advance:
        for location, _ in listing.jobs(()):
            try:
                explained.append(explainer.explain(location))
            except UnreadableImage as error:
                warnings.append(str(error))
            advance(1)
    if not explained:
        raise TailwiseError(f"{warnings[0]} Give an image that can be read.")
    if not any(one.nearest for each in explained for one in each.candidates):
        warnings.append(
            "No training image can be shown. That takes the run's whole folder, and its data where "
            "it was."
        )
    warnings += map(str, shortcut_notes(opened.shortcuts))
    views = named_apart([view_of(one, explainer.encoder.resize) for one in explained])
    with page.writing() as scratch:
        write_page(
            scratch, "explanation.html", run=str(opened.folder), views=views, warnings=warnings
        )
    for warning in warnings:
        console.warn(warning)
    return Rows(map(_as_values, explained))


def _as_values(explanation: Explanation) -> dict[str, Any]:
    candidates = [asdict(one) for one in explanation.candidates]
    return explanation.record | {
        "evidence": explanation.evidence.tolist(),
        "candidates": candidates,
    }
