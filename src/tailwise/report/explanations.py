"""An explanation as pictures and sentences, the same in every page."""

import math
import zlib
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from tailwise.arrays import Floats
from tailwise.data.images import AS_DECODED, UnreadableImage, load_pixels
from tailwise.model.model import Model
from tailwise.prediction.explain.evidence import PASSES, Seen
from tailwise.prediction.explain.explainer import Explainer, Explanation
from tailwise.prediction.predictor import Predictor
from tailwise.report.thumbnails import data_uri, thumbnails
from tailwise.report.wording import confidence
from tailwise.runs import run_folder
from tailwise.runs.run import Run

_SIDE, _NEIGHBOUR_SIDE, _NEIGHBOUR_BUDGET = 360, 140, 30_000
_SHARE_FOR_MAPS, _LEAST_FOR_A_MAP = 0.02, 100
_FAINT = 0.5  # in log-odds: a map that stays below this is not stretched to full strength
_GLOW, _SHADE = np.array([255, 170, 0]), 0.4


def example_views(run: Run, model: Model, computed: float) -> list[dict[str, Any]]:
    """For a run's report. New maps may add a little to the `computed` images of the run."""
    if not model.network.graph:
        return []
    passes = max(PASSES, computed * _SHARE_FOR_MAPS) if computed >= _LEAST_FOR_A_MAP else 0
    predictor = Predictor(model, None, "cpu")
    explainer = Explainer(predictor, run.entries, passes if predictor.encoder.key else math.inf)
    views = []
    for row in _examples(run):
        with suppress(UnreadableImage):
            view = view_of(explainer.explain(row["path"]), predictor.encoder.resize)
            views.append(view | {"label": row["label"]})
    return views


def _examples(run: Run) -> list[dict[str, str]]:
    """Right answers of two classes, and a mistake. A new model mostly gets the same images."""
    first: dict[tuple[bool, str], tuple[int, dict[str, str]]] = {}
    for row in run.rows(run_folder.PREDICTIONS):
        key = row["label"] == row["predicted"], row["label"]
        lot = zlib.crc32(ascii(PurePath(row["path"]).parts[-2:]).encode())
        if key not in first or lot < first[key][0]:
            first[key] = lot, row
    drawn = sorted(first, key=lambda key: first[key][0])
    right, wrong = ([first[key][1] for key in drawn if key[0] == kind] for kind in (True, False))
    return [*right[:1], *wrong[:1], *right[1:2]]


def view_of(explanation: Explanation, resize: str) -> dict[str, Any]:
    """Plain values, for a template or for the review page's script."""
    record, evidence = explanation.record, explanation.evidence
    resize = "whole" if resize == AS_DECODED else resize
    pixels = Seen.of(load_pixels(record["path"], _SIDE, resize)).picture.transpose(1, 2, 0)
    return {
        "path": record["path"],
        "picture": data_uri(Image.fromarray(pixels), _SIDE),
        "map": None if evidence is None else data_uri(_lit(pixels, evidence), _SIDE),
        "summary": _summary(explanation),
        "candidates": [
            {
                "role": role,
                "name": one.name,
                "confidence": confidence(one.confidence),
                "nearest": [*thumbnails(one.nearest, _NEIGHBOUR_SIDE, _NEIGHBOUR_BUDGET).items()],
            }
            for role, one in zip(("Answer", "Runner-up"), explanation.candidates, strict=False)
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
    if (record["unfamiliarity"] or 0) > 0:
        sentences.append("This image is unlike every class that the model knows.")
    if explanation.trained_as:
        sentences.append(f"The model was trained on this image, as {explanation.trained_as}.")
    if least is not None and explanation.evidence is not None:
        before, after = confidence(record["confidence"]), confidence(least)
        if explanation.evidence.max() < _FAINT:
            sentences.append("No one part of the picture matters much to the answer.")
        elif before == after:
            sentences.append(f"With any one part hidden, the confidence is still {after}.")
        else:
            sentences.append(f"Hiding one part takes the confidence from {before} to {after}.")
    return sentences
