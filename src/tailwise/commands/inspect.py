"""tailwise inspect"""

import tempfile
from pathlib import Path
from typing import Any, Unpack

from tailwise.calling import takes
from tailwise.collection.grouping.burst_warning import burst_warning
from tailwise.collection.labels.as_data import read_if_labels_file
from tailwise.config import DataOptions, Options, data_options, resolve
from tailwise.data.audit.diagnosis import diagnose
from tailwise.data.audit.shortcut_search import find_shortcuts
from tailwise.data.origin import Data, describe
from tailwise.data.reading import read_training_data, with_classes
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import DataKeywords
from tailwise.runs import run_folder
from tailwise.runs.outputs import Output, check_outside, copy_out


@takes(DataOptions)
@explain_exhaustion()
def inspect(
    data: Data,
    out: PathLike | None = None,
    *,
    shots: tuple[int, int] = Options.shots,
    overwrite: bool = False,
    **options: Unpack[DataKeywords],
) -> dict[str, Any]:
    """Diagnose a data set, with no model and no download. Returns what `--json` prints.

    `data` is a path, or a pandas or polars frame. With `out`, also writes the manifest, the
    charts and a page there.
    """
    shots = resolve({"shots": shots}).shots
    outputs = None if out is None else _outputs(Path(out), data, overwrite)
    labelled = read_if_labels_file(data, reading := data_options(options))
    manifest = with_classes(labelled, data) if labelled else read_training_data(data, reading)
    diagnosis = diagnose(manifest, shots, burst_warning(manifest.used("train")))
    diagnosis["shortcuts"] = [one.described() for one in find_shortcuts(manifest.used("train"))]
    if outputs:
        from tailwise.report.pages import write_data_report

        with tempfile.TemporaryDirectory() as scratch:
            write_data_report(made := Path(scratch), describe(data), diagnosis, manifest)
            manifest.write(made / run_folder.MANIFEST)
            copy_out(made, outputs)
    return diagnosis


def _outputs(out: Path, data: Data, overwrite: bool) -> dict[str, Output]:
    check_outside(out, data)
    if name := run_folder.first_present(out):
        raise TailwiseError(f"{out} has a {name} that is not from inspect. Choose another --out.")
    return {name: Output(out / name, overwrite) for name in run_folder.INSPECTION}
