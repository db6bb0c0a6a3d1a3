"""tailwise demo"""

import tempfile
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.calling import takes
from tailwise.commands.compare import compare
from tailwise.commands.train import train
from tailwise.data import demo_images
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.runs.run import Run

COMPARISON_FOLDER = "from-scratch"
RECIPE = "small-lt"
METHODS = ("cross-entropy", "logit-adjusted", "supcon", "proco")


@takes()
def demo(out: PathLike = "tailwise-demo", *, overwrite: bool = False) -> dict[str, Any]:
    """Train the default model on a long-tailed sample, and then compare four methods from scratch.

    The default run is kept in `out`, and the comparison in its folder `from-scratch`. Returns the
    metrics of that run as `default`, those of plain cross-entropy on the same images as
    `cross-entropy`, and the rows of the comparison as `comparison`.
    """
    if not overwrite and (run := Run(out)).has_config and (labels := run.options.labels):
        raise TailwiseError(
            f"{out} has been retrained with your labels. Choose another --out, or add "
            f"--overwrite to start again. Either way, {labels} is kept."
        )
    scenes = demo_images.scenes_folder()
    demo_images.pool_folder()
    console.note(f"Part 1 of 2: the default model, on the sample in {scenes}.")
    default = train(scenes, out, resume=not overwrite, overwrite=overwrite, labels="none")
    console.note("Now plain cross-entropy, with no learnt pooling.")
    with tempfile.TemporaryDirectory() as scratch:
        plain = train(scenes, scratch, loss="cross-entropy", pooling=False)

    garments, folder = demo_images.garments_folder(), Path(out, COMPARISON_FOLDER)
    console.note(f"Part 2 of 2: four methods from scratch, on the sample in {garments}.")
    rows = compare(garments, folder, methods=METHODS, recipe=RECIPE, overwrite=overwrite)
    return {"default": default, "cross-entropy": plain, "comparison": rows}
