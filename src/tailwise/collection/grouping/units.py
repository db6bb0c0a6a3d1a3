"""Which labelled images belong together. This is the one place that decides it.

A *burst* is surely one scene, so its labels should agree. A *unit* is all that must stay on one
side of a split: a group, a burst, copies, and images that only may show the same subject.
"""

import os
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tailwise.arrays import Floats, Indices, sample_per_class
from tailwise.collection.grouping.links import Links, find_leaks, same_subject
from tailwise.collection.grouping.long_scenes import long_scenes
from tailwise.collection.grouping.look_alikes import LookAlikes
from tailwise.collection.grouping.neighbours import scene_space
from tailwise.collection.grouping.recurring import recurring_subjects
from tailwise.collection.image_set import ImageSet
from tailwise.data.groups.group_rule import has_known_group
from tailwise.data.manifest import Entry
from tailwise.data.split import joined, shared_names, unit_numbers
from tailwise.files import natural_order

_MOST_SAMPLED = 8192


class Together(NamedTuple):
    """Numbers for each image, which it shares with its company."""

    bursts: Indices
    units: Indices


def mark_units(images: ImageSet, within_groups: bool = False) -> None:
    """Give `burst` and `unit` to each image that has company.

    A burst inside a group is no news, unless the groups were a guess: `within_groups` finds those.
    """
    found = _find_together(images, within_groups)
    names = zip(shared_names(found.bursts, "b"), shared_names(found.units, "u"), strict=True)
    for entry, (burst, unit) in zip(images.entries, names, strict=True):
        entry.burst, entry.unit = burst, unit


def _find_together(images: ImageSet, within_groups: bool) -> Together:
    """Training images are linked among themselves alone, so a test split changes no model.

    A held-out image of the same scene as a training image then takes that image's burst.
    """
    is_held = np.array([entry.split != "train" for entry in images.entries], bool)
    order = shooting_order(images.entries)
    order = order[is_held[order].argsort(kind="stable")]
    images, is_held, training = images[order], is_held[order], int((~is_held).sum())
    labels = np.unique([entry.label for entry in images.entries], return_inverse=True)[1]
    sample = images.rows[sample_per_class(labels[: training or None], _MOST_SAMPLED)]
    views = [scene_space(block[sample])(block, images.rows) for block in _blocks(images)]

    found = np.empty((2, len(images)), np.int64)
    for part in (slice(0, training), slice(training, None)):  # a mask would copy the points
        if len(some := images[part]):
            found[:, part] = part.start + np.array(
                _search(some, [view[part] for view in views], labels[part], within_groups)
            )
    if 0 < training < len(images):
        twins = find_leaks(views[0], labels, is_held, views[-1])
        found[0, is_held] = np.where(twins < 0, found[0, is_held], found[0, twins])
    bursts, units = found[:, order.argsort()]
    return Together(bursts, joined(bursts, units))


def shooting_order(entries: Collection[Entry]) -> Indices:
    """As a camera numbered them within each class, whatever a table's order."""
    keys = [(entry.label, natural_order(entry.path.replace(os.sep, "\0"))) for entry in entries]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def _search(
    images: ImageSet, views: list[Floats], labels: Indices, within_groups: bool
) -> Together:
    given = unit_numbers(images.entries, kinds=("pixel_digest", "group"))
    grouped = np.array([has_known_group(entry) for entry in images.entries], bool)
    links = Links(views[0], labels)
    known = unit_numbers(images.entries, kinds=("pixel_digest",)) if within_groups else given
    taken = np.array([entry.taken for entry in images.entries], np.float64)
    frames = links.frames(links.across(known), taken)
    long = _long_scenes(images, labels, known)
    bursts = joined(links.bursts(frames & links.same_label), long)
    # An animal leaves the frame, and two objects share a background. So another label joins a
    # burst only on an image that has no company, and that shows just what its neighbour shows.
    strays = frames & (np.bincount(bursts)[bursts] == 1)[:, None]
    strays[:, 1:] = False
    strays[:, 0] &= same_subject(views[-1], labels, links.index[:, 0])
    bursts = joined(bursts, links.bursts(strays))

    alike = LookAlikes(views, links, joined(given, long, links.bursts(frames)), grouped)
    alike.join_visits()
    if images.entries[0].split == "train":  # the others are not split
        alike.join_subjects(recurring_subjects(_blocks(images), images.rows, labels))
    return Together(bursts, alike.units)


def _long_scenes(images: ImageSet, labels: Indices, given: Indices) -> Indices:
    """A scene that lies within one group is no news."""
    blocks, sample = _blocks(images), images.rows[sample_per_class(labels, _MOST_SAMPLED // 8)]
    scales = [np.sqrt(block[sample].var(0).sum()) or 1 for block in blocks]

    def features(rows: Indices) -> Floats:
        return np.hstack([b[images.rows[rows]] / s for b, s in zip(blocks, scales, strict=True)])

    scenes = long_scenes(features, labels)
    news = np.bincount(scenes, given != given[scenes])[scenes] > 0
    return np.where(news, scenes, np.arange(len(scenes)))


def _blocks(images: ImageSet) -> list[Floats]:
    """The columns that tell scenes apart, and those that tell subjects apart if they are others."""
    return [images.scenes, images.matrix[:, : images.widths[0]]][: len(images.widths)]
