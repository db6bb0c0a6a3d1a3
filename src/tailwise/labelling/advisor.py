"""Which images to look at next, and why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Indices, Mask, descending, slices, top
from tailwise.collection.collection import LEFT_OUT, Collection, Labels
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.labels.fair_sample import DRAWN
from tailwise.collection.projections import SUBJECT
from tailwise.console import counted, some_of
from tailwise.errors import TailwiseError
from tailwise.labelling import strategies
from tailwise.labelling.clusters import Clusters
from tailwise.labelling.first_labels import FirstLabels
from tailwise.labelling.picking import SAME_SCENE, Bursts, Picker
from tailwise.labelling.quick_classifier import QuickClassifier

_MOST_IN_A_KIND = 24
_CHECKED_TOGETHER, _ROWS_AT_ONCE = 128, 4096


Names = Mapping[str, Floats]  # how well each image fits each name; -inf where that is unknown


class Pick(NamedTuple):
    number: int
    suggested: str
    confidence: float
    why: str
    strange: bool = False  # it may be of a new class


class Advisor:
    """A collection under its labels, as it is now. It never changes, so threads may share it.

    `skip` names images to pass over, with their bursts.
    """

    def __init__(
        self, collection: Collection, now: Labels | None = None, clusters: Clusters | None = None
    ) -> None:
        """`clusters` are those of an earlier advisor, which take a while to make."""
        self.now = now = now or collection.labels()
        given, labels = collection.given(now.size)
        given = [now.renamed.get(name, name) for name in given]
        decided = [decision.label or "" for decision in now.decided.values()]
        self._classes = [*dict.fromkeys([*given, *filter(None, decided)])]
        numbers = {name: number for number, name in enumerate(self._classes)}
        in_data = labels >= 0
        labels[in_data] = np.array([numbers[name] for name in given], np.int64)[labels[in_data]]
        labels[[*now.decided]] = [numbers.get(label, LEFT_OUT) for label in decided]
        self._collection, self._labels = collection, labels
        self._bursts, features = Bursts(collection, labels), collection.features[SUBJECT]
        self._quick = QuickClassifier(features[: now.size], labels, max(1, len(self._classes)))
        self.counts = dict(zip(self._classes, self._quick.counts.tolist(), strict=False))
        self.can_classify = self._quick.can_classify
        drawn = sum(decision.why == DRAWN for decision in now.decided.values())
        self.first = FirstLabels(collection, self._bursts, labels, drawn, clusters)
        # Without DATA, nothing else finds the pile's kinds or scores a model fairly.
        self._from_nothing = not in_data.any()

    def label_of(self, number: int) -> str | None:
        """Its class; empty if it is left out; None if it has no label."""
        label = int(self._labels[number]) if number < len(self._labels) else UNLABELLED
        return None if label == UNLABELLED else "" if label == LEFT_OUT else self._classes[label]

    def describe(self, number: int, why: str = "") -> Pick:
        if number >= len(self._labels) or not self.can_classify:  # it may have come since
            return Pick(number, "", 0.0, why)
        name = self._classes[self._quick.best[number]]
        return Pick(number, name, float(self._quick.confidence[number]), why)

    def alternatives(self, numbers: Sequence[int], most: int = 3) -> list[list[tuple[str, float]]]:
        """For each image, its likeliest classes with their probabilities."""
        if not self.can_classify:
            return [[] for _ in numbers]
        here = [number for number in numbers if number < len(self._labels)]
        probabilities = self._quick.probabilities(np.array(here, np.int64))
        values, places = top(probabilities, min(most, int((self._quick.counts > 0).sum())))
        found = {
            number: [(self._classes[place], value) for place, value in zip(*best, strict=True)]
            for number, *best in zip(here, places.tolist(), values.tolist(), strict=True)
        }
        return [found.get(number, []) for number in numbers]

    def suggest(
        self, count: int, skip: Iterable[int] = (), names: Names | None = None
    ) -> list[Pick]:
        """Pick images for the smallest classes, mixed with one of each possible new class.

        With no DATA, some cover the pile and some are drawn at random. The likeliest image of each
        of `names` that has none comes first.
        """
        picker, first = Picker(self._bursts, skip := list(skip)), self.first

        def filling(sure: bool) -> Iterator[Pick]:
            for row in strategies.small_classes_first(self._quick, picker.rows, picker.take, sure):
                yield self.describe(row, self._why_fill(row))

        strange = (
            self._stranger(row, cluster)
            for cluster in self._clusters(picker)
            if picker.take(row := int(cluster[0]))
        )
        queues = [strange, filling(sure=True), filling(sure=False)]
        queues = queues if self.can_classify else []
        wanted = {name: fit for name, fit in (names or {}).items() if not self.counts.get(name)}
        named = [pick for pick in (next(q, None) for q in _by_name(picker, wanted)) if pick]
        if not self._from_nothing:
            return list(islice(chain(named, _in_turn(queues)), count))
        covering = (
            self.describe(row, why)._replace(strange=True)
            for row, why in first.covering(count, picker.take, [pick.number for pick in named])
        )
        drawn = (self.describe(row, DRAWN) for row in first.drawn(skip))
        chosen = (
            chain(covering, _in_turn(queues))
            if first.is_exploring
            else _in_turn([covering, *queues])
        )
        return first.with_draws(chain(named, chosen), drawn, count)

    def overdue(self, count: int, skip: Iterable[int] = ()) -> list[Pick]:
        """Draw the random images that a fair score still lacks, for queues that only choose."""
        owed = self.first.owed() if self._from_nothing and self.can_classify else 0
        rows = islice(self.first.drawn(list(skip)), min(count, owed))
        return [self.describe(row, DRAWN) for row in rows]

    def named(self, names: Names, count: int, skip: Iterable[int] = ()) -> list[Pick]:
        """Pick the images that best fit each name or description, in turn."""
        return list(islice(_in_turn(_by_name(Picker(self._bursts, skip), names)), count))

    def unlabelled(self) -> Indices:
        return np.flatnonzero(self._labels == UNLABELLED)

    def leftovers(self, count: int, skip: Iterable[int] = ()) -> list[Pick]:
        """The unlabelled images that the other queues pass over, less near-copies of test images.

        What was taken for one burst may be several subjects, and none must be out of reach.
        """
        rows, tested = _without(self.unlabelled(), skip), self._collection.test_scenes
        fair = (
            row
            for some in (rows[part] for part in slices(len(rows), _CHECKED_TOGETHER))
            for row in some[self._bursts.closeness.nearest(some, tested) >= SAME_SCENE].tolist()
        )
        why = "It seemed to repeat an image that you have seen, so it was kept for last."
        return [self.describe(row, why) for row in islice(fair, count)]

    def find(self, classes: Sequence[str], count: int, skip: Iterable[int] = ()) -> list[Pick]:
        """The likeliest images of each of these classes, in turn."""
        return self.search(classes, {}, count, skip)

    def like(
        self, numbers: Sequence[int], count: int, skip: Iterable[int] = (), labelled: bool = False
    ) -> list[Pick]:
        """The unlabelled images that are nearest to these; or the labelled ones."""
        features, passed = self._collection.features[SUBJECT][list(numbers)], [*skip, *numbers]
        example = "the chosen image" if len(numbers) == 1 else "one of the chosen images"
        if not labelled:
            return self.search((), {example: features}, count, passed)
        likeness = self._quick.cosines_with(self._quick.directions(features))
        rows = _without(np.flatnonzero(self._labels >= 0), passed)
        nearest = rows[descending(likeness[rows])[:count]]
        return [self.describe(row, f"Looks like {example}.") for row in nearest.tolist()]

    def search(
        self,
        classes: Sequence[str],
        examples: dict[str, Floats],
        count: int,
        skip: Iterable[int] = (),
    ) -> list[Pick]:
        """In turn for each class, and for each named set of examples' narrowed features."""
        check_classes(classes, [name for name, size in self.counts.items() if size])
        picker, quick = Picker(self._bursts, skip), self._quick

        def of_class(name: str) -> Iterator[Pick]:
            probability = quick.probability_of(self._classes.index(name))
            why = f"Among the likeliest to be '{name}', which has {self._size(name)}."
            for row in _best_first(picker, probability):
                yield Pick(row, name, float(probability[row]), why)

        def resembling(name: str, features: Floats) -> Iterator[Pick]:
            for row in _best_first(picker, quick.cosines_with(quick.directions(features))):
                yield self.describe(row, f"Looks like {name}.")

        queues = [*map(of_class, classes), *(resembling(*item) for item in examples.items())]
        return list(islice(_in_turn(queues), count))

    def new_kinds(self, count: int, skip: Iterable[int] = ()) -> list[list[Pick]]:
        """Clusters that are unlike every class, the strangest first."""
        if not self.can_classify:
            return []
        picker = Picker(self._bursts, skip)
        kinds = (
            [
                self._stranger(row, cluster)
                for row in filter(picker.take, cluster[:_MOST_IN_A_KIND].tolist())
            ]
            for cluster in self._clusters(picker)
            if not strategies.at_home(self._quick, cluster[:_MOST_IN_A_KIND])
        )
        return list(islice((kind for kind in kinds if len(kind) > 1), count))

    def doubtful(
        self, count: int, skip: Iterable[int] = (), of_run: Mapping[int, tuple[str, str]] = {}
    ) -> list[Pick]:
        """List the labelled images that look like another class, and that nobody has settled.

        `of_run` has the label and the answer of each image that the run doubts. Those come first.
        """
        in_data = self._collection.given(self.now.size)[1] >= 0
        passed = {*skip, *(number for number in self.now.decided if in_data[number])}
        picks = {
            number: Pick(number, answer, 0.0, "")
            for number, (label, answer) in of_run.items()
            if number not in passed and self.label_of(number) == label != answer
        }
        if self.can_classify:
            rows = _without(self._quick.labelled, [*self.now.decided, *passed, *picks])
            found = strategies.doubtful_labels(self._quick, rows)[:count].tolist()
            picks |= {number: self.describe(number) for number in found}
        return [
            pick._replace(why=f"Labelled '{self.label_of(n)}', but looks like '{pick.suggested}'.")
            for n, pick in islice(picks.items(), count)
        ]

    def examples(self, name: str, count: int) -> list[int]:
        """Labelled images of a class: the most typical first, and repeats of a burst last."""
        rows, typical = self._members(name)
        if (believed := self._quick.best[rows] == self._labels[rows]).any():
            rows = rows[believed]
        distinct = self._bursts.one_of_each(rows, typical)[:count].tolist()
        return list(dict.fromkeys(distinct + rows[:count].tolist()))[:count]

    def members(self, name: str, count: int, skip: Iterable[int] = ()) -> list[Pick]:
        """Labelled images of a class, the least typical first."""
        rows, typical = self._members(name)
        rows = _without(rows[typical[rows].argsort(kind="stable")], skip)
        return [self.describe(row, f"Labelled '{name}'.") for row in rows[:count].tolist()]

    def burst(self, number: int) -> list[int]:
        """The other images of its scene, in the order of their files."""
        return self._bursts.mates(number) if number < len(self._labels) else []

    def position(self, number: int) -> int:
        """Return the image's place in the order of shooting."""
        return int(self._bursts.positions[min(number, len(self._labels) - 1)])

    def _members(self, name: str) -> tuple[Indices, Floats]:
        """A class's images, and how typical of it each is, by its number."""
        quick, typical = self._quick, np.zeros(len(self._labels))
        if not self.counts.get(name):
            return self._labels[:0], typical
        rows = np.flatnonzero(self._labels == (number := self._classes.index(name)))
        for some in (rows[part] for part in slices(len(rows), _ROWS_AT_ONCE)):
            typical[some] = quick.directions(quick.features[some]) @ quick.means[number]
        return rows, typical

    def _clusters(self, picker: Picker) -> Iterator[Indices]:
        distinct = self._bursts.one_of_each(picker.rows, self._quick.fit)
        return strategies.strange_clusters(self._quick, distinct)

    def _stranger(self, row: int, cluster: Indices) -> Pick:
        others = counted(len(cluster) - 1, "other unlabelled image")
        why = (
            "May be a new class, or a new view of a known one: "
            f"it is more like {others} than like any labelled one."
        )
        return self.describe(row, why)._replace(strange=True)

    def _why_fill(self, row: int) -> str:
        quick = self._quick
        name, rival = self._classes[quick.best[row]], self._classes[quick.rival[row]]
        close = quick.scale * quick.margin[row] < 1
        return f"May be '{name}', which has {self._size(name)}" + (
            f"; '{rival}' is nearly as likely." if close else "."
        )

    def _size(self, name: str) -> str:
        return counted(self.counts[name], "labelled image")


def check_classes(names: Sequence[str], classes: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in classes]:
        raise TailwiseError(
            f"There is no class {some_of(unknown)}. The classes are {some_of(classes, 30)}. "
            "To look for a new one, give its name to --classes, or pictures of it to --like."
        )


def _without(rows: Indices, numbers: Iterable[int]) -> Indices:
    return rows[~np.isin(rows, list(numbers))]


def _best_first(picker: Picker, merit: Floats, known: Mask | None = None) -> Iterator[int]:
    rows = picker.rows if known is None else picker.rows[known[picker.rows]]
    rows = rows[descending(merit[rows])]
    for start in range(0, len(rows), _CHECKED_TOGETHER):
        picker.expect(some := rows[start : start + _CHECKED_TOGETHER])
        yield from filter(picker.take, some.tolist())


def _by_name(picker: Picker, names: Names) -> list[Iterator[Pick]]:
    """Queue each name's images: those that fit it better than any other name come first."""
    best = np.max([*names.values()], 0) if names else np.empty(0)

    def fitting(name: str, fit: Floats) -> Iterator[Pick]:
        why = f"Among the images that best fit the words '{name}'."
        rows = _best_first(picker, fit + (fit == best), np.isfinite(fit))
        return (Pick(row, name, 0.0, why) for row in rows)

    return [fitting(*item) for item in names.items()]


def _in_turn(queues: Sequence[Iterator[Pick]]) -> Iterator[Pick]:
    """One from each, round and round. None is asked for more than is used."""
    while queues:
        left = []
        for queue in queues:
            if pick := next(queue, None):
                left.append(queue)
                yield pick
        queues = left
