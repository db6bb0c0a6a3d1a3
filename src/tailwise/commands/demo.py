"""tailwise demo"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.commands.train import train
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, cache_folder, replacing
from tailwise.runs.run import Run

_SAMPLE = Path(__file__).parents[1] / "sample" / "fashion-mnist-lt.npz"
_POOL = _SAMPLE.with_name("fashion-mnist-pool.npz")


def demo(out: PathLike = "tailwise-demo", *, overwrite: bool = False) -> dict[str, dict[str, Any]]:
    """Train on a long-tailed sample of Fashion-MNIST, by default and with plain cross-entropy.

    The default run, with learnt pooling, is kept in `out`. Returns both runs' metrics, as `default`
    and `cross-entropy`. Unlabelled images for `review` are left beside the sample.
    """
    if not overwrite and (run := Run(out)).has_config and (labels := run.options.labels):
        raise TailwiseError(
            f"{out} has been retrained with your labels. Choose another --out, or add "
            f"--overwrite to start again. Either way, {labels} is kept."
        )
    data = _unpacked(_SAMPLE, cache_folder() / "demo")
    _unpacked(_POOL, pool_folder())
    console.note(f"The sample is in {data}.")
    default = train(data, out, resume=not overwrite, overwrite=overwrite, labels="none")
    console.note("Now plain cross-entropy, with no learnt pooling.")
    with tempfile.TemporaryDirectory() as scratch:
        plain = train(data, scratch, loss="cross-entropy", pooling=False)
    return {"default": default, "cross-entropy": plain}


def pool_folder() -> Path:
    return cache_folder() / "demo-pool"


def _unpacked(archive: Path, folder: Path) -> Path:
    with np.load(archive) as sample:
        for name, pixels in zip(sample["paths"], sample["images"], strict=True):
            if not (folder / name).exists():
                with replacing(folder / name) as scratch:
                    Image.fromarray(pixels).save(scratch, "PNG")
    return folder
