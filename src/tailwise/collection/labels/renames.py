"""Noticing that DATA has renamed a class since a label was written."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tailwise.collection.labels.decisions import Decision
from tailwise.data.manifest import Entry, Manifest, clean_text


def renamed_classes(
    manifest: Manifest, decisions: Sequence[Decision], earlier: Sequence[Entry]
) -> dict[str, str]:
    """The new name of each class that has kept no picture, if most of them are now in one other."""
    now = {entry.digest: entry for entry in manifest.used()}
    known = [(entry.digest, entry.label) for entry in earlier if not (entry.origin or entry.reason)]
    unread = [decision for decision in decisions if decision.is_new]
    went_to = defaultdict[str, Counter[str]](Counter)
    for digest, label in [*known, *_earlier_folders(unread, now)]:
        if digest in now:
            went_to[label][now[digest].label] += 1
    moved = {
        old: new
        for old, counts in went_to.items()
        for new, count in counts.most_common(1)
        if 2 * count > counts.total() and not counts[old]
    }
    # A class that goes on, and whose few pictures joined one that goes on too, was only misfiled.
    classes, kept = {entry.label for entry in now.values()}, went_to.keys() - moved.keys()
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
