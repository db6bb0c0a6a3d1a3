"""How far a score can be trusted, where something other than the subject gives classes away."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tailwise.answers.scoring.assessment import Assessment
from tailwise.arrays import Mask, sample_per_class
from tailwise.data.audit.shortcut_search import Shortcut, find_shortcuts
from tailwise.data.manifest import Entry
from tailwise.metrics._scores import class_means

_MOST_CHECKED = 2000  # each may have to be decoded


def scored_shortcuts(training: list[Entry], scored: Assessment) -> list[dict[str, Any]]:
    return with_scores(find_shortcuts(training), scored)


def with_scores(shortcuts: Iterable[Shortcut], scored: Assessment) -> list[dict[str, Any]]:
    return [one.described() | {"scores": _scores(one, scored)} for one in shortcuts]


def _scores(shortcut: Shortcut, scored: Assessment) -> dict[str, Any] | None:
    """The score with and without its classes, and the answers on images that break its pattern."""
    suspect = np.isin(scored.model.classes, shortcut.classes)
    labels, answers = scored.labels, scored.ranking.best[:, 0]
    own, right = suspect[labels], labels == answers
    if own.all() or not own.any():
        return None
    rows = sample_per_class(labels, _MOST_CHECKED)
    marked = shortcut.marks(scored.entries[rows].tolist())
    unmarked, others = rows[own[rows] & ~marked], rows[~own[rows] & marked]

    def recall(images: Mask, hits: Mask) -> float:
        return float(np.nanmean(class_means(labels[images], hits[images])))

    return {
        "its_classes": recall(own, right),
        "other_classes": recall(~own, right),
        "if_never_right": recall(np.ones_like(own), right & ~own),
        "unmarked": {"images": len(unmarked), "right": int(right[unmarked].sum())},
        "marked_others": {"images": len(others), "drawn_in": int(suspect[answers[others]].sum())},
    }
