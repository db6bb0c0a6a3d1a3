"""Checks and completes a camera's clock from the files around each one.

Every array has a value for each file. A clock is in seconds as the camera showed them, or NaN.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from tailwise.arrays import Indices, Mask
from tailwise.data.capture.times import seconds_of

Seconds = NDArray[np.float64]

_ZONE_STEP, _WIDEST_ZONES = 15 * 60, 26 * 3600
_WRITING = 15  # seconds between taking a photo and saving it
_SLACK = 120  # a clip may be dated by its start or by its end
_SAME_TRIGGER = 300
# Files that were shuffled and renumbered go back at every other step, and no clock does.
_MOST_RESETS, _SHUFFLED_SHARE = 10, 0.25


def neighbours(scopes: Indices, keys: Seconds | Indices, marked: Mask) -> tuple[Indices, Indices]:
    """Find the marked file before each file and the one after it, within its scope, or -1."""
    order, count = np.lexsort((keys, scopes)), len(scopes)
    places = np.arange(count)
    before = np.maximum.accumulate(np.where(marked[order], places, -1))
    after = np.minimum.accumulate(np.where(marked[order], places, count)[::-1])[::-1]
    found = np.empty((2, count), np.int64)
    found[:, order] = np.append(order, -1)[np.stack([before, after])]
    found[scopes[found] != scopes] = -1
    return found[0], found[1]


def nearest(scopes: Indices, clocks: Seconds, marked: Mask) -> Indices:
    """Find the marked file of the same scope that is nearest in time, or -1."""
    before, after = neighbours(scopes, clocks, marked)
    later = (before < 0) | ((after >= 0) & (clocks[after] - clocks < clocks - clocks[before]))
    return np.where(later, after, before)


def date_clips(
    clocks: Seconds, clips: Mask, sources: Indices, turns: Indices, path_of: Callable[[int], str]
) -> Seconds:
    """Give a clip with no time its file's date, if that agrees with the files around it.

    `turns` is the order in which the files were numbered. Copying often replaces a file's date.
    """
    dated, around = clocks.copy(), np.stack(neighbours(sources, turns, ~np.isnan(clocks)), 1)
    for clip in np.flatnonzero(clips & np.isnan(clocks) & (around >= 0).any(1)).tolist():
        before, after = around[clip].tolist()
        known = [at for at in (before, after) if at >= 0]
        saved = _saved(path_of(clip))
        # Where a photo has kept its date, the two differ only by the zones of camera and computer.
        shifts = [clocks[at] - _saved(path_of(at)) for at in known]
        zones = [zone for zone in map(_as_zone, shifts) if zone is not None]
        reach = np.inf if zones else _SAME_TRIGGER
        earliest = clocks[before] - _SLACK if before >= 0 else clocks[after] - reach
        latest = clocks[after] + _SLACK if after >= 0 else clocks[before] + reach
        fitting = (saved + zone for zone in zones or [0] if earliest <= saved + zone <= latest)
        dated[clip] = next(fitting, np.nan)
    return dated


def steps_back(seconds: Seconds, series: Indices, turns: Indices) -> list[tuple[int, int]]:
    """List the pairs of files whose numbers rise while their time falls, within each series."""
    order = np.lexsort((turns, series))
    order = order[~np.isnan(seconds[order])]
    follows = np.diff(series[order]) == 0
    back = follows & (np.diff(seconds[order]) < -_SLACK)
    resets, steps = (np.bincount(series[order[1:]], marks) for marks in (back, follows))
    back &= (resets <= np.maximum(_MOST_RESETS, _SHUFFLED_SHARE * steps))[series[order[1:]]]
    return list(zip(order[:-1][back].tolist(), order[1:][back].tolist(), strict=True))


def _saved(path: str) -> float:
    """Read a file's date as this computer's clock shows it."""
    with suppress(OSError, OverflowError, ValueError):
        return seconds_of(datetime.fromtimestamp(int(os.stat(path).st_mtime)))
    return np.nan


def _as_zone(shift: float) -> float | None:
    zone = _ZONE_STEP * np.round(shift / _ZONE_STEP)
    return float(zone) if abs(shift - zone) <= _WRITING and abs(zone) <= _WIDEST_ZONES else None
