"""tailwise suggest"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import extract
from tailwise.collection.features.store import Features
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import data_options
from tailwise.data.images import UnreadableImage
from tailwise.data.inputs import Inputs
from tailwise.data.manifest import clean_text
from tailwise.data.origin import Frame, paths_among
from tailwise.data.tables.spreadsheet import dump_csv
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike, path_cell
from tailwise.labelling.advisor import Advisor, check_classes
from tailwise.labelling.pool_reader import open_gallery
from tailwise.runs.outputs import Output
from tailwise.runs.run import Run

COLUMNS = ("path", "suggested", "confidence", "why", "label", "digest")
_MOST = 10_000


def suggest(
    run: PathLike,
    pool: PathLike | Sequence[PathLike] | Frame,
    out: PathLike,
    *,
    count: int = 100,
    find: str | Sequence[str] = (),
    like: PathLike | Sequence[PathLike] = (),
    device: str = "auto",
    overwrite: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Write a table of the images in `pool` that are most worth labelling, the best first.

    Args:
        find: look for these classes instead.
        like: look for images like these instead.

    Returns the table's rows, with absolute paths.
    """
    if type(count) is bool or not hasattr(count, "__index__") or not 1 <= count <= _MOST:
        raise TailwiseError(f"--count must be a whole number from 1 to {_MOST:,}, not {count!r}.")
    examples, files = paths_among(like), paths_among(pool)
    if Path(out).suffix.lower() != ".csv" or Path(out).is_dir():
        raise TailwiseError(f"--out must name a .csv file, not {out}.")
    table = Output(out, overwrite, [*files, *examples])
    wanted = list(dict.fromkeys(map(clean_text, [find] if isinstance(find, str) else find)))
    listing = Inputs(files or pool, data_options(options))
    # The labels file also says what was looked at and left out.
    trained = Run.open(run)
    decisions = LabelsFile.of(trained, file).read() if (file := trained.newest_labels) else []
    with explain_exhaustion():
        gallery, fill = open_gallery(trained, listing, device)
        check_classes(wanted, sorted({*gallery.classes, *(d.label for d in decisions if d.label)}))
        features, digests = _embed(fill.encoder, examples)
        with console.progress("Looking through the pool", len(listing)) as advance:
            fill(advance)
        fill.warn_of_failures()
        advisor = Advisor(gallery, decisions)
        if wanted or examples:
            rows = gallery.narrowed(features)[:, None]
            named = {str(path): row for path, row in zip(examples, rows, strict=False)}
            given = gallery.subjects([Decision("", "", d) for d in digests], len(gallery))
            picks = advisor.search(wanted, named, count, given)
        else:
            picks = advisor.suggest(count)
        if not picks:
            raise TailwiseError(
                f"There is nothing to suggest: {gallery.unreadable:,} of the pool's "
                f"{console.counted(len(listing), 'image')} could not be read, and the rest are "
                "known to the run or repeat a scene that it has. Give a pool of new images."
            )
        if len(picks) < count:
            console.note(f"The pool has only {console.counted(len(picks), 'scene')} to offer.")

        columns = [*COLUMNS, *["group"] * listing.has_groups]
        records: list[dict[str, Any]] = []
        for pick in picks:
            picture = gallery.picture(pick.number)
            cells = [picture.path, pick.suggested, round(pick.confidence, 3), pick.why, ""]
            records.append(
                dict(zip(columns, [*cells, picture.digest, picture.group], strict=False))
            )
        relative = (r | {"path": path_cell(r["path"], table.path.parent)} for r in records)
        with table.writing() as scratch:
            dump_csv(scratch, columns, relative)
    return records


def _embed(encoder: Encoder, images: Sequence[Path]) -> tuple[Features, list[str]]:
    features, digests = [np.empty((0, encoder.width), np.float32)], []
    for chunk in extract(encoder, ((path, path) for path in images)):
        for path, failure in zip(chunk.items, chunk.failures, strict=True):
            if failure:
                raise UnreadableImage(path, failure)
        features.append(chunk.features)
        digests += chunk.digests
    return np.concatenate(features), digests
