"""Noticing that DATA has renamed a class, or relabelled a picture, since a label was written."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from tailwise.data.manifest import Entry, Manifest, clean_text
from tailwise.runs.labels_file import Decision, LabelsFile, Renaming


def new_renamings(
    manifest: Manifest, decisions: Sequence[Decision], earlier: Sequence[Entry]
) -> list[Renaming]:
    """The classes that are gone from DATA, and most of whose pictures are now in one other."""
    now = {entry.digest: entry for entry in manifest.used()}
    classes = {entry.label for entry in now.values()}
    known = [(entry.digest, entry.label) for entry in earlier if not (entry.origin or entry.reason)]
    went_to = defaultdict[str, Counter[str]](Counter)
    for digest, label in [*known, *_earlier_folders(decisions, now)]:
        if label not in classes and digest in now:
            went_to[label][now[digest].label] += 1
    time = datetime.now(UTC).isoformat()
    return [
        Renaming(old, new, time)
        for old, counts in went_to.items()
        for new, count in counts.most_common(1)
        if 2 * count > counts.total()
    ]


def relabelled_since(
    manifest: Manifest, file: LabelsFile, earlier: Sequence[Entry]
) -> list[Renaming]:
    """The rows that the earlier run had already followed, where DATA has changed its mind since."""
    now = {key: entry for entry in manifest.used() for key in (entry.digest, entry.path)}
    # Before format 3, a run did not keep what DATA had said of a relabelled image.
    before = {e.digest: e for e in earlier if e.data_label or not (e.origin or e.reason)}
    found, time = [], datetime.now(UTC).isoformat()
    for row in file.read():
        entry = now.get(row.digest or row.path)
        if entry and (was := before.get(entry.digest)) and row.label != entry.label:
            label, data_label = (
                _renamed(n, file) for n in (was.label, was.data_label or was.label)
            )
            if row.label == label and entry.label != data_label:
                found.append(Renaming(label, entry.label, time, file.picture_of(row)))
    return found


def _renamed(name: str, file: LabelsFile) -> str:
    for old, new, _, picture in file.renamings:
        name = new if name == old and not picture else name
    return name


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
