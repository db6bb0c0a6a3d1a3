"""What changed from one run to the next, judged on the held-out images that both scored."""

from collections import Counter
from typing import Any

import numpy as np

from tailwise.collection.labels.renames import moved_classes
from tailwise.data.split import unit_numbers
from tailwise.metrics._change import paired_change
from tailwise.runs import run_folder
from tailwise.runs.run import Run


class ScoredAnswers:
    """A run's images and its held-out answers, in memory, so that they outlive its folder."""

    def __init__(self, run: Run | None) -> None:
        self.entries = [entry for entry in run.entries if not entry.reason] if run else []
        self.shots = tuple(run.metrics["shots"]) if run else (0, 0)
        self.named = {key: e for e in self.entries for key in (e.digest, e.path) if key}
        self.counts = Counter(entry.label for entry in self.entries if entry.split == "train")
        # By content, since DATA may move between two runs.
        self.answers = {
            entry.digest: row["predicted"]
            for row in (run.rows(run_folder.PREDICTIONS) if run else ())
            if (entry := self.named.get(row["path"])) and entry.digest
        }

    def change_since(self, before: "ScoredAnswers") -> dict[str, Any] | None:
        """Return `paired_change`, and the earlier `counts`, or None if no image was in both.

        The earlier model is judged by today's classes, so that a merge is no gain.
        """
        labels = {entry.digest: entry.label for entry in self.entries}
        renamed = moved_classes(((e.digest, e.label) for e in before.entries), labels)
        answers = {digest: renamed.get(name, name) for digest, name in before.answers.items()}
        counts = Counter(renamed.get(name, name) for name in before.counts.elements())
        names = sorted(counts)
        numbers = {name: number for number, name in enumerate(names)}
        scored = (self.named[digest] for digest in self.answers)
        if not (shared := [e for e in scored if e.digest in answers and e.label in numbers]):
            return None
        return {"counts": counts} | paired_change(
            np.array([numbers[entry.label] for entry in shared]),
            np.array([answers[entry.digest] == entry.label for entry in shared]),
            np.array([self.answers[entry.digest] == entry.label for entry in shared]),
            names,
            [counts[name] for name in names],
            (before.shots[0], before.shots[1]),
            unit_numbers(shared),
        )


def change_since_predecessor(run: Run) -> dict[str, Any] | None:
    """Return what retraining changed, or None if the run follows no comparable one."""
    if not (earlier := run.predecessor):
        return None
    return ScoredAnswers(run).change_since(ScoredAnswers(earlier))
