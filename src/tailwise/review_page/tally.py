"""What the next training would learn from, against what a run did."""

from collections import Counter
from collections.abc import Sequence

from tailwise.collection.labels.amending import LEFT_OUT
from tailwise.collection.labels.decisions import Decision
from tailwise.data.manifest import Entry
from tailwise.review_page.messages import Json


class Tally:
    def __init__(self, entries: Sequence[Entry]) -> None:
        """`entries` are the run's manifest."""
        known = [entry for entry in entries if entry.reason in ("", LEFT_OUT)]
        self._at = {entry.path: entry for entry in known}
        self._copies = {entry.digest: entry for entry in reversed(known)}
        self._counts = Counter(e.label for e in known if not e.reason and e.split != "test")
        # What becomes of the images that the run's labels file changed, if no decision stands.
        self._withdrawn = {
            entry.path: "" if entry.origin == "added" else entry.data_label or entry.label
            for entry in known
            if entry.origin or entry.reason
        }

    def under(self, decisions: Sequence[Decision]) -> Json:
        """The classes as `decisions` leave them, smallest first, and how many images change."""
        labels = self._withdrawn | {self._path(one): one.label or "" for one in decisions}
        gained: Counter[str] = Counter()
        untrained = 0
        for path, new in labels.items():
            entry = self._at.get(path)
            old = entry.label if entry and not entry.reason else ""
            untrained += old != new
            if not (entry and entry.split == "test"):
                gained[old] -= 1
                gained[new] += 1
        classes = [
            {"name": name, "count": count, "gained": gained[name]}
            for name, count in sorted((self._counts + gained).items(), key=lambda item: item[::-1])
            if name
        ]
        return {"classes": classes, "untrained": untrained}

    def _path(self, decision: Decision) -> str:
        """The run's name for the image. Copies of one that it lacks will be added once."""
        entry = self._at.get(decision.path)
        if not entry or decision.digest not in ("", entry.digest):
            entry = self._copies.get(decision.digest)
        return entry.path if entry else decision.digest or decision.path
