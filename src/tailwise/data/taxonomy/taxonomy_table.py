"""The hierarchy that --taxonomy asks for: from a table, or from the classes' own names."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tailwise.config import FROM_NAMES, NONE, Options
from tailwise.console import some_of, warn
from tailwise.data.audit.account import ReadManifest, announce_once
from tailwise.data.manifest import Manifest, clean_text
from tailwise.data.tables.text_tables import LABEL_NAMES, Role, Table
from tailwise.data.taxonomy.tree import Lineages, Taxonomy, lineages_in_names, words_of
from tailwise.errors import TailwiseError

_NO_RANK = re.compile(r"note|remark|comment|author|common|vernacular", re.IGNORECASE)
_RANKS = (
    *("form", "variety", "subspecies", "species", "subgenus", "genus", "subtribe", "tribe"),
    *("subfamily", "family", "superfamily", "infraorder", "suborder", "order", "superorder"),
    *("infraclass", "subclass", "class", "superclass", "subphylum", "phylum", "division"),
    *("subkingdom", "kingdom", "domain"),
)
_HEADING = re.compile(rf"(?:taxon[ _.]?)?({'|'.join(_RANKS)})(?:[ _.]?name|[_.]\d*)?")
_GAPS = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}  # no taxon is called so
_LAYOUT = "Give it a column called class, and then one for each rank, such as genus and family"

Rows = list[dict[str, str]]


def taxonomy_for(
    manifest: Manifest, options: Options, renamed: Mapping[str, str] = {}
) -> Taxonomy | None:
    """With no --taxonomy, whatever DATA itself says. `renamed` has the classes' present names."""
    classes, asked = list(manifest.class_counts()), options.taxonomy
    if not asked and isinstance(manifest, ReadManifest):
        return Taxonomy.found(_inherited(manifest.lineages, renamed), classes)
    if asked in ("", NONE):
        return None
    if asked == FROM_NAMES:
        return taxonomy_of_names(classes)
    # A class that was named in the review page must not stop the page from retraining.
    new = manifest.amendments.get("new_classes", ())
    return read_taxonomy(Path(asked), options.encoding, classes, new, renamed)


def _inherited(lineages: Lineages, renamed: Mapping[str, str]) -> Lineages:
    """A new name that has no lineage takes the taxa that its earlier names agree on."""
    inherited: dict[str, dict[str, str]] = {}
    for old, new in renamed.items():
        if old in lineages:
            shared = inherited.get(new, lineages[old])
            inherited[new] = {r: t * (t == lineages[old].get(r)) for r, t in shared.items()}
    return {**inherited, **lineages}


def taxonomy_of_names(classes: Sequence[str]) -> Taxonomy:
    lineages = lineages_in_names(classes)
    if not any(own["genus"] for own in lineages.values()):
        raise TailwiseError(
            f"--taxonomy names needs classes such as Quercus_alba, and these are "
            f"{some_of(classes, 3)}. Give --taxonomy a table of classes and ranks."
        )
    return Taxonomy.checked(lineages, "the names of the classes")


def read_taxonomy(
    path: Path,
    encoding: str,
    classes: Sequence[str],
    optional: Collection[str] = (),
    renamed: Mapping[str, str] = {},
) -> Taxonomy:
    """The table may have other classes too. Those in `optional` need no row."""
    if not path.is_file():
        raise TailwiseError(f"--taxonomy {path} is not a file. Give a table, or the word names.")
    table = Table(path, encoding, {"class": Role((*LABEL_NAMES, "scientificname"), _LAYOUT)})
    rows = [{column: clean_text(cell) for column, cell in row.items()} for row in table]
    own = _class_column(table, rows, [*classes, *renamed])
    gaps = _GAPS - {"na"} if table.quotes_text else _GAPS
    for row in rows:
        row |= {c: "" for c, cell in row.items() if c != own and cell.casefold() in gaps}
    if not (ranks := _rank_columns(table.columns, own, rows)):
        raise TailwiseError(f"{path} has no ranks beside its column '{own}'. {_LAYOUT}.")
    if {"species", "genus"} <= ranks.keys():  # two genera may each have a `major`
        for row in (row for row in rows if len(words_of(row[ranks["species"]])) == 1):
            row[ranks["species"]] = f"{row[ranks['genus']]} {row[ranks['species']]}".strip()

    announce_once(path, [*table.remarks, f"the ranks {some_of([*ranks], 10)}"], table.warnings)
    for column in ranks.values():  # `QUERCUS` and `Quercus` are one genus
        spellings: dict[tuple[str, ...], str] = {}
        for row in rows:
            row[column] = spellings.setdefault(tuple(words_of(row[column])), row[column])

    exact = {row[own] for row in rows}
    spelt: dict[tuple[str, ...], list[dict[str, str]]] = {}
    for row in rows:
        spelt.setdefault(tuple(words_of(row[own])), []).append(row)
    listed: dict[str, dict[str, str]] = {}
    for name in [*classes, *renamed]:
        for row in spelt.get(tuple(words_of(name)), ()):
            lineage = {rank: row[column] for rank, column in ranks.items()}
            if row[own] != name and name in exact:
                continue
            if listed.setdefault(name, lineage) != lineage:
                raise TailwiseError(f"{path} has rows for '{name}' that disagree. Keep one.")
    lineages = _inherited(listed, renamed)
    missing = [name for name in classes if name not in lineages]
    if needed := [name for name in missing if name not in optional]:
        raise TailwiseError(
            f"{path} has no row for {some_of(needed, 10)}. Add a row for each class. Its ranks "
            "may be left empty."
        )
    if missing:
        warn(f"{path} has no row for the new {some_of(missing)}, so it is in no wider taxon.")
    return Taxonomy.checked({name: lineages.get(name, {}) for name in classes}, str(path))


def _class_column(table: Table, rows: Rows, classes: Sequence[str]) -> str:
    """The one that names the most classes. Its heading cannot tell, since class is a rank too."""
    wanted, usual = {tuple(words_of(name)) for name in classes}, table.candidates("class")

    def named(column: str) -> int:
        return len(wanted & {tuple(words_of(cell)) for cell in {row[column] for row in rows}})

    best = max([*usual, *table.columns], key=named)
    return best if usual or named(best) else table.column("class")


def _rank_columns(columns: list[str], own: str, rows: Rows) -> dict[str, str]:
    """From the narrowest rank to the widest. Ranks of other names keep their table's order."""

    def groups_some(column: str) -> bool:
        cells = [row[column] for row in rows if row[column]]
        return len(set(cells)) < len(cells)

    filled = [c for c in columns if c != own and any(row[c] for row in rows)]
    place = {c: _RANKS.index(_rank(c)) for c in filled if _rank(c) in _RANKS}
    named = [c for c in filled if c not in place and not _NO_RANK.search(c)]
    after = [c for c in named if columns.index(c) > columns.index(own)]
    # Beside known ranks, a column that groups nothing is an id or another name of the class.
    others = [c for c in after if groups_some(c) or not place]
    if not (place or others):
        others = [c for c in named if groups_some(c)]
    ordered = [c for c in filled if c in place or c in others]
    known = [*place.values()]
    is_before = bool(ordered) and columns.index(ordered[-1]) < columns.index(own)
    if known[0] > known[-1] if known[1:] else is_before:  # the widest comes first
        ordered.reverse()
    by_rank = iter(sorted(place, key=place.__getitem__))
    ordered = [next(by_rank) if column in place else column for column in ordered]
    # Where the classes are families, a genus is no wider rank.
    floor = _RANKS.index(_rank(own)) if _rank(own) in _RANKS and _rank(own) != "class" else -1
    return {_rank(c): c for c in ordered if place.get(c, len(_RANKS)) > floor}


def _rank(column: str) -> str:
    """A table gives a repeated heading a number, and `taxon_family_name` is a family."""
    found = _HEADING.fullmatch(column.casefold())
    return found[1] if found else column.casefold()
