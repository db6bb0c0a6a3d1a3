"""Folds and hold-outs that keep rare classes on both sides, and groups and copies on one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tailwise.arrays import Indices, components
from tailwise.data.manifest import Entry

FOLDS = 5

Unit = list[Entry]


def assign_folds(entries: list[Entry], seed: int) -> None:
    """Spread each class over the folds as evenly as its units allow.

    An image gets no fold, and so always trains, if its unit has nothing that could be scored.
    """
    units = _units(entries, seed)
    totals, spread = _totals(entries), _units_per_class(units)
    placed: dict[str, list[int]] = defaultdict(lambda: [0] * FOLDS)
    sizes = [0] * FOLDS
    for unit, counts in _rarest_first(units, spread):
        if all(spread[label] == 1 for label in counts):
            continue
        costs = [
            (
                sum(0 < placed[c][fold] == totals[c] - n for c, n in counts.items()),
                sum(placed[c][fold] * n / totals[c] ** 2 for c, n in counts.items()),
                sizes[fold],
            )
            for fold in range(FOLDS)
        ]
        fold = costs.index(min(costs))
        sizes[fold] += len(unit)
        for entry in unit:
            entry.fold = fold
            placed[entry.label][fold] += 1


def hold_out(entries: list[Entry], share: float, seed: int) -> None:
    """Move about `share` of every class, and one unit if it can spare that, to the val split.

    Every class keeps more than half of its images, except that a class of two gives one.
    """
    units = _units(entries, seed)
    totals, held = _totals(entries), Counter[str]()
    order = list(_rarest_first(units, _units_per_class(units)))
    # Small units first, so that a class's first held-out unit costs it little.
    order.sort(
        key=lambda item: (
            any(n > max(1, share * totals[c]) for c, n in item[1].items()) * len(item[0])
        )
    )
    for unit, counts in order:
        after = {c: (held[c] + n) / totals[c] for c, n in counts.items()}
        if any(part > 0.5 or (part == 0.5 > share and totals[c] > 2) for c, part in after.items()):
            continue
        needed = any(not held[label] for label in counts)
        fits = all(held[c] + n <= round(share * totals[c]) for c, n in counts.items())
        if fits or needed:
            held.update(counts)
            for entry in unit:
                entry.split, entry.held_out = "val", True


def unscorable_classes(entries: list[Entry]) -> dict[str, str]:
    """The classes that no split could score, each with the reason."""
    totals = _totals(entries)
    grouped = {entry.label for entry in entries if entry.group or entry.burst}
    return {
        label: "it has one image"
        if totals[label] == 1
        else f"all its images are {'in one group' if label in grouped else 'copies of one'}"
        for label, units in sorted(_units_per_class(_units(entries, 0)).items())
        if units == 1
    }


def unit_numbers(
    entries: Collection[Entry], kinds: Sequence[str] = ("pixel_digest", "group", "burst", "unit")
) -> Indices:
    """Equal numbers for images that are no independent evidence: a group, a burst, copies, a unit.

    An image that belongs to two such sets ties them into one. Units count up as they first appear.
    """
    first: dict[tuple[str, str], int] = {}
    pairs = [
        (row, first.setdefault((kind, name), row))
        for row, entry in enumerate(entries)
        for kind in kinds
        if (name := getattr(entry, kind))
    ]
    return components(np.array(pairs, np.int64).reshape(-1, 2).T, len(entries))


def joined(*numberings: Indices) -> Indices:
    """Equal numbers for images that share a number in any of these, or are tied through others."""
    rows, each = np.arange(len(numberings[0])), map(np.unique_all, numberings)
    firsts = [np.stack([rows, found.indices[found.inverse_indices]]) for found in each]
    return components(np.hstack(firsts), len(rows))


def shared_names(numbers: Indices, letter: str) -> list[str]:
    """Such as b1 and b2 for the numbers that repeat, in order; empty for the others."""
    sizes, names = np.bincount(numbers), dict[int, str]()
    return [
        names.setdefault(number, f"{letter}{len(names) + 1}") if sizes[number] > 1 else ""
        for number in numbers.tolist()
    ]


def _units(entries: list[Entry], seed: int) -> list[Unit]:
    """The sets of images that must stay together, shuffled."""
    members: dict[int, Unit] = defaultdict(list)
    for number, entry in zip(unit_numbers(entries).tolist(), entries, strict=True):
        members[number].append(entry)
    units = list(members.values())
    return [units[i] for i in np.random.default_rng(seed).permutation(len(units))]


def _totals(entries: list[Entry]) -> Counter[str]:
    return Counter(entry.label for entry in entries)


def _units_per_class(units: list[Unit]) -> Counter[str]:
    return Counter(label for unit in units for label in _totals(unit))


def _rarest_first(units: list[Unit], spread: Counter[str]) -> Iterator[tuple[Unit, Counter[str]]]:
    for unit in sorted(units, key=lambda u: (min(spread[e.label] for e in u), -len(u))):
        yield unit, _totals(unit)
