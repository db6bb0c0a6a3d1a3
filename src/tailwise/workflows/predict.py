"""tailwise predict"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import data_options
from tailwise.data.inputs import Inputs
from tailwise.data.outputs import check_output, has_columns
from tailwise.data.spreadsheet import write_csv
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike, replacing, to_json
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups


def predict(
    run: PathLike,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    prior: PathLike | Mapping[str, float] = "balanced",
    only: Sequence[str] | None = None,
    abstain: bool = False,
    device: str = "auto",
    precision: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write one row per image, for files, folders or one table, to a .csv or .jsonl file.

    Returns a summary: `prior`, the number of `images` and of each status (`ok`, `abstained`,
    `error`), `estimated_counts` per class with `prior="estimate"`, and with `abstain`, the
    `abstention` rate in each shot group of the nearest class.
    """
    given = [Path(p) for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    read = given if isinstance(prior, Mapping) else [*given, Path(prior)]
    _check_out(Path(out), read, overwrite)
    reading = data_options(options)
    listing = Inputs(given, reading)

    from tailwise.decisions.decision import FIELDS
    from tailwise.features.encoder import Encoder
    from tailwise.features.extraction import extract
    from tailwise.inference.priors import read_prior
    from tailwise.inference.stream import Stream
    from tailwise.models.hardware import pick_device
    from tailwise.models.model_file import load_model

    place, model = pick_device(device), load_model(run)
    encoder = Encoder.of(model, precision, place)
    chosen = read_prior(model, prior, only, reading.encoding)
    if model.calibration.state != "fitted":
        console.warn("This model is uncalibrated: nothing was held out to check its confidence.")
    stream, statuses = Stream(model, chosen, abstain), Counter[str]()

    def tallied(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for record in records:
            statuses[record["status"]] += 1
            yield record

    with explain_exhaustion(), console.progress("Predicting", len(listing)) as advance:
        records = tallied(stream.run(extract(encoder, listing.jobs(FIELDS), advance)))
        _write(Path(out), [*FIELDS, *listing.extra_columns(FIELDS)], records)

    groups = shot_groups(model.counts, model.shots)
    totals = {
        g: (stream.refused[groups == g].sum(), stream.nearest[groups == g].sum())
        for g in SHOT_GROUPS
    }
    rates = {
        group: float(refused / seen) if seen else None for group, (refused, seen) in totals.items()
    }
    counts = dict(zip(model.classes, stream.expected.round(1).tolist(), strict=True))
    return {
        "prior": chosen.name,
        "images": statuses.total(),
        **{status: statuses[status] for status in ("ok", "abstained", "error")},
        "estimated_counts": counts if chosen.pending else None,
        "abstention": rates if abstain else None,
    }


def _check_out(out: Path, read: list[Path], overwrite: bool) -> None:
    if out.suffix.lower() not in (".csv", ".jsonl") or out.is_dir():
        raise TailwiseError(f"--out must name a .csv or .jsonl file, not {out}.")
    is_ours = has_columns("path", "predicted", "confidence", "status", "reason")
    check_output(out, is_ours, overwrite, inputs=read)


def _write(out: Path, columns: list[str], records: Iterator[dict[str, Any]]) -> None:
    if out.suffix.lower() == ".csv":
        write_csv(out, columns, records)
        return
    with (
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(to_json(record, None) + "\n" for record in records)
