"""An explanation as pictures and sentences, the same in every page."""

import zlib
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from tailwise.arrays import Floats
from tailwise.data.images import AS_DECODED, UnreadableImage, load_pixels
from tailwise.model.model import Model
from tailwise.prediction.explain.evidence import Seen
from tailwise.prediction.explain.explainer import Explainer, Explanation
from tailwise.prediction.predictor import Predictor
from tailwise.report.thumbnails import data_uri, thumbnails
from tailwise.report.wording import confidence, lineage
from tailwise.runs import run_folder
from tailwise.runs.run import Run

_SIDE, _NEIGHBOUR_SIDE, _NEIGHBOUR_BUDGET = 360, 140, 30_000
_EXAMPLES = 2  # each map takes 25 passes through the backbone, the first time
_FAINT = 0.5  # in log-odds: a map that stays below this is not stretched to full strength
_UNFAMILIAR = "This image is unlike every class that the model knows, so do not trust the answer."
_GLOW, _SHADE = np.array([255, 170, 0]), 0.4


def example_views(run: Run, model: Model) -> list[dict[str, Any]]:
    """Explain a few of a run's scored images, for its report."""
    if not model.network.graph:
        return []
    predictor = Predictor(model, None, "cpu")
    explainer = Explainer(predictor, run.entries)
    views = []
    for row in _examples(run, model.background):
        with suppress(UnreadableImage):
            view = view_of(explainer.explain(row["path"]), predictor.encoder.resize)
            views.append(view | {"label": row["label"]})
    return named_apart(views)


def _examples(run: Run, background: str | None) -> list[dict[str, str]]:
    """Pick a right answer, and a mistake or else a right answer of another class.

    They are picked by their names, so a retrained model mostly finds their features in the store.
    After cross-validation the saved model has learnt its mistakes, and so cannot explain one.
    """
    first: dict[tuple[bool, str], tuple[int, dict[str, str]]] = {}
    for row in run.rows(run_folder.PREDICTIONS):
        key = row["label"] == row["predicted"], row["label"]
        lot = zlib.crc32(ascii(PurePath(row["path"]).parts[-2:]).encode())
        if key not in first or lot < first[key][0]:
            first[key] = lot, row
    drawn = sorted(first, key=lambda key: (key[1] == background, first[key][0]))
    right, wrong = ([first[key][1] for key in drawn if key[0] == kind] for kind in (True, False))
    if run.metrics["evaluated_on"] == "cross-validation":
        wrong = []
    return [*right[:1], *wrong[:1], *right[1:], *wrong[1:]][:_EXAMPLES]


def named_apart(views: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each view a `title`: its file's name, after as many folders as tell it from the rest."""
    paths = {view["path"]: PurePath(view["path"]).parts for view in views}

    def title(path: str) -> str:
        own, others = paths[path], [parts for other, parts in paths.items() if other != path]
        ends = (own[-length:] for length in range(1, len(own)))
        unique = (end for end in ends if all(parts[-len(end) :] != end for parts in others))
        return str(PurePath(*next(unique, own)))

    return [view | {"title": title(view["path"])} for view in views]


def view_of(explanation: Explanation, resize: str) -> dict[str, Any]:
    """Plain values, for a template or for the review page's script."""
    record, evidence = explanation.record, explanation.evidence
    resize = "whole" if resize == AS_DECODED else resize
    pixels = Seen.of(load_pixels(record["path"], _SIDE, resize)).picture.transpose(1, 2, 0)
    unfamiliar = (record["unfamiliarity"] or 0) > 0
    roles = "Nearest class" if unfamiliar else "Answer", "Runner-up"
    return {
        "path": record["path"],
        "picture": data_uri(Image.fromarray(pixels), _SIDE),
        "map": data_uri(_lit(pixels, evidence), _SIDE),
        "warning": _UNFAMILIAR if unfamiliar else "",
        "summary": _summary(explanation),
        "candidates": [
            {
                "role": role,
                "name": one.name,
                "lineage": lineage(one.taxa),
                "confidence": confidence(one.confidence),
                "nearest": [*thumbnails(one.nearest, _NEIGHBOUR_SIDE, _NEIGHBOUR_BUDGET).items()],
            }
            for role, one in zip(roles, explanation.candidates, strict=False)
        ],
    }


def _lit(pixels: np.ndarray, evidence: Floats) -> Image.Image:
    """Dark where hiding changes nothing, and bright and amber where the evidence is."""
    grid = Image.fromarray((evidence / max(evidence.max(), _FAINT)).astype(np.float32))
    size = pixels.shape[1], pixels.shape[0]
    strength = np.asarray(grid.resize(size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    lit, glow = pixels * (_SHADE + (1 - _SHADE) * strength), 0.45 * strength**2
    return Image.fromarray((lit * (1 - glow) + _GLOW * glow).astype(np.uint8))


def _summary(explanation: Explanation) -> list[str]:
    record, least, sentences = explanation.record, explanation.least_confidence, []
    if record.get("taxon") and record["taxon"] != record["predicted"]:
        sure = confidence(record["taxon_confidence"])
        sentences.append(f"The safe answer is the {record['rank']} {record['taxon']} ({sure}).")
    if explanation.trained_as:
        sentences.append(f"The model was trained on this image, as {explanation.trained_as}.")
    before, after = confidence(record["confidence"]), confidence(least)
    if explanation.evidence.max() < _FAINT:
        sentences.append("No one part of the picture matters much to the answer.")
    elif before == after:
        sentences.append(f"With any one part hidden, the confidence is still {after}.")
    else:
        sentences.append(f"Hiding one part takes the confidence from {before} to {after}.")
    return sentences
