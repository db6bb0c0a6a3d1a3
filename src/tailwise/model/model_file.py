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
from tailwise.files import to_json
from tailwise.model import older
from tailwise.model.baseline import Baseline
from tailwise.model.classifier import Calibration, HeldOut, Thresholds
from tailwise.model.model import Model
from tailwise.model.network import BackboneSpec, Network, Tap, View
from tailwise.model.pooling import Pooling
from tailwise.model.scorer import Blend, Density, Head, HeadSpec, Scorer, SecondStage
from tailwise.model.subject import Finder

FORMAT_VERSION = 4
_HELD_OUT = ("held_out", "held_out_groups")


def model_bytes(model: Model) -> bytes:
    network, scorer, second = model.network, model.scorer, model.scorer.second
    blended = scorer.head.heads if isinstance(scorer.head, Blend) else ()
    later = second.heads if second else ()
    parts = {
        **_network_parts(network, ""),
        "scorer.head": scorer.head.weights,
        **{f"scorer.heads.{number}": head.weights for number, head in enumerate(blended)},
        "scorer.second": second.weights if second else {},
        **{f"scorer.second_heads.{number}": head.weights for number, head in enumerate(later)},
        "scorer.density": vars(scorer.density),
        "baseline": vars(model.baseline) if model.baseline else {},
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
        "shots": model.shots,
        **_network_description(network),
        "head": asdict(scorer.head.spec),
        "blended": [asdict(head.spec) for head in blended],
        "second": second and {"heads": [asdict(h.spec) for h in later], "starts": second.starts},
        "calibration": asdict(model.calibration),
        "thresholds": asdict(model.thresholds) if model.thresholds else None,
        "likeness": model.likeness,
        "background": model.background,
        "taxonomy": asdict(model.taxonomy) if model.taxonomy else None,
        "boxes": model.boxes,
    }
    return save(tensors, {"tailwise": to_json(description, None)})


def _network_parts(network: Network, prefix: str) -> dict[str, dict[str, NDArray[Any]]]:
    parts = {
        "backbone": network.weights(),
        "encoder": {"graph": np.frombuffer(network.graph, np.uint8)} if network.graph else {},
        **{f"pooling.{pooling.block}": pooling.arrays for pooling in network.poolings},
        "finder": network.finder.pooling.arrays if network.finder else {},
    }
    for number, view in enumerate(network.views):
        parts |= _network_parts(view.network, f"views.{number}.")
    return {prefix + name: arrays for name, arrays in parts.items()}


def _network_description(network: Network) -> dict[str, Any]:
    finder = network.finder
    return {
        "backbone": asdict(network.spec),
        "taps": network.taps,
        "precision": network.precision,
        "most_in_a_pair": network.max_int8_pair_sum,
        "graph_sha256": _digest(network.graph),
        "pooled_blocks": [pooling.block for pooling in network.poolings],
        "only_pooled": network.only_pooled,
        "finder": finder and [finder.pooling.block, finder.offset, finder.least_evidence],
        "views": [
            view._asdict() | {"network": _network_description(view.network)}
            for view in network.views
        ],
    }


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
    head, second = Head(HeadSpec(**about["head"]), _part(file, "scorer.head")), None
    if about["blended"]:
        head = Blend.of(_heads(file, "scorer.heads", about["blended"]), head.weights)
    if later := about["second"]:
        heads = _heads(file, "scorer.second_heads", later["heads"])
        second = SecondStage(heads, tuple(later["starts"]), _part(file, "scorer.second"))
    held = {name: HeldOut(**columns) for name in _HELD_OUT if (columns := _part(file, name))}
    return Model(
        network=_network_in(file, path, about),
        scorer=Scorer(head, Density(**older.density(_part(file, "scorer.density"))), second),
        classes=about["classes"],
        counts=about["counts"],
        mix=about["mix"],
        shots=tuple(about["shots"]),
        calibration=Calibration(**about["calibration"]),
        thresholds=Thresholds(**about["thresholds"]) if about["thresholds"] else None,
        held_out=held.get("held_out"),
        held_out_groups=held.get("held_out_groups"),
        baseline=Baseline(**arrays) if (arrays := _part(file, "baseline")) else None,
        likeness=about["likeness"],
        background=about["background"],
        taxonomy=Taxonomy(**about["taxonomy"]) if about["taxonomy"] else None,
        boxes=about["boxes"],
    )


def _heads(file: Any, part: str, specs: list[dict[str, Any]]) -> tuple[Head, ...]:
    return tuple(Head(HeadSpec(**s), _part(file, f"{part}.{n}")) for n, s in enumerate(specs))


def _network_in(file: Any, path: Path, about: dict[str, Any], prefix: str = "") -> Network:
    graph, finder = None, None
    if about["graph_sha256"] is not None:
        graph = file.get_tensor(f"{prefix}encoder.graph").tobytes()
    if _digest(graph) != about["graph_sha256"]:
        raise ValueError("its graph does not match its checksum")
    if about["finder"]:
        block, *limits = about["finder"]
        finder = Finder(Pooling(block, **_part(file, f"{prefix}finder")), *limits)
    return Network(
        BackboneSpec(**about["backbone"]),
        None if about["taps"] is None else tuple(Tap(*tap) for tap in about["taps"]),
        about["precision"],
        graph,
        partial(_backbone_weights, path.absolute(), prefix),
        about["most_in_a_pair"],
        tuple(Pooling(b, **_part(file, f"{prefix}pooling.{b}")) for b in about["pooled_blocks"]),
        about["only_pooled"],
        finder,
        tuple(
            View(**view | {"network": _network_in(file, path, view["network"], f"views.{n}.")})
            for n, view in enumerate(about["views"])
        ),
    )


def _backbone_weights(path: Path, prefix: str) -> dict[str, NDArray[Any]]:
    with safe_open(path, "numpy") as file:
        return _part(file, f"{prefix}backbone")


def _part(file: Any, part: str) -> dict[str, NDArray[Any]]:
    names = [name for name in file.keys() if name.startswith(f"{part}.")]  # noqa: SIM118
    return {name.removeprefix(f"{part}."): file.get_tensor(name) for name in names}


def _digest(graph: bytes | None) -> str | None:
    return hashlib.sha256(graph).hexdigest() if graph else None
