"""The bursts and visits of unlabelled images. Every array is in the order of shooting.

That order is by camera, then by capture time, then by file name. An unknown time is NaN.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Indices, Mask, components
from tailwise.collection.grouping.links import MOST_IN_A_SECOND, SECONDS_APART, Links
from tailwise.collection.grouping.neighbours import Vectors, scene_space

Seconds = NDArray[np.float64]

# Bursts are looked for among files that lie near each other, so the cost grows linearly.
_BLOCK, _OVERLAP, _FEWEST = 1024, 64, 4
_STEPS_APART = 2
_ORDERED_SHARE = 0.2  # of images whose nearest is that few files away, if names follow time
_LONGEST_PAUSE = 60  # seconds: a still scene looks the same an hour later


def believable(seconds: Seconds, cameras: Indices, same_file: Mask) -> Seconds:
    """Without the times that so many files share that they must be those of an export."""
    moments = _runs((np.diff(seconds) == 0) & (np.diff(cameras) == 0))
    return np.where(np.bincount(moments, ~same_file)[moments] > MOST_IN_A_SECOND, np.nan, seconds)


def find_bursts(
    scenes_of: Callable[[Indices], Vectors],
    readable: Mask,
    cameras: Indices,
    seconds: Seconds,
    same_file: Mask,
) -> Indices:
    """A number for each image, shared within a burst.

    `same_file` marks a box or a frame of the file before. Only a block of scenes is held at once.
    """
    moments_later = (np.diff(seconds) <= SECONDS_APART) & (np.diff(cameras) == 0)
    earlier = np.flatnonzero(moments_later | same_file[1:])
    pairs, rows = [np.stack([earlier, earlier + 1])], np.flatnonzero(readable)
    for start in range(0, len(rows), _BLOCK):
        some = rows[max(0, min(start - _OVERLAP, len(rows) - _BLOCK)) : start + _BLOCK]
        if len(some) >= _FEWEST:
            found = _by_likeness(scenes_of(some), cameras[some], seconds[some])
            pairs.append(np.stack([some, some[np.unique(found, return_index=True)[1][found]]]))
    return components(np.hstack(pairs), len(cameras))


def find_visits(
    bursts: Indices, cameras: Indices, seconds: Seconds, subjects: Mask, gap: float
) -> Indices:
    """Join one camera's bursts that follow within `gap` seconds. `subjects` are not background.

    Wind can trigger a camera all day, so background does not join two subjects that are further
    apart than that. They part at the longest pause between them.
    """
    pauses = np.diff(seconds)
    continues = (pauses <= gap) & (np.diff(cameras) == 0)
    chains, seen = _runs(continues), np.flatnonzero(subjects)
    bridged = (np.diff(chains[seen]) == 0) & (np.diff(seconds[seen]) > gap)
    for last, following in zip(seen[:-1][bridged], seen[1:][bridged], strict=True):
        continues[last + pauses[last:following].argmax()] = False
    earlier, firsts = np.flatnonzero(continues), np.unique(bursts, return_index=True)[1]
    pairs = [[earlier, earlier + 1], [np.arange(len(bursts)), firsts[bursts]]]
    return components(np.hstack(pairs), len(bursts))


def _by_likeness(scenes: Vectors, cameras: Indices, seconds: Seconds) -> Indices:
    # A model's guesses differ between the frames of a burst, so no labels are given.
    links = Links(scene_space(scenes)(scenes), np.zeros(len(scenes), np.int64))
    long_after = np.abs(seconds[links.index] - seconds[:, None]) > _LONGEST_PAUSE
    possible = (cameras[links.index] == cameras[:, None]) & ~long_after
    # Where files are in order, a like scene further on is another trigger of the same camera.
    near = np.abs(links.index - links.own) <= _STEPS_APART
    ordered = near[:, 0].mean() > _ORDERED_SHARE
    return links.bursts(links.frames(possible & (near | ~ordered)))


def _runs(continues: Mask) -> Indices:
    return np.concatenate([[0], np.cumsum(~continues)])
