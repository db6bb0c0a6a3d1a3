"""What the next training would learn from, against what a run did."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tailwise.collection.labels.amending import LEFT_OUT
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.matcher import Matcher, keys_of
from tailwise.data.manifest import Entry
from tailwise.review_page.messages import Json


class Tally:
    def __init__(self, entries: Sequence[Entry]) -> None:
        """`entries` are the run's manifest."""
        self._known = known = [entry for entry in entries if entry.reason in ("", LEFT_OUT)]
        self._matcher = Matcher(keys_of(known))
        self._counts = Counter(e.label for e in known if not e.reason and e.split != "test")
        self._learnt = ["" if entry.reason else entry.label for entry in known]
        self._in_data = ["" if e.origin == "added" else e.data_label or e.label for e in known]

    def under(self, decisions: Sequence[Decision], renamed: Mapping[str, str]) -> Json:
        """Count the classes under the labels file, smallest first, and the images that change."""
        labels, added = [renamed.get(label, label) for label in self._in_data], {}
        for (numbers, _), one in zip(self._matcher.subjects(decisions), decisions, strict=True):
            for number in numbers:
                labels[number] = one.label or ""
            if not numbers:  # copies of one image will be added once
                added[one.digest or one.path] = one.label or ""
        gained = Counter(filter(None, added.values()))
        untrained = gained.total()
        for entry, old, new in zip(self._known, self._learnt, labels, strict=True):
            if old != new:
                untrained += 1
                if entry.split != "test":
                    gained[old] -= 1
                    gained[new] += 1
        classes = [
            {"name": name, "count": count, "gained": gained[name]}
            for name, count in sorted((self._counts + gained).items(), key=lambda item: item[::-1])
            if name
        ]
        return {"classes": classes, "untrained": untrained}
