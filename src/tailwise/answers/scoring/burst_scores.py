"""What a run's bursts say about its labels and its scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailwise.answers.scoring.assessment import Assessment
from tailwise.data.manifest import Entry, Manifest
from tailwise.metrics._scores import group_means

_EXAMPLES, _MOST_LISTED = 8, 200


def rival_labels(manifest: Manifest, background: str | None = None) -> dict[str, str]:
    """For each path whose burst mostly has another label than its own, that label."""
    rivals: dict[str, str] = {}
    for members in _members(_subjects(manifest.used("train", "val"), background)).values():
        ((usual, count),) = Counter(entry.label for entry in members).most_common(1)
        if 2 * count > len(members):
            rivals |= {entry.path: usual for entry in members if entry.label != usual}
    return rivals


def describe_bursts(
    manifest: Manifest, scored: Assessment
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures for metrics.json, and the images for the report."""
    own = [entry for entry in manifest.used() if entry.split == "train" or entry.held_out]
    members = _members(own)
    bursts = [some for some in members.values() if len(some) > 1]
    subjects = (_subjects(some, scored.model.background) for some in bursts)
    conflicts = [some for some in subjects if len({entry.label for entry in some}) > 1]

    def leaks(entry: Entry) -> bool:
        return entry.split != "train" and not entry.held_out and entry.burst in members

    leaked = list(filter(leaks, manifest.used()))
    clean = np.array([not leaks(entry) for entry in scored.entries], bool)
    without = None
    if clean.any() and not clean.all():
        right = scored.ranking.best[:, 0] == scored.labels
        means = group_means(
            scored.labels[clean], right[clean], scored.model.counts, scored.model.shots
        )
        without = {"images": int(clean.sum()), "balanced_accuracy": means.pop("all"), **means}
    figures = {
        "bursts": len(bursts),
        "images": sum(map(len, bursts)),
        "conflicts": len(conflicts),
        "leaks": len(leaked),
        "without_leaks": without,
        "look_alikes": None,  # only cross-validation has any
    }
    return figures, {
        "examples": [[e.path for e in some] for some in bursts[:: 1 + len(bursts) // _EXAMPLES]],
        "conflicts": [
            [{"path": entry.path, "label": entry.label} for entry in some]
            for some in conflicts[:_MOST_LISTED]
        ],
        "leaks": [[entry.path, members[entry.burst][0].path] for entry in leaked[:_MOST_LISTED]],
    }


def _subjects(entries: Sequence[Entry], background: str | None) -> list[Entry]:
    """An animal may leave before the last frame, so background contradicts no label."""
    return [entry for entry in entries if entry.label != background]


def _members(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    members = defaultdict(list)
    for entry in entries:
        if entry.burst:
            members[entry.burst].append(entry)
    return members
