"""The advisor's picks, arranged as the page shows them: in groups, beside known images."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from starlette.exceptions import HTTPException

from tailwise.console import counted
from tailwise.labelling.advisor import Pick
from tailwise.review_page.label_book import LabelBook
from tailwise.review_page.messages import Json, field, texts
from tailwise.review_page.searching import Searching

PICKS = 72  # more than most screens hold, so that the page can fetch the next pictures ahead
_KNOWN = 12
_NEW_KINDS, _GUESSES = 6, 6
_CLUSTERS, _OF_A_CLUSTER, _DRAWN = 24, 5, 8

_Reasons = Mapping[int, str]  # why each image is shown, by its number


def queue(book: LabelBook, searching: Searching, asked: Json, passed: set[int]) -> Json:
    """The queue that `asked` names, less the images that were `passed`."""
    groups = _groups(book, searching, asked, passed)
    return {"groups": groups, "unlabelled": len(book.advisor().unlabelled())}


def _groups(book: LabelBook, searching: Searching, asked: Json, passed: set[int]) -> list[Json]:
    shelf, kind = Shelf(book), field(asked, "kind", str)
    advisor = shelf.advisor
    if kind in ("class", "members") and not advisor.counts.get(field(asked, "name", str)):
        return []  # its last label was taken back
    match kind:
        case "clusters" | "suggested" if kind == "clusters" or not advisor.can_classify:
            drawn = advisor.overdue(_DRAWN, passed)
            clusters = islice(advisor.first.unnamed(_OF_A_CLUSTER, passed), _CLUSTERS)
            groups, taken = shelf.as_suggested(drawn), _why(drawn)
            others = (([row for row in rows if row not in taken], size) for rows, size in clusters)
            groups += [shelf.cluster(rows, size) for rows, size in others if rows]
            if groups or advisor.can_classify:
                return groups
            # No other queue can offer anything until a second class is found.
            picks = advisor.suggest(_CLUSTERS, passed) or advisor.leftovers(_CLUSTERS, passed)
            return [
                shelf.group(None, _why([one]), [], "") | {"title": "No label yet"} for one in picks
            ]
        case "names":
            renamed, counts = advisor.now.renamed, advisor.counts
            now = {n: n if counts.get(n) else renamed.get(n, n) for n in searching.names}
            # Every name gets its turn, since the smallest classes come first.
            names = sorted(now, key=lambda name: counts.get(now[name], 0))
            picks = searching.picks(names, PICKS, passed)
            picks = [pick._replace(suggested=now[pick.suggested]) for pick in picks]
            return shelf.as_suggested([*advisor.overdue(_DRAWN, passed), *picks] if picks else [])
        case "search":
            picks = searching.picks([text := field(asked, "text", str)], PICKS, passed)
            return [shelf.group(None, _why(picks), [], "") | {"title": text}] if picks else []
        case "suggested":
            picks = advisor.suggest(PICKS, passed) or advisor.leftovers(PICKS, passed)
            shelf.strange = {pick.number for pick in picks if pick.strange}
            return shelf.as_suggested(picks)
        case "doubtful":
            doubts, now = book.run.doubts, shelf.answer_names
            numbers = book.collection.find([entry for entry, _ in doubts])
            of_run = {
                n: (now.get(e.label, e.label), now.get(answer, answer))
                for n, (e, answer) in zip(numbers, doubts, strict=True)
                if n >= 0
            }
            picks = advisor.doubtful(PICKS, passed, of_run)
            shelf.rivals = {pick.number: pick.suggested for pick in picks}
            return shelf.by_class(_why(picks), advisor.label_of)
        case "new":
            kinds = advisor.new_kinds(_NEW_KINDS, passed)
            return [shelf.unnamed(picks, place) for place, picks in enumerate(kinds, 1)]
        case "class":
            picks = advisor.find([asked["name"]], PICKS, passed)
            if not picks:
                return shelf.as_suggested(advisor.leftovers(PICKS, passed))
            return shelf.by_class(_why(picks), lambda _: asked["name"])
        case "members":
            unchecked = advisor.members(asked["name"], PICKS, passed | shelf.standing.keys())
            picks = unchecked or advisor.members(asked["name"], PICKS, passed)
            return shelf.by_class(_why(picks), advisor.label_of)
        case "like":
            if not (examples := [book.number_of(id) for id in texts(asked, "like")[:PICKS]]):
                return []
            if not book.has_pool:
                picks = advisor.like(examples, PICKS, passed | shelf.standing.keys(), True)
                return shelf.by_class(_why(picks), advisor.label_of)
            picks = advisor.like(examples, PICKS, passed)
            label, beside = field(asked, "label", str | None), "your example"
            group = shelf.group(label, _why(picks), examples, beside)
            return [group | {"title": "Like your example"}] if picks else []
        case "mine":
            shown = [number for number in reversed(shelf.standing) if number not in passed]
            reasons = {number: shelf.standing[number].why for number in shown[:PICKS]}
            return shelf.by_class(reasons, lambda number: shelf.standing[number].label)
    raise HTTPException(400, "There is no such queue.")


def known(book: LabelBook, name: str) -> list[str]:
    """Typical images of a class."""
    advisor = book.advisor(fresh=False)
    if name not in advisor.counts:
        advisor = book.advisor()
    numbers = advisor.examples(name, _KNOWN) if advisor.counts.get(name) else []
    return [book.id_of(number) for number in numbers]


def about(book: LabelBook, id: str, classes: Sequence[str]) -> Json:
    """For the full-size view: an image's whole burst, and what some classes look like."""
    number, shelf = book.number_of(id), Shelf(book)
    frames = sorted([number, *shelf.advisor.burst(number)], key=shelf.advisor.position)
    return {
        "burst": shelf.items(dict.fromkeys(frames, "Another frame of its burst.")),
        "known": [[other for other in known(book, name) if other != id] for name in classes],
    }


def _why(picks: Iterable[Pick]) -> _Reasons:
    return {pick.number: pick.why for pick in picks}


class Shelf:
    """The labels and the advice of one moment."""

    def __init__(self, book: LabelBook) -> None:
        self._book, self.advisor, self.standing = book, book.advisor(), book.standing()
        self.answer_names = book.answer_names()
        self._ranks: dict[int, int] = {}  # the order in which the advisor gave the images
        self.strange: set[int] = set()  # under a class, although they may be of a new one
        self.rivals: dict[int, str] = {}  # the class that an image is doubted in favour of

    def by_class(self, reasons: _Reasons, class_of: Callable[[int], str | None]) -> list[Json]:
        """The class of the best pick comes first."""
        sorted_out: dict[str, dict[int, str]] = defaultdict(dict)
        for number, why in reasons.items():
            self._ranks[number] = len(self._ranks)
            sorted_out[class_of(number) or ""][number] = why
        return [
            self.group(name, some, self._examples(name, some), "known images")
            if name
            else self.group(None, some, [], "") | {"title": "Left out"}
            for name, some in sorted_out.items()
        ]

    def as_suggested(self, picks: Sequence[Pick]) -> list[Json]:
        first = {pick.number: pick for pick in reversed(picks)}
        reasons = {pick.number: first[pick.number].why for pick in picks}
        return self.by_class(reasons, lambda number: first[number].suggested)

    def unnamed(self, picks: Sequence[Pick], place: int) -> Json:
        ((nearest, _),) = Counter(pick.suggested for pick in picks).most_common(1)
        group = self.group(None, _why(picks), self._examples(nearest, {}), f"nearest: {nearest}")
        return group | {"title": f"Possible new class {place}"}

    def cluster(self, rows: Sequence[int], size: int) -> Json:
        reasons = dict.fromkeys(rows, f"In the middle of a cluster of {counted(size, 'image')}.")
        return self.group(None, reasons, [], "") | {"title": f"Like {counted(size, 'image')}"}

    def group(self, label: str | None, reasons: _Reasons, known: list[int], beside: str) -> Json:
        return {
            "label": label,
            "count": self.advisor.counts.get(label or ""),
            "known": [self._book.id_of(number) for number in known],
            "beside": beside,
            "items": self.items(reasons),
        }

    def items(self, reasons: _Reasons) -> list[Json]:
        items = []
        likeliest = self.advisor.alternatives(list(reasons), _GUESSES)
        for number, guesses in zip(reasons, likeliest, strict=True):
            picture, decision = self._book.collection[number], self.standing.get(number)
            item = {
                "id": self._book.id_of(number),
                "path": picture.path,
                "name": os.path.basename(picture.path),
                "why": reasons[number],
                "rank": self._ranks.setdefault(number, len(self._ranks)),
                "strange": number in self.strange,
                "given": self.advisor.now.renamed.get(picture.label, picture.label),
                "rival": self.rivals.get(number),
                "saved": decision.label if decision else None,
                "guesses": [{"name": name, "confidence": sure} for name, sure in guesses],
                "burst": 1 + len(self.advisor.burst(number)),
            }
            items.append(item)
        return items

    def _examples(self, name: str, shown: _Reasons) -> list[int]:
        """An image in question is no example of its class, unless there is no other."""
        if not self.advisor.counts.get(name):
            return []
        typical = self.advisor.examples(name, _KNOWN + len(shown))
        return ([number for number in typical if number not in shown] or typical)[:_KNOWN]
