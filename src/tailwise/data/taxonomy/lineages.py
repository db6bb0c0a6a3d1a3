"""The ranks that a format gives its classes without being asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tailwise.data.manifest import clean_text
from tailwise.data.taxonomy.tree import Lineages

_RANKS = ("genus", "subfamily", "family", "order", "class", "phylum", "kingdom")
_MOST_RECURRING = 0.1  # of the classes; with more, the folders are sites or years and not taxa


def coco_lineages(categories: Iterable[Mapping[str, Any]], field: str) -> Lineages:
    """`field` names each class. A supercategory counts only where there are no other ranks."""
    listed = list(categories)
    wider = _RANKS[_RANKS.index(field) + 1 :] if field in _RANKS else _RANKS
    ranks = [rank for rank in wider if any(_text(one, rank) for one in listed)] or ["supercategory"]
    return _agreed((_text(one, field), {r: _text(one, r) for r in ranks}) for one in listed)


def camtrap_lineages(taxa: Iterable[Any]) -> Lineages:
    """From a package's `taxonomic`. A species' name gives its genus."""

    def lineage(taxon: Mapping[str, Any]) -> dict[str, str]:
        name, rank = _text(taxon, "scientificName"), _text(taxon, "taxonRank").lower()
        implied = {"genus": name.partition(" ")[0]} if rank.endswith("species") else {rank: name}
        return {one: _text(taxon, one) or implied.get(one, "") for one in _RANKS}

    return _agreed((_text(t, "scientificName"), lineage(t)) for t in taxa if isinstance(t, dict))


def folder_lineages(places: Iterable[Sequence[str]]) -> Lineages:
    """Each place is the folders from the top down to a class's own."""
    parents = defaultdict[int, dict[str, set[str]]](lambda: defaultdict(set))
    for *above, name in places:
        for level, folder in enumerate(above, 1):
            parents[level][clean_text(name)].add(clean_text(folder))
    lineages = defaultdict[str, dict[str, str]](dict)
    for level, classes in sorted(parents.items(), reverse=True):
        settled = {name: min(own) for name, own in classes.items() if len(own) == 1}
        if len(settled) >= (1 - _MOST_RECURRING) * len(classes):
            for name in classes:
                lineages[name][f"level {level}"] = settled.get(name, "")
    return dict(lineages)


def _agreed(rows: Iterable[tuple[str, dict[str, str]]]) -> Lineages:
    """Where two rows have one name, only what both say."""
    lineages: dict[str, dict[str, str]] = {}
    for name, own in rows:
        first = lineages.get(name, own)
        lineages[name] = {rank: taxon * (taxon == first[rank]) for rank, taxon in own.items()}
    return lineages


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    return clean_text(value) if isinstance(value, str) and value.lower() != "none" else ""
