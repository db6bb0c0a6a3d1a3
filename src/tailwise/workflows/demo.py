"""tailwise demo"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tailwise import console
from tailwise.files import PathLike, cache_folder, replacing
from tailwise.workflows.train import train

_SAMPLE = Path(__file__).parents[1] / "sample" / "fashion-mnist-lt.npz"


def demo(out: PathLike = "tailwise-demo", *, overwrite: bool = False) -> dict[str, dict[str, Any]]:
    """Train on a long-tailed sample of Fashion-MNIST, with ProCo and with plain cross-entropy.

    The ProCo run is kept in `out`. Returns both runs' metrics, as `proco` and `cross-entropy`.
    """
    data = _unpack_sample()
    console.note(f"The sample is in {data}.")
    proco = train(data, out, resume=not overwrite, overwrite=overwrite)
    console.note("Now plain cross-entropy, on the same features.")
    with tempfile.TemporaryDirectory() as scratch:
        plain = train(data, scratch, loss="cross-entropy", contrastive="none")
    return {"proco": proco, "cross-entropy": plain}


def _unpack_sample() -> Path:
    folder = cache_folder() / "demo"
    with np.load(_SAMPLE) as sample:
        for name, pixels in zip(sample["paths"], sample["images"], strict=True):
            if not (folder / name).exists():
                with replacing(folder / name) as scratch:
                    Image.fromarray(pixels).save(scratch, "PNG")
    return folder
