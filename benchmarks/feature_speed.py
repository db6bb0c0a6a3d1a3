"""Images a second through a frozen backbone, decoding included, beside other ways to run it.

The ways take turns, so that a change in the machine's load falls on all of them.
"""

import importlib.util
import sys
import time
from collections import Counter
from functools import partial

import numpy as np
import torch

from benchmarks.common.data import data
from benchmarks.common.results import save
from tailwise.arrays import normalize
from tailwise.config import Options, resolve
from tailwise.data.images import load_pixels, read_ahead
from tailwise.learning.backbones.readout import Readout
from tailwise.learning.graphs.prepared import traced
from tailwise.learning.hardware import uses_bf16
from tailwise.learning.torch_encoder import TorchEncoder, best_encoder, new_backbone, usual_readout
from tailwise.model.runtime import open_session

TURN, BATCH, CPU = 64, 8, torch.device("cpu")
LOAD, EXACT = partial(load_pixels, size=224), "PyTorch, float32"
KINDS = {"Photos": ("caltech-photos", "*/*"), "Squares": ("cifar100-lt", "train/*/*")}


def encoded(encoder, files):
    return np.stack([*encoder.encode(LOAD, files)])[:, : encoder.widths[0]]


def in_batches(run, files):
    pixels = np.stack([image.transpose(1, 2, 0) for image in read_ahead(LOAD, files, 2 * BATCH)])
    return np.concatenate([run(pixels[i : i + BATCH])[0] for i in range(0, len(pixels), BATCH)])


def in_openvino(graph):
    sys.modules["openvino_telemetry"] = None  # or importing the library would report its use
    import openvino

    core = openvino.Core()
    return core.compile_model(core.read_model(graph), "CPU")


def ways(backbone):
    plain = Readout(backbone, ())
    yield EXACT, partial(encoded, TorchEncoder(plain, False, CPU, stored=False))
    if uses_bf16("auto", CPU):
        yield "PyTorch, bf16", partial(encoded, TorchEncoder(plain, True, CPU, stored=False))
    graph = traced(plain).SerializeToString()
    session = open_session(graph, one_image=False)
    yield "ONNX Runtime", partial(in_batches, lambda x: session.run(None, {"images": x}))
    if importlib.util.find_spec("openvino"):
        yield "OpenVINO", partial(in_batches, in_openvino(graph))
    for name, precision in {"tailwise, float32": "float32", "**tailwise**": "auto"}.items():
        yield name, partial(encoded, best_encoder(usual_readout(backbone), precision, CPU))


def race(runners, files):
    """Each way's images a second, and the mean cosine of its features with the exact ones."""
    seconds, features = Counter(), {name: [] for name in runners}
    for run in runners.values():
        run(files[:1])
    for start in range(0, len(files), TURN):
        for name, run in runners.items():
            started = time.perf_counter()
            features[name].append(run(files[start : start + TURN]))
            seconds[name] += time.perf_counter() - started
    found = {name: normalize(np.concatenate(parts)) for name, parts in features.items()}
    return {n: (len(files) / seconds[n], (found[n] * found[EXACT]).sum(1).mean()) for n in found}


def main(*, backbone: str = Options.backbone, images: int = 640):
    runners, results = dict(ways(new_backbone(resolve({"backbone": backbone})))), []
    for name, pattern in KINDS.values():
        files = sorted(data(name).glob(pattern))
        results.append(race(runners, files[:: len(files) // images or 1][:images]))
    rows = [
        [name, *(f"{kind[name][0]:.1f}" for kind in results), f"{results[0][name][1]:.4f}"]
        for name in runners
    ]
    save("feature-speed", ["Way", *KINDS, "Photos' cosine with the exact features"], rows)
