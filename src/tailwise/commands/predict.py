"""tailwise predict"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from tailwise.cluster import launched_processes
from tailwise.config import data_options, resolve, taken_by
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Several, paths_among
from tailwise.errors import TailwiseError, explain_exhaustion, writing_to
from tailwise.files import PathLike
from tailwise.prediction.checks import labels_for
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.writers.row_writers import check_rows, table_output
from tailwise.prediction.writers.tabulating import PredictRequest, tabulate
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run

_FORMAT_SUFFIXES = {"timelapse": ".json", "camtrap-dp": ".csv"}


def predict(run: PathLike, inputs: Several, out: PathLike, **options: Any) -> dict[str, Any]:
    """Write one row for each image of some files, folders or tables, or of a data frame.

    Takes the command's options as keywords. `out`, `groups` and `counts` are .csv, .jsonl, .xlsx
    or .parquet files; with `format="timelapse"`, `out` is a .json file.

    Returns a summary: `prior`, the number of `images` and of each status (`ok`, `abstained`,
    `error`), how many are `unfamiliar` (unlike every class), the `abstention` rate in each shot
    group of the nearest class, the `labels` file and how many images it `checked`, the number
    `discarded`, of `groups` and of files `sorted`, and `counts`: what was counted (`of`), the
    `rows` of that table, and whether the input is `too_unlike` the training data. What was not
    asked for is None. Under torchrun or SLURM, processes other than the first return an empty dict.
    """
    asked = taken_by(PredictOptions, options)
    devices, reading = resolve({"devices": asked.devices}).devices, data_options(options)
    paths = paths_among(inputs)
    trained = Run(run)
    labels = labels_for(trained, asked.labels, reading)
    tables = _tables(out, asked, paths + ([labels.path] if labels else []))
    listing = Inputs(paths or inputs, reading)
    # One answer for a whole site would mean nothing, but --gap divides it into visits.
    if (rule := trained.group_rule) and (asked.gap is not None or not rule.mixed):
        listing.group_as(rule)
    check_rows(Path(out), len(listing))
    order = PredictRequest(run, listing, paths, tables, asked)
    # Each result names itself if its disk fills. All else that is written is temporary.
    with explain_exhaustion(), writing_to(Path(tempfile.gettempdir())):
        if devices == 1 and launched_processes()[0] == 1:  # which spares importing PyTorch
            return tabulate(order)

        from tailwise.learning.engine import launch_on

        return launch_on(asked.device, devices, "float32", partial(tabulate, order))


def _tables(out: PathLike, asked: PredictOptions, inputs: list[Path]) -> dict[str, Output]:
    named = {"--groups": asked.groups, "--counts": asked.counts}
    read = [*inputs, Path(asked.prior)] if isinstance(asked.prior, str | os.PathLike) else inputs
    suffix = _FORMAT_SUFFIXES.get(asked.format or "")
    if suffix and Path(out).suffix.lower() != suffix:
        raise TailwiseError(f"With --format {asked.format}, --out must name a {suffix} file.")
    output = Output if suffix else table_output
    tables = {"--out": output(out, asked.overwrite, read, "--out")} | {
        flag: table_output(path, asked.overwrite, read, flag)
        for flag, path in named.items()
        if path is not None
    }
    if len({str(table.path.resolve()).casefold() for table in tables.values()}) < len(tables):
        raise TailwiseError(f"{' and '.join(tables)} must each name a file of its own.")
    return tables
