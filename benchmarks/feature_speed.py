"""Images per second through a frozen backbone, decoding included, each way in the same run.

python benchmarks/feature_speed.py [BACKBONE [IMAGES]]

The ways take turns, so that a change in the machine's load falls on all of them.
"""

import importlib.util
import sys
import time
from collections import Counter
from functools import partial

import numpy as np
import torch
from common import data, save
from torch.nn.functional import cosine_similarity

from tailwise.config import Options, resolve
from tailwise.data.images import load_pixels, read_ahead
from tailwise.features import prepared
from tailwise.features.encoder import Encoder
from tailwise.features.runtime import open_session
from tailwise.models.catalog import create_backbone
from tailwise.models.hardware import uses_bf16
from tailwise.models.readout import Readout, default_taps

NAME = sys.argv[1] if sys.argv[1:] else Options.backbone
IMAGES, TURN, CPU = int(sys.argv[2]) if sys.argv[2:] else 96, 16, torch.device("cpu")
FILES = sorted(data("caltech-photos").glob("*/*"))[::7][:IMAGES]
BACKBONE, LOAD = create_backbone(resolve({"backbone": NAME})), partial(load_pixels, size=224)
WIDTH = BACKBONE.feature_count()


def batches(run, size=8):
    def way(files):
        pixels = list(read_ahead(LOAD, files, 2 * size))
        return np.concatenate([run(pixels[i : i + size]) for i in range(0, len(pixels), size)])

    return way


def ours(precision, changing=False):
    taps = () if changing else default_taps(BACKBONE)
    encoder = Encoder(BACKBONE, taps, precision, CPU, changing=changing)
    return lambda files: np.stack(list(encoder.encode(LOAD, files)))[:, :WIDTH]


def openvino_way(graph):
    sys.modules["openvino_telemetry"] = None  # or importing the library would report its use
    import openvino

    core = openvino.Core()
    compiled = core.compile_model(core.read_model(graph), "CPU")
    return batches(lambda pixels: compiled(np.stack(pixels))[0])


def peak_flops():
    """Of a large float32 product, in the faster of two libraries."""
    square, best = torch.rand(2048, 2048), 0
    for matrix in (square, square.numpy()) * 3:
        started = time.perf_counter()
        matrix @ matrix
        best = max(best, 2 * 2048**3 / (time.perf_counter() - started))
    return best


example = BACKBONE.blank_batch().byte()
stock = prepared.trace(Readout(BACKBONE, ()), example, NAME, "images", "features").model_proto
session = open_session(stock.SerializeToString(), one_image=False)
ways = {"PyTorch, float32": ours("float32", changing=True)}
ways["PyTorch, bf16"] = ours("bf16", changing=True)
ways["Stock ONNX Runtime export"] = batches(lambda x: session.run(None, {"images": np.stack(x)})[0])
if importlib.util.find_spec("openvino"):
    ways["The same export in OpenVINO"] = openvino_way(stock.SerializeToString())
ways |= {"tailwise, `--precision float32`": ours("float32"), "**tailwise**": ours("auto")}

seconds, done, features = Counter(), Counter(), {}
for way in ways.values():
    way(FILES[:1])
for start in range(0, len(FILES), TURN):
    for name, way in ways.items():
        emulated = "bf16" in name and not uses_bf16("auto", CPU)  # and so very slow
        if files := FILES[start : 2 if emulated else start + TURN]:
            started = time.perf_counter()
            features.setdefault(name, []).append(torch.from_numpy(way(files)))
            seconds[name] += time.perf_counter() - started
            done[name] += len(files)

tokens, layout = 257, BACKBONE.spec.architecture
flops = 2 * layout["num_hidden_layers"] * tokens * WIDTH * (12 * WIDTH + 2 * tokens)
rates, peak, rows = {name: done[name] / seconds[name] for name in ways}, peak_flops(), []
for name, rate in rates.items():
    found, exact = (torch.cat(features[key]) for key in (name, "PyTorch, float32"))
    cosine = cosine_similarity(found, exact[: len(found)]).mean()
    ratio = rate / rates["PyTorch, float32"]
    rows.append(
        [name, f"{rate:.1f}", f"{ratio:.2f}", f"{rate * flops / peak:.0%}", f"{cosine:.4f}"]
    )
header = ["Way", "Images a second", "Ratio", f"Share of {peak / 1e9:.0f} GFLOPS", "Cosine"]
save("feature-speed" + ("" if Options.backbone == NAME else "-base"), header, rows, sys.argv[1:])
