"""An id that repeats in file names, as in `1022 left.jpg` and `1022 right.jpg`.

People name files from the whole to the part, so the id is the shortest start of the name whose
images are alike. Angles and magnifications make images alike too, but they cut across subjects
and recur in every class.

A start that is not pure (see `_Id`) and has few values may be a magnification, so it counts only if
a longer id lies within it. A later number that is alike even where the starts differ is a rival,
and the greater sum of likeness and purity wins. If an impure rival wins, no guess is made.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Indices, sample_per_class
from tailwise.collection.grouping.neighbours import scene_space
from tailwise.collection.image_set import ImageSet
from tailwise.data.groups.found_groups import can_be_held_out
from tailwise.data.groups.group_rule import GroupRule, has_known_group

_MOST_NUMBERS = 8
_FEWEST_PAIRS, _LEAST_SHARE, _MOST_PAIRS, _MOST_SAMPLED = 8, 0.05, 2048, 2048
_ALIKE = 0.6  # how often a pair with one id is more alike than another pair of its class
_OF_ONE_CLASS = 0.5  # the purity from which an id names subjects, and not places or settings
_MOST_SETTINGS = 5  # so few values may be magnifications or exposures


class _Id(NamedTuple):
    """A part of the names whose images are alike."""

    rule: GroupRule
    ids: Indices
    likeness: float
    purity: float  # Cohen's kappa: 1 if an id keeps to one class, and 0 if it ignores classes


def guess_name_id(images: ImageSet) -> GroupRule | None:
    """Return a rule for images that have no groups. Only the training images are evidence."""
    if any(has_known_group(entry) and entry.origin != "added" for entry in images.entries):
        return None
    names = _Names(images.split("train"))
    return names.choose(*names.alike_parts())


class _Names:
    def __init__(self, images: ImageSet) -> None:
        self._images, self._labels = images, images.labels

    def alike_parts(self) -> tuple[list[_Id], list[_Id]]:
        """Return the alike starts of the names, and the later numbers that cut across them.

        A start that includes such a number would part what that number joins, so it is left out.
        """
        starts, crossing = list[_Id](), list[_Id]()
        for place in range(_MOST_NUMBERS):
            before = rf"^(?:\D*\d++){{{place}}}\D*"
            start = GroupRule("name", before + r"\d+")
            alone = GroupRule("name", before + r"(\d+)")
            whole = self._ids(start)
            if not any(start.of(entry.path, "", {}) for entry in self._images.entries):
                break
            crossing += self._if_alike(alone, self._ids(alone), unless_same=whole)
            if not crossing:
                starts += self._if_alike(start, whole, unless_same=np.arange(len(whole)))
        return starts, crossing

    def choose(self, starts: list[_Id], crossing: list[_Id]) -> GroupRule | None:
        """Return the rule with the best evidence, unless that is a setting's or leaves no test."""
        widest = [start for start in starts if self._is_id(start, starts[-1])][:1]
        rivals = [one for one in crossing if not any(_contains(w.ids, one.ids) for w in widest)]
        best = max(widest + rivals, key=lambda one: one.likeness + one.purity, default=None)
        if not best or (best.purity < _OF_ONE_CLASS and all(best is not one for one in widest)):
            return None
        entries = self._images.entries
        return best.rule if can_be_held_out(entries, [str(id) for id in best.ids]) else None

    def _is_id(self, start: _Id, finest: _Id) -> bool:
        """A few values in every class are places only if whole subjects lie within them."""
        values = len(np.unique(start.ids))
        if start.purity >= _OF_ONE_CLASS or values > _MOST_SETTINGS:
            return True
        kept = self._scorable(start.ids) == self._scorable(finest.ids)
        return start is not finest and values > 2 and kept

    def _scorable(self, ids: Indices) -> int:
        cells = np.unique(np.stack([self._labels, ids]), axis=1)
        return int((np.bincount(cells[0]) > 1).sum())

    def _ids(self, rule: GroupRule) -> Indices:
        """A name that lacks the part is a group by itself."""
        names = [rule.of(e.path, "", {}) or f"/{n}" for n, e in enumerate(self._images.entries)]
        return np.unique(names, return_inverse=True)[1]

    def _if_alike(self, rule: GroupRule, ids: Indices, unless_same: Indices) -> Iterator[_Id]:
        """Judge by the classmates that share an id, but no number of `unless_same`."""
        labels = self._labels
        shared, others = _pairs(ids * len(self._images.classes) + labels), _pairs(labels)
        shared = shared[unless_same[shared[:, 0]] != unless_same[shared[:, 1]]]
        if len(shared) < max(_FEWEST_PAIRS, _LEAST_SHARE * len(ids)):
            return
        shared = shared[:: 1 + len(shared) // _MOST_PAIRS]
        others = others[ids[others[:, 0]] != ids[others[:, 1]]]
        # Each pair meets one of its own class, since some classes vary less than others.
        classes, own = labels[others[:, 0]], labels[shared[:, 0]]
        first, end = classes.searchsorted(own), classes.searchsorted(own, "right")
        if (met := end > first).sum() < _FEWEST_PAIRS:
            return
        others = others[np.random.default_rng(0).integers(first[met], end[met])]
        likeness = float((self._cosines(shared[met]) > self._cosines(others)).mean())
        if likeness >= max(_ALIKE, 0.5 + 1.5 / len(others) ** 0.5):  # three standard errors
            yield _Id(rule, ids, likeness, _purity(ids, labels))

    def _cosines(self, pairs: Indices) -> Floats:
        images = self._images
        return np.asarray(
            np.vecdot(*(self._project(images.scenes, images.rows[r]) for r in pairs.T))
        )

    @cached_property
    def _project(self) -> Callable[..., Floats]:
        sample = self._images.rows[sample_per_class(self._labels, _MOST_SAMPLED)]
        return scene_space(self._images.scenes[sample])


def _contains(wide: Indices, narrow: Indices) -> bool:
    return len(np.unique(np.stack([wide, narrow], 1), axis=0)) == len(np.unique(narrow))


def _purity(ids: Indices, labels: Indices) -> float:
    agreement = np.equal(*labels[_pairs(ids)].T).mean()
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return float((agreement - chance) / (1 - chance))


def _pairs(numbers: Indices) -> Indices:
    """Random pairs of rows with one number, in the order of the numbers."""
    order = np.random.default_rng(0).permutation(len(numbers))
    order = order[numbers[order].argsort(kind="stable")]
    pairs = np.stack([order[:-1], order[1:]], 1)
    return np.asarray(pairs[numbers[pairs[:, 0]] == numbers[pairs[:, 1]]])
