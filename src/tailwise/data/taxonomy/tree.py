"""A hierarchy of classes, and the rules that make it a tree."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from tailwise.console import some_of
from tailwise.errors import TailwiseError

# For each class, its taxon at each rank, from the narrowest rank to the widest.
Lineages = Mapping[str, Mapping[str, str]]

_UNDETERMINED = {"sp", "spp", "spec", "species", "indet", "undet", "unidentified", "unknown"}


@dataclass(frozen=True)
class Taxonomy:
    """Part of the model file. A taxon is empty where a class has none at that rank."""

    ranks: list[str]  # from the narrowest to the widest
    lineages: dict[str, list[str]]

    @classmethod
    def checked(cls, lineages: Lineages, source: str) -> "Taxonomy":
        """Gaps are filled from the other classes of a taxon. `source` is for the messages."""
        taxonomy = cls._of(lineages)
        for narrow, wide, taxon, parents in taxonomy._clashes():
            raise TailwiseError(
                f"In {source}, the {taxonomy.ranks[narrow]} '{taxon}' is in more than one "
                f"{taxonomy.ranks[wide]}: {some_of(parents)}. Correct that, and check that the "
                "columns after the class are only ranks, from the narrowest to the widest."
            )
        return taxonomy._filled()

    @classmethod
    def found(cls, lineages: Lineages, classes: Iterable[str]) -> "Taxonomy | None":
        """From what DATA says unasked, which is never refused. None if no rank groups anything."""
        taxonomy = cls._of({name: lineages.get(name, {}) for name in classes})
        rows = taxonomy.lineages.values()
        # A bird and a tree may both be of the genus Morus.
        while clash := next(iter(taxonomy._clashes()), None):
            narrow, wide, taxon, _ = clash
            for row in rows:
                if row[narrow] == taxon and row[wide]:
                    row[narrow] = f"{taxon} ({row[wide]})"
        taxonomy = taxonomy._filled()
        columns = enumerate(zip(*taxonomy.lineages.values(), strict=True))
        useful = [rank for rank, column in columns if _groups_some(column)]
        kept = {name: [row[rank] for rank in useful] for name, row in taxonomy.lineages.items()}
        return cls([taxonomy.ranks[rank] for rank in useful], kept) if useful else None

    @property
    def class_rank(self) -> str:
        """What to call an answer that is one class."""
        if "genus" in self.ranks and "species" not in self.ranks:
            return "species"
        return self.plain_rank

    @property
    def plain_rank(self) -> str:
        return "label" if "class" in self.ranks else "class"

    @cached_property
    def broad_classes(self) -> dict[str, int]:
        """Those that are themselves a taxon, such as `Quercus sp.`, each with its rank."""
        return {
            name: rank
            for name, row in self.lineages.items()
            for rank in reversed(range(len(row)))
            if row[rank] and _bare(row[rank]) == _bare(name)
        }

    def holds(self, broad: str, name: str) -> bool:
        """Whether the class `broad` is a taxon that the class `name` belongs to."""
        rank = self.broad_classes.get(broad)
        return rank is not None and self.lineages[broad][rank] == self.lineages[name][rank]

    def nested(self, one: str, other: str) -> bool:
        return self.holds(one, other) or self.holds(other, one)

    def shared_rank(self, one: str, other: str) -> str | None:
        """The narrowest at which two classes are of one taxon."""
        both = zip(self.ranks, self.lineages[one], self.lineages[other], strict=True)
        return next((rank for rank, own, theirs in both if own and own == theirs), None)

    def of_classes(self, classes: Iterable[str]) -> "Taxonomy":
        nothing = [""] * len(self.ranks)
        return Taxonomy(self.ranks, {name: self.lineages.get(name, nothing) for name in classes})

    @classmethod
    def _of(cls, lineages: Lineages) -> "Taxonomy":
        longest_first = sorted(lineages.values(), key=len, reverse=True)
        ranks = list(dict.fromkeys(rank for own in longest_first for rank in own))
        rows = {name: [own.get(rank, "") for rank in ranks] for name, own in lineages.items()}
        places = {_bare(t): (r, t) for row in rows.values() for r, t in enumerate(row) if t}
        for name, row in rows.items():
            rank, taxon = places.get(_bare(name), (0, ""))
            if taxon and not any(row[: rank + 1]):  # its own name says which taxon it is
                row[rank] = taxon
        return cls(ranks, rows)

    def _parents(self) -> dict[tuple[int, int, str], list[str]]:
        parents = defaultdict[tuple[int, int, str], dict[str, None]](dict)
        for row in self.lineages.values():
            named = [rank for rank, taxon in enumerate(row) if taxon]
            for narrow in named:
                for wide in named[named.index(narrow) + 1 :]:
                    parents[narrow, wide, row[narrow]][row[wide]] = None
        return {key: list(names) for key, names in sorted(parents.items())}

    def _clashes(self) -> Iterable[tuple[int, int, str, list[str]]]:
        return ((*key, names) for key, names in self._parents().items() if len(names) > 1)

    def _filled(self) -> "Taxonomy":
        parents, rows = self._parents(), {name: [*row] for name, row in self.lineages.items()}
        for row in rows.values():
            for wide in range(len(row)):
                known = (parents.get((narrow, wide, row[narrow])) for narrow in range(wide))
                row[wide] = row[wide] or next(filter(None, known), [""])[0]
        return Taxonomy(self.ranks, rows)


def taxa_of(taxonomy: Taxonomy | None, name: str) -> dict[str, str]:
    """Return a class's taxon at each rank where it has one, from the narrowest."""
    both = zip(taxonomy.ranks, taxonomy.lineages.get(name, ()), strict=False) if taxonomy else ()
    return {rank: taxon for rank, taxon in both if taxon}


def words_of(name: str) -> list[str]:
    """The same for `Quercus_alba` and `quercus alba`."""
    return [word for word in re.split(r"[\s_.]+", normalize("NFKC", name).casefold()) if word]


def lineages_in_names(classes: Iterable[str]) -> dict[str, dict[str, str]]:
    """The first of several words is the genus. Two words that classes share are a species."""
    words = {name: words_of(name) for name in classes}
    species = {
        name: " ".join(own[:2]).capitalize()
        for name, own in words.items()
        if own[1:] and len(own[1]) > 2 and own[1] not in {*_UNDETERMINED, "aff"}
    }
    divided = len(set(species.values())) < len(species)
    return {
        name: ({"species": species.get(name, "")} if divided else {})
        | {"genus": own[0].capitalize() if own[1:] else ""}
        for name, own in words.items()
    }


def _bare(name: str) -> str:
    words = words_of(name)
    return " ".join([word for word in words if word not in _UNDETERMINED] or words)


def _groups_some(taxa: Sequence[str]) -> bool:
    return any(1 < size < len(taxa) for taxon, size in Counter(taxa).items() if taxon)
