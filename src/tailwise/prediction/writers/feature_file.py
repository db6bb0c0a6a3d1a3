"""Writing features to a file, as each of `embed`'s processes sees it."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import extract
from tailwise.collection.features.store import Features
from tailwise.config import Options
from tailwise.data.inputs import Inputs
from tailwise.files import PathLike
from tailwise.prediction.predictor import load
from tailwise.runs.outputs import Output

if TYPE_CHECKING:
    from tailwise.learning.engine import Engine

_Rows = Iterable[tuple[list[str], Features]]


def write_features(
    listing: Inputs,
    out: Output,
    run: PathLike | None,
    options: Options,
    precision: str | None,
    engine: "Engine | None" = None,
) -> dict[str, Any]:
    encoder, width = _encoder(
        run, options, precision, str(engine.device if engine else options.device)
    )
    if engine:
        from tailwise.learning.shared_extraction import fill_store

        fill_store(encoder, (location for location, _ in listing.jobs(())), len(listing), engine)
        if engine.rank:
            return {}
    skipped: list[dict[str, str]] = []

    def rows() -> Iterator[tuple[list[str], Features]]:
        jobs = ((location, str(fields["path"])) for location, fields in listing.jobs(()))
        with console.progress("Computing features", len(listing)) as advance:
            for chunk in extract(encoder, jobs, advance):
                outcomes = list(zip(chunk.items, chunk.failures, strict=True))
                skipped.extend({"path": path, "reason": why} for path, why in outcomes if why)
                paths = [path for path, failure in outcomes if not failure]
                yield paths, chunk.features[:, :width]

    with out.writing() as scratch:
        (_write_npz if out.suffix == ".npz" else _write_parquet)(scratch, rows(), width)
    for file in skipped:
        console.warn("Skipped {path}: {reason}.".format(**file))
    return {"images": len(listing) - len(skipped), "width": width, "skipped": skipped}


def _encoder(
    run: PathLike | None, options: Options, precision: str | None, device: str
) -> tuple[Encoder, int]:
    """With how many of its columns are wanted."""
    if run is not None:
        predictor = load(run, device=device, precision=precision)
        return predictor.encoder, predictor.model.scorer.head.spec.features

    from tailwise.learning.frozen_backbone import frozen_backbone
    from tailwise.learning.hardware import pick_device

    encoder = frozen_backbone(options, pick_device(device)).encoder
    return encoder, encoder.widths[0]


def _write_npz(path: Path, rows: _Rows, width: int) -> None:
    """An array's header comes first and holds its length, so the rows wait in a file."""
    paths: list[str] = []
    with tempfile.TemporaryFile(dir=path.parent) as spool, zipfile.ZipFile(path, "w") as archive:
        for names, features in rows:
            paths += names
            spool.write(features.astype("<f4").tobytes())
        spool.seek(0)
        with archive.open("paths.npy", "w", force_zip64=True) as member:
            np.save(member, np.array(paths, str))
        with archive.open("features.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(paths), width)}
            np.lib.format.write_array_header_1_0(member, header)
            shutil.copyfileobj(spool, member)


def _write_parquet(path: Path, rows: _Rows, width: int) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    columns = {"path": arrow.string(), "features": arrow.list_(arrow.float32(), width)}
    schema = arrow.schema(columns)
    with parquet.ParquetWriter(path, schema) as writer:
        for names, features in rows:
            texts = [name.encode(errors="backslashreplace").decode() for name in names]
            vectors = arrow.FixedSizeListArray.from_arrays(features.ravel(), width)
            writer.write_table(arrow.table([texts, vectors], schema=schema))
