"""Traits that give classes away, so that a model could be right without seeing the subject."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from scipy.special import gammaln

from tailwise.arrays import Floats, Indices, Mask, descending
from tailwise.console import some_of
from tailwise.data.audit.traits import Traits, file_traits, pixel_traits
from tailwise.data.manifest import Entry
from tailwise.data.split import unit_numbers

_OF_EACH_CLASS, _FIRST_LOOK = 30, 5
_FALSE_ALARMS = 1e-3  # at most, for a whole data set whose labels are random
_LEAST_IMAGES = 3
# The trait marks at least this much of each class, and is this many times rarer in the others.
_LEAST_SHARE, _LEAST_RATIO = 0.5, 5
_REMEDIES = {
    "greyscale": "Make every image greyscale, or add images of both kinds to each class",
    "border": "Crop the borders away, or add images of both kinds to each class",
    "pixel size": "Shrink every image to one size, no larger than the smallest",
    "file type": "Save every image in one format, at one quality",
    "camera": "Photograph these classes and others with the same cameras",
    "capture date": "Add images of these classes from other days, and of others from the same days",
}


@dataclass(frozen=True)
class Shortcut:
    property: str
    trait: str
    lacking: bool  # it is the lack of the trait that marks the classes
    classes: list[str]
    share: float  # of their images that are marked
    share_elsewhere: float

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Shortcut":
        return cls(*(described[field.name] for field in fields(cls)))

    def marks(self, entries: Sequence[Entry]) -> Mask:
        read = pixel_traits if self.property in ("greyscale", "border") else file_traits
        has = [self.trait in traits.get(self.property, ()) for traits in read(entries)]
        return np.asarray(np.array(has, bool) != self.lacking)

    def described(self) -> dict[str, Any]:
        return asdict(self) | {"warning": f"{finding([self])} {remedy([self])}"}


def finding(shortcuts: Sequence[Shortcut]) -> str:
    """Describe, in two sentences, shortcuts that mark some of the same classes."""
    clauses, before = [], None
    for one in sorted(shortcuts, key=lambda one: sorted(one.classes)):
        whose = "" if {*one.classes} == before else f" of the images of {some_of(one.classes, 8)}"
        clauses.append(
            f"{one.share:.0%}{whose} are {'not ' * one.lacking}{one.trait}, against "
            f"{one.share_elsewhere:.0%} of the others"
        )
        before = {*one.classes}
    several = len({name for one in shortcuts for name in one.classes}) > 1
    return (
        f"A possible shortcut: {'; '.join(clauses)}. A model may know "
        f"{'those classes' if several else 'that class'} by how the images were made, and not by "
        "what they show."
    )


def remedy(shortcuts: Sequence[Shortcut]) -> str:
    return " ".join(dict.fromkeys(f"{_REMEDIES[one.property]}." for one in shortcuts))


def find_shortcuts(entries: Sequence[Entry]) -> list[Shortcut]:
    """From a sample of each class, in which a burst or a set of copies has one image."""
    sample = sample_of_each_class(entries, _OF_EACH_CLASS)
    traits = file_traits(sample)
    # Decoding is the cost, so a first look decides whether the pixels differ at all.
    glanced = pixel_traits(sample_of_each_class(entries, _FIRST_LOOK))
    if any(one != glanced[0] for one in glanced):
        traits = [a | b for a, b in zip(traits, pixel_traits(sample), strict=True)]
    return shortcuts_in(traits, [entry.label for entry in sample])


def sample_of_each_class(entries: Sequence[Entry], most: int) -> list[Entry]:
    units, seen = unit_numbers(entries, ("pixel_digest", "burst")), set()
    kept, sizes = [], Counter[str]()
    for row in np.random.default_rng(0).permutation(len(entries)).tolist():
        if sizes[entries[row].label] < most and units[row] not in seen:
            seen.add(units[row])
            sizes[entries[row].label] += 1
            kept.append(entries[row])
    return kept


def shortcuts_in(traits: Sequence[Traits], labels: Sequence[str]) -> list[Shortcut]:
    """The clearest first. Of one property, each names classes that no clearer one does."""
    classes, numbers = np.unique(np.array(labels, object), return_inverse=True)
    sizes, found = np.bincount(numbers), []
    candidates = list(_marked_counts(traits, numbers))
    for name, trait, lacking, marked in candidates:
        chosen, log_chance = _classes_marked(marked, sizes)
        if log_chance + np.log(len(candidates)) > np.log(_FALSE_ALARMS):
            continue
        hits, size = marked[chosen].sum(), sizes[chosen].sum()
        share, elsewhere = hits / size, (marked.sum() - hits) / (sizes.sum() - size)
        if share >= _LEAST_RATIO * elsewhere:
            names = classes[chosen].tolist()
            one = Shortcut(name, trait, lacking, names, float(share), float(elsewhere))
            found.append((round(log_chance, 6), one))
    kept: list[Shortcut] = []
    for _, one in sorted(found, key=lambda item: (item[0], item[1].lacking)):
        alike = [other for other in kept if other.property == one.property]
        named = {name for other in alike for name in other.classes}
        if named.isdisjoint(one.classes) and not (one.lacking and alike):
            kept.append(one)
    return kept


def _marked_counts(
    traits: Sequence[Traits], labels: Indices
) -> Iterator[tuple[str, str, bool, Indices]]:
    """For each trait and for its lack, the images of each class that it marks."""
    rows, sizes = defaultdict(list), np.bincount(labels)
    for row, own in enumerate(traits):
        for name, phrases in own.items():
            for trait in phrases:
                rows[name, trait].append(row)
    for (name, trait), some in rows.items():
        if _LEAST_IMAGES <= len(some) < len(traits):
            marked = np.bincount(labels[some], minlength=len(sizes))
            yield name, trait, False, marked
            if _LEAST_RATIO * len(some) > len(traits):
                yield name, trait, True, sizes - marked


def _classes_marked(marked: Indices, sizes: Indices) -> tuple[Indices, float]:
    """The set of classes that is least likely to be so marked by chance, and a bound on that log
    chance which allows for the choice among all sets. It has at most half of the classes."""
    total, all_marked = sizes.sum(), marked.sum()

    def log_tail(hits: Indices, size: Indices) -> Floats:
        """Hypergeometric. Above the mean, no later term is larger than the first."""
        first = _log_choose(all_marked, hits) + _log_choose(total - all_marked, size - hits)
        terms = np.minimum(size, all_marked) - hits + 1
        return np.asarray(first - _log_choose(total, size) + np.log(terms))

    likely = np.flatnonzero(marked >= sizes * max(_LEAST_SHARE, all_marked / total))
    order = likely[descending(-log_tail(marked[likely], sizes[likely]))][: len(sizes) // 2]
    if not len(order):
        return order, 0.0
    count = np.arange(1, len(order) + 1)
    choices = _log_choose(len(sizes), count) + np.log(count * (count + 1))
    chances = log_tail(marked[order].cumsum(), sizes[order].cumsum()) + choices
    return order[: chances.argmin() + 1], float(chances.min())


def _log_choose(n: Indices | int, k: Indices) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
