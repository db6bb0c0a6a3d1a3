"""What changed from one run to the next, judged on the held-out images that both scored."""

from collections import Counter
from typing import Any

import numpy as np

from tailwise.collection.labels.renames import moved_classes
from tailwise.config import Options
from tailwise.data.split import unit_numbers
from tailwise.metrics._change import paired_change
from tailwise.runs import run_folder
from tailwise.runs.run import Run


class ScoredAnswers:
    """A run's images and its held-out answers, in memory, so that they outlive its folder."""

    def __init__(self, run: Run | None) -> None:
        self.entries = [entry for entry in run.entries if not entry.reason] if run else []
        self.shots = run.options.shots if run else Options.shots
        self.named = {key: e for e in self.entries for key in (e.digest, e.path) if key}
        self.counts = Counter(entry.label for entry in self.entries if entry.split == "train")
        # By content, since DATA may move between two runs.
        self.answers = {
            entry.digest: row["predicted"]
            for row in (run.rows(run_folder.PREDICTIONS) if run else ())
            if (entry := self.named.get(row["path"])) and entry.digest
        }

    def counts_of(self, before: "ScoredAnswers") -> Counter[str]:
        """Return the earlier run's training images in each class, under today's names."""
        renamed = self._renamed(before)
        return Counter(renamed.get(name, name) for name in before.counts.elements())

    def change_since(self, before: "ScoredAnswers") -> dict[str, Any] | None:
        """Return `paired_change`, or None if no image was scored by both.

        The earlier model is judged by today's classes, so that a merge is no gain.
        """
        renamed, counts = self._renamed(before), self.counts_of(before)
        answers = {digest: renamed.get(name, name) for digest, name in before.answers.items()}
        names = sorted(counts)
        numbers = {name: number for number, name in enumerate(names)}
        scored = (self.named[digest] for digest in self.answers)
        if not (shared := [e for e in scored if e.digest in answers and e.label in numbers]):
            return None
        return paired_change(
            np.array([numbers[entry.label] for entry in shared]),
            np.array([answers[entry.digest] == entry.label for entry in shared]),
            np.array([self.answers[entry.digest] == entry.label for entry in shared]),
            names,
            [counts[name] for name in names],
            before.shots,
            unit_numbers(shared),
        )

    def _renamed(self, before: "ScoredAnswers") -> dict[str, str]:
        labels = {entry.digest: entry.label for entry in self.entries}
        return moved_classes(((entry.digest, entry.label) for entry in before.entries), labels)


def change_since_predecessor(run: Run) -> dict[str, Any] | None:
    """Return what retraining changed, or None if the run follows no comparable one."""
    if not (earlier := run.predecessor):
        return None
    return ScoredAnswers(run).change_since(ScoredAnswers(earlier))
