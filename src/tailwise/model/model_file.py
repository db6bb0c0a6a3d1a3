"""model.safetensors. Every released format version must keep opening: see docs/formats.md."""

import hashlib
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tailwise.data.taxonomy.tree import Taxonomy
from tailwise.errors import TailwiseError, first_line
from tailwise.files import replacing, to_json
from tailwise.model import older
from tailwise.model.classifier import Calibration, HeldOut, Thresholds
from tailwise.model.model import Model
from tailwise.model.network import BackboneSpec, Network, Tap
from tailwise.model.pooling import Pooling
from tailwise.model.scorer import Blend, Density, Head, HeadSpec, Scorer
from tailwise.model.subject import Finder

FORMAT_VERSION = 4
_HELD_OUT = ("held_out", "held_out_groups")


def save_model(model: Model, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(model_bytes(model))


def model_bytes(model: Model) -> bytes:
    network, scorer, finder = model.network, model.scorer, model.network.finder
    blended = scorer.head.heads if isinstance(scorer.head, Blend) else ()
    parts = {
        "backbone": network.weights(),
        "encoder": {"graph": np.frombuffer(network.graph, np.uint8)} if network.graph else {},
        "scorer.head": scorer.head.weights,
        **{f"scorer.heads.{number}": head.weights for number, head in enumerate(blended)},
        **{f"pooling.{pooling.block}": pooling.arrays for pooling in network.poolings},
        "finder": finder.pooling.arrays if finder else {},
        "scorer.density": vars(scorer.density),
        **{part: vars(held) for part in _HELD_OUT if (held := getattr(model, part))},
    }
    tensors = {
        f"{part}.{name}": np.asarray(array, order="C")
        for part, arrays in parts.items()
        for name, array in arrays.items()
    }
    description = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "counts": model.counts,
        "mix": model.mix,
        "taps": network.taps,
        "precision": network.precision,
        "most_in_a_pair": network.max_int8_pair_sum,
        "graph_sha256": _digest(network.graph),
        "shots": model.shots,
        "backbone": asdict(network.spec),
        "head": asdict(scorer.head.spec),
        "blended": [asdict(head.spec) for head in blended],
        "pooled_blocks": [pooling.block for pooling in network.poolings],
        "only_pooled": network.only_pooled,
        "finder": finder and [finder.pooling.block, finder.offset, finder.least_evidence],
        "calibration": asdict(model.calibration),
        "thresholds": asdict(model.thresholds) if model.thresholds else None,
        "likeness": model.likeness,
        "background": model.background,
        "taxonomy": asdict(model.taxonomy) if model.taxonomy else None,
        "boxes": model.boxes,
    }
    return save(tensors, {"tailwise": to_json(description, None)})


def read_model(path: Path) -> Model:
    try:
        with safe_open(path, "numpy") as file:
            return _model_in(file, path)
    except TailwiseError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise TailwiseError(
            f"{path} is damaged or is not a tailwise model ({first_line(error)}). "
            "Give a run folder or its model.safetensors."
        ) from error


def _model_in(file: Any, path: Path) -> Model:
    stored = json.loads((file.metadata() or {})["tailwise"])
    if stored["format_version"] > FORMAT_VERSION:
        raise TailwiseError(f"{path} was written by a newer tailwise. Upgrade to open it.")
    about = older.model_description(stored)
    graph = None if about["graph_sha256"] is None else file.get_tensor("encoder.graph").tobytes()
    if _digest(graph) != about["graph_sha256"]:
        raise ValueError("its graph does not match its checksum")
    network = Network(
        BackboneSpec(**about["backbone"]),
        None if about["taps"] is None else tuple(Tap(*tap) for tap in about["taps"]),
        about["precision"],
        graph,
        partial(_backbone_weights, path.absolute()),
        about["most_in_a_pair"],
        tuple(Pooling(b, **_part(file, f"pooling.{b}")) for b in about["pooled_blocks"]),
        about["only_pooled"],
        _finder(file, *about["finder"]) if about["finder"] else None,
    )
    head = Head(HeadSpec(**about["head"]), _part(file, "scorer.head"))
    if specs := about["blended"]:
        heads = [Head(HeadSpec(**s), _part(file, f"scorer.heads.{n}")) for n, s in enumerate(specs)]
        head = Blend.of(heads, head.weights)
    held = {name: HeldOut(**columns) for name in _HELD_OUT if (columns := _part(file, name))}
    return Model(
        network=network,
        scorer=Scorer(head, Density(**older.density(_part(file, "scorer.density")))),
        classes=about["classes"],
        counts=about["counts"],
        mix=about["mix"],
        shots=tuple(about["shots"]),
        calibration=Calibration(**about["calibration"]),
        thresholds=Thresholds(**about["thresholds"]) if about["thresholds"] else None,
        held_out=held.get("held_out"),
        held_out_groups=held.get("held_out_groups"),
        likeness=about["likeness"],
        background=about["background"],
        taxonomy=Taxonomy(**about["taxonomy"]) if about["taxonomy"] else None,
        boxes=about["boxes"],
    )


def _finder(file: Any, block: int, offset: float, least_evidence: float) -> Finder:
    return Finder(Pooling(block, **_part(file, "finder")), offset, least_evidence)


def _backbone_weights(path: Path) -> dict[str, NDArray[Any]]:
    with safe_open(path, "numpy") as file:
        return _part(file, "backbone")


def _part(file: Any, part: str) -> dict[str, NDArray[Any]]:
    names = [name for name in file.keys() if name.startswith(f"{part}.")]  # noqa: SIM118
    return {name.removeprefix(f"{part}."): file.get_tensor(name) for name in names}


def _digest(graph: bytes | None) -> str | None:
    return hashlib.sha256(graph).hexdigest() if graph else None
