"""tailwise suggest"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tailwise import console
from tailwise.calling import takes
from tailwise.collection.collection import Collection
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.features.extraction import extract
from tailwise.collection.features.store import Features
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.projections import SUBJECT
from tailwise.config import DataOptions, data_options
from tailwise.data.images import UnreadableImage
from tailwise.data.origin import Several, paths_among
from tailwise.data.tables.spreadsheet import dump_csv
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike, path_cell
from tailwise.keywords import DataKeywords
from tailwise.labelling.advisor import Advisor, Names, check_classes
from tailwise.labelling.project import Project, class_names
from tailwise.labelling.text_search import TextSearch
from tailwise.rows import Rows
from tailwise.runs.outputs import Output

COLUMNS = ("path", "suggested", "confidence", "why", "label", "digest")
_MOST = 10_000
_MOST_SEARCHED = 2048  # by names, which takes several times as long for each image


@takes(DataOptions)
def suggest(
    run: Several,
    pool: Several | None = None,
    out: PathLike | None = None,
    *,
    count: int = 100,
    find: str | Sequence[str] = (),
    like: PathLike | Sequence[PathLike] = (),
    classes: str | Sequence[str] = (),
    recipe: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **options: Unpack[DataKeywords],
) -> Rows[dict[str, Any]]:
    """Write a table of the images in `pool` that are most worth labelling, the best first.

    With no run yet, give only the pool and `out`.

    Args:
        find: look for these classes instead.
        like: look for images like these instead.
        classes: first look for each of these by its name, if it has no image yet.

    Returns the table's rows, with absolute paths.
    """
    if type(count) is bool or not hasattr(count, "__index__") or not 1 <= count <= _MOST:
        raise TailwiseError(f"--count must be a whole number from 1 to {_MOST:,}, not {count!r}.")
    if out is None or Path(out).suffix.lower() != ".csv" or Path(out).is_dir():
        raise TailwiseError(f"--out must name a .csv file, not {out}.")
    examples, wanted, names = paths_among(like), class_names(find), class_names(classes)
    table = Output(out, overwrite, [*paths_among(run if pool is None else pool), *examples])
    project = Project.open(run, pool, data_options(options), recipe=recipe)
    if not (listing := project.pool):
        raise TailwiseError(f"Give a pool of unlabelled images after the run, {run}.")
    with explain_exhaustion():
        # The labels file also says what was looked at and left out.
        reader = project.reader(history := project.labels_file(), device)
        collection, renamed = reader.collection, history.renamed()
        known = {renamed.get(name, name) for name in collection.given(0)[0]}
        check_classes(wanted, sorted(known | {d.label for d in history.read() if d.label}))
        features, digests = _embed(reader.encoder, examples)
        with console.progress("Looking through the pool", len(listing)) as advance:
            reader.read(advance)
        reader.warn_of_failures()
        advisor = Advisor(collection)
        if wanted or examples:
            rows = collection.views[SUBJECT](features)[:, None]
            named = {str(path): row for path, row in zip(examples, rows, strict=False)}
            given = collection.find([Decision("", "", digest) for digest in digests])
            picks = advisor.search(wanted, named, count, given)
        else:
            picks = advisor.suggest(
                count, names=_fits(collection, names, device) if names else None
            )
        if not picks:
            raise TailwiseError(
                f"There is nothing to suggest: {reader.unreadable:,} of the pool's "
                f"{console.counted(len(listing), 'image')} could not be read, and the rest are "
                "known to the run or repeat a scene that it has. Give a pool of new images."
            )
        if len(picks) < count:
            console.note(f"The pool has only {console.counted(len(picks), 'scene')} to offer.")

        columns = [*COLUMNS, *["group"] * listing.has_groups]
        records = Rows[dict[str, Any]]()
        for pick in picks:
            picture = collection[pick.number]
            cells = [picture.path, pick.suggested, round(pick.confidence, 3) or None, pick.why, ""]
            records.append(
                dict(zip(columns, [*cells, picture.digest, picture.group], strict=False))
            )
        relative = (r | {"path": path_cell(r["path"], table.path.parent)} for r in records)
        with table.writing() as scratch:
            dump_csv(scratch, columns, relative)
    return records


def _fits(collection: Collection, names: Sequence[str], device: str) -> Names:
    (search := TextSearch(collection, device)).prepare(names)
    if len(rows := search.waiting()) > _MOST_SEARCHED:
        console.note(f"The names are tried on the {_MOST_SEARCHED:,} most varied images.")
    with console.progress("Looking for the names", len(rows[:_MOST_SEARCHED])) as advance:
        search.read(rows[:_MOST_SEARCHED], advance)
    return search.fits(names, len(collection))


def _embed(encoder: Encoder, images: Sequence[Path]) -> tuple[Features, list[str]]:
    features, digests = [np.empty((0, encoder.width), np.float32)], []
    for chunk in extract(encoder, ((path, path) for path in images)):
        for path, failure in zip(chunk.items, chunk.failures, strict=True):
            if failure:
                raise UnreadableImage(path, failure)
        features.append(chunk.features)
        digests += chunk.digests
    return np.concatenate(features), digests
