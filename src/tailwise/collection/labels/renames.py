"""Classes that have a new name: by a row of the labels file, or because DATA has changed."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tailwise.collection.labels.decisions import Decision
from tailwise.data.manifest import Entry, Manifest, clean_text

Renaming = tuple[str, str | None]  # a class and its new name; None withdraws its last renaming


def renamings_in(rows: Iterable[Decision]) -> list[Renaming]:
    return [(row.renames, row.label) for row in rows if row.renames]


def names_after(renamings: Iterable[Renaming]) -> dict[str, str]:
    """Return the name that each class has after these, which are oldest first, if it is another."""
    return apply_renames([Decision("", new, renames=old) for old, new in renamings])[1]


def names_since(
    renamings: Sequence[Renaming], known: int, classes: Container[str | None]
) -> dict[str, str]:
    """Translate the names of a model or a tab that knows only the first `known` renamings.

    `classes` are the present ones.
    """
    standing, given = names_after(renamings), names_after(renamings[:known])
    undone = {new: old for old, new in given.items() if old not in standing and new not in classes}
    return undone | names_after(renamings[known:])


def apply_renames(rows: Sequence[Decision]) -> tuple[list[Decision], dict[str, str]]:
    """Return the rows under the names that later rows gave, and those of DATA's classes."""
    names, withdrawn, renamed = dict[str, str](), Counter[str](), []
    for row in reversed(rows):
        if not row.renames:
            renamed.append(replace(row, label=names[row.label]) if row.label in names else row)
            continue
        renamed.append(row)
        if not row.label:
            withdrawn[row.renames] += 1
        elif withdrawn[row.renames]:
            withdrawn[row.renames] -= 1
        else:
            names[row.renames] = names.get(row.label, row.label)
    return renamed[::-1], {old: new for old, new in names.items() if old != new}


def renamed_in_data(
    manifest: Manifest, decisions: Sequence[Decision], earlier: Sequence[Entry]
) -> dict[str, str]:
    """Find the classes that DATA has renamed, since an earlier run or since a row was written."""
    now = {entry.digest: entry for entry in manifest.used()}
    known = [(e.digest, e.data_label or e.label) for e in earlier if not (e.origin or e.reason)]
    unread = [decision for decision in decisions if decision.is_new]
    labels = {digest: entry.label for digest, entry in now.items()}
    return moved_classes([*known, *_earlier_folders(unread, now)], labels)


def moved_classes(before: Iterable[tuple[str, str]], now: Mapping[str, str]) -> dict[str, str]:
    """Name anew each class that has kept no picture, if most of them are now in one other.

    Both arguments pair digests with labels.
    """
    went_to = defaultdict[str, Counter[str]](Counter)
    for digest, label in before:
        if digest in now:
            went_to[label][now[digest]] += 1
    moved = {
        old: new
        for old, counts in went_to.items()
        for new, count in counts.most_common(1)
        if 2 * count > counts.total() and not counts[old]
    }
    # A class that goes on, and whose few pictures joined one that goes on too, was only misfiled.
    classes, kept = set(now.values()), went_to.keys() - moved.keys()
    return {old: new for old, new in moved.items() if old not in classes or new not in kept}


def _earlier_folders(
    decisions: Sequence[Decision], now: dict[str, Entry]
) -> Iterator[tuple[str, str]]:
    """Digests, each with a folder that is gone, where its path differs only by its class now."""
    for decision in decisions:
        if not (decision.earlier_path and (entry := now.get(decision.digest))):
            continue
        old, new = Path(decision.earlier_path).parts, Path(entry.path).parts
        differing = [n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]]
        for place in differing if len(differing) == 1 and len(old) == len(new) else ():
            if clean_text(new[place]) == entry.label and not os.path.exists(
                Path(*old[: place + 1])
            ):
                yield decision.digest, clean_text(old[place])
