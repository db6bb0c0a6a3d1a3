"""Time and peak memory as the input grows tenfold, each in a process of its own, on Linux."""

import os
import tempfile
from pathlib import Path

import numpy as np
from common import measure, save
from PIL import Image

# Too small to cost anything, so that what grows is tailwise's own.
STREAMED = "--mode full --backbone test_resnet --no-pretrained --image-size 136 --epochs 1"
STREAMED += " --augment resized-crop flip --batch-size 32"


def write_images(root, count):
    random = np.random.default_rng(0)
    for label in range(100):
        (root / str(label)).mkdir(parents=True)
    for number in range(count):
        pixels = random.integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(root / str(number % 100) / f"{number}.jpg")


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    os.environ["TAILWISE_CACHE"] = str(scratch / "cache")
    write_images(scratch / "all", 200_000)

    def subset(count):
        """A folder of links to the first `count` images."""
        for number in range(count):
            name = f"{number % 100}/{number}.jpg"
            (scratch / str(count) / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(scratch / "all" / name, scratch / str(count) / name)
        return scratch / str(count)

    run, out = scratch / "run", scratch / "out.csv"
    sizes = {n: subset(n) for n in (1000, 10_000, 20_000, 100_000)} | {200_000: scratch / "all"}
    measure("tailwise", "train", sizes[1000], "--out", run, "--backbone=pixels", "--image-size=8")
    jobs = {
        "`inspect`": ((20_000, 200_000), "inspect {data}"),
        "`predict`": ((10_000, 100_000), f"predict {run} {{data}} --out {out}"),
        "`predict --prior estimate`": (
            (10_000, 100_000),
            f"predict {run} {{data}} --out {out} --prior estimate",
        ),
        "`train`, streamed": ((1000, 10_000), f"train {{data}} --out {run} --overwrite {STREAMED}"),
    }
    rows = []
    for name, (counts, words) in jobs.items():
        small, large = (measure("tailwise", *words.format(data=sizes[n]).split()) for n in counts)
        seconds = f"{small[0]:.1f} to {large[0]:.1f} ({large[0] / small[0]:.1f}x)"
        memory = f"{small[2]:.0f} to {large[2]:.0f} ({large[2] / small[2] - 1:+.0%})"
        rows.append(
            [name, "{:,} to {:,}".format(*counts), seconds, memory, f"{large[1] / large[0]:.1f}"]
        )
save("scaling", ["Command", "Images", "Seconds", "Peak MB", "Cores busy"], rows)
