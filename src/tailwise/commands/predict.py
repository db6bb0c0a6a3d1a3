"""tailwise predict"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Unpack, overload

from tailwise.calling import takes
from tailwise.cluster import launched_processes
from tailwise.config import DataOptions, data_options, resolve, taken_by
from tailwise.data.inputs import Inputs
from tailwise.data.origin import Several, paths_among
from tailwise.errors import TailwiseError, explain_exhaustion, writing_to
from tailwise.files import PathLike
from tailwise.keywords import PredictKeywords
from tailwise.prediction.checks import labels_for
from tailwise.prediction.options import PredictOptions
from tailwise.prediction.summary import Predictions, Summary
from tailwise.prediction.writers.row_writers import check_rows, table_output
from tailwise.prediction.writers.tabulating import PredictRequest, tabulate
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run

_FORMAT_SUFFIXES = {"timelapse": ".json", "camtrap-dp": ".csv"}


@overload
def predict(
    run: PathLike, inputs: Several, out: None = None, **options: Unpack[PredictKeywords]
) -> Predictions: ...
@overload
def predict(
    run: PathLike, inputs: Several, out: PathLike, **options: Unpack[PredictKeywords]
) -> Summary: ...
@takes(PredictOptions, DataOptions)
def predict(
    run: PathLike, inputs: Several, out: PathLike | None = None, **options: Unpack[PredictKeywords]
) -> Predictions | Summary:
    """Answer each image of some files, folders or tables, or of a data frame.

    With no `out`, it returns the rows, which have the summary as `.summary`. Otherwise it writes
    them and returns the summary. Under torchrun or SLURM, processes other than the first return an
    empty dict.

    `out`, `groups` and `counts` are .csv, .jsonl, .xlsx or .parquet files. With
    `format="timelapse"`, `out` is a .json file.
    """
    asked = taken_by(PredictOptions, rest := {**options})
    devices, reading = resolve({"devices": asked.devices}).devices, data_options(rest)
    paths = paths_among(inputs)
    trained = Run(run)
    labels = labels_for(trained, asked.labels, reading)
    tables = _tables(out, asked, paths + ([labels.path] if labels else []))
    listing = Inputs(paths or inputs, reading)
    # One answer for a whole site would mean nothing, but --gap divides it into visits.
    if (rule := trained.group_rule) and (asked.gap is not None or not rule.mixed):
        listing.group_as(rule)
    if out is not None:
        check_rows(Path(out), len(listing))
    order = PredictRequest(run, listing, paths, tables, asked)
    # Each result names itself if its disk fills. All else that is written is temporary.
    with explain_exhaustion(), writing_to(Path(tempfile.gettempdir())):
        if devices == 1 and launched_processes()[0] == 1:  # which spares importing PyTorch
            return tabulate(order)

        from tailwise.learning.engine import launch_on

        return launch_on(asked.device, devices, "float32", partial(tabulate, order))


def _tables(out: PathLike | None, asked: PredictOptions, inputs: list[Path]) -> dict[str, Output]:
    named = {"--groups": asked.groups, "--counts": asked.counts}
    read = inputs + [
        Path(x) for x in (asked.prior, asked.costs) if isinstance(x, str | os.PathLike)
    ]
    suffix = _FORMAT_SUFFIXES.get(asked.format or "")
    if suffix and Path(out or "").suffix.lower() != suffix:
        raise TailwiseError(f"With --format {asked.format}, --out must name a {suffix} file.")
    output = Output if suffix else table_output
    tables = {} if out is None else {"--out": output(out, asked.overwrite, read, "--out")}
    tables |= {
        flag: table_output(path, asked.overwrite, read, flag)
        for flag, path in named.items()
        if path is not None
    }
    if len({str(table.path.resolve()).casefold() for table in tables.values()}) < len(tables):
        raise TailwiseError(f"{' and '.join(tables)} must each name a file of its own.")
    return tables
