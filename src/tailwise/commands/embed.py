"""tailwise embed"""

import importlib.util
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from tailwise.calling import takes
from tailwise.cluster import launched_processes
from tailwise.config import DataOptions, data_options, flag, resolve
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Several, paths_among
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import DataKeywords
from tailwise.prediction.writers.feature_file import write_features
from tailwise.runs.outputs import Output


@takes(DataOptions)
def embed(
    inputs: Several,
    out: PathLike,
    *,
    run: PathLike | None = None,
    backbone: PathLike | None = None,
    image_size: int | None = None,
    resize: str | None = None,
    device: str = "auto",
    devices: int = 1,
    precision: str | None = None,
    overwrite: bool = False,
    **options: Unpack[DataKeywords],
) -> dict[str, Any]:
    """Write `paths` and `features` to an .npz file, or `path` and `features` to a .parquet file.

    With `run`, they are the features that its model reads; otherwise, a backbone's output. Returns
    the number of `images`, the `width` of a row, and the `skipped` files with their reasons. Under
    torchrun or SLURM, processes other than the first return an empty dict.
    """
    network = {"backbone": backbone, "image_size": image_size, "resize": resize}
    if run is not None and (named := [name for name, value in network.items() if value]):
        raise TailwiseError(f"--run has its own backbone. Leave out {flag(named[0])}, or --run.")
    chosen = resolve(network | {"device": device, "devices": devices, "precision": precision})
    paths = paths_among(inputs)
    output = _output(Path(out), paths, overwrite)
    listing = Inputs(paths or inputs, data_options(options))

    write = partial(write_features, listing, output, run, chosen, precision)
    with explain_exhaustion():
        if chosen.devices == 1 and launched_processes()[0] == 1:  # which spares importing PyTorch
            return write()

        from tailwise.learning.engine import launch

        return launch(chosen, write)


def _output(out: Path, inputs: list[Path], overwrite: bool) -> Output:
    if out.suffix.lower() not in (".npz", ".parquet"):
        raise TailwiseError(f"--out must name an .npz or .parquet file, not {out}.")
    if out.suffix.lower() == ".parquet" and not importlib.util.find_spec("pyarrow"):
        raise TailwiseError("Parquet needs the 'parquet' extra: pip install pyarrow")
    return Output(out, overwrite, inputs)
