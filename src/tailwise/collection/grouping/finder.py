"""Finds the bursts and visits of any number of images. Their scenes wait on disk."""

import tempfile
import threading
import weakref
from typing import NamedTuple

import numpy as np

from tailwise import console
from tailwise.arrays import Indices, Mask
from tailwise.collection.grouping.bursts import Seconds, believable, find_bursts, find_visits
from tailwise.collection.grouping.neighbours import Vectors
from tailwise.data.capture.index import CaptureIndex

_WIDEST_SCENE = 1024  # columns: fitting the space of scenes takes the cube of this
_UNREADABLE, _LEFT_OUT = -1, -2


class Found(NamedTuple):
    """The images that were searched, in the order of shooting."""

    places: Indices
    bursts: Indices
    cameras: Indices
    seconds: Seconds
    readable: Mask

    def visits(self, subjects: Mask, gap_minutes: float) -> Indices:
        """Number each image's visit. `subjects` are in the order of the input."""
        if not len(self.places):
            return self.bursts
        if untimed := int((np.isnan(self.seconds) & self.readable).sum()):
            console.warn(
                f"--gap could not place {console.counted(untimed, 'image')} with no capture "
                "time, or with one that dozens of files share. Those are only in bursts."
            )
        shown = subjects[self.places]
        return find_visits(self.bursts, self.cameras, self.seconds, shown, 60 * gap_minutes)

    def by_place(self, numbers: Indices, count: int) -> Indices:
        """Put numbers in the order of the input. An image that was not searched gets its own."""
        spread = np.arange(count) + len(numbers)
        spread[self.places] = numbers
        return spread


def bursts_among(scenes: Vectors) -> Indices:
    """Number the bursts of images that have no names or times, from their order and likeness."""
    thinned, count = scenes[:, :: -(-scenes.shape[1] // _WIDEST_SCENE)], len(scenes)
    every, untimed = np.ones(count, bool), np.full(count, np.nan)
    return find_bursts(lambda at: thinned[at], every, np.zeros(count, np.int64), untimed, ~every)


class BurstFinder:
    """An image is known by its place in a `CaptureIndex`. Images may be added in any order."""

    def __init__(self, scene_width: int, count: int) -> None:
        """The last `scene_width` columns of the features tell scenes apart."""
        self._columns = slice(-scene_width, None, -(-scene_width // _WIDEST_SCENE))
        self._width, self._lock = len(range(scene_width)[self._columns]), threading.Lock()
        self._rows, self._size = np.full(count, _LEFT_OUT), 0
        self._scenes = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._scenes.close)

    def add(self, places: Indices, features: Vectors) -> None:
        with self._lock:
            self._scenes.seek(4 * self._width * self._size)
            self._scenes.write(features[:, self._columns].astype(np.float32).tobytes())
            self._rows[places] = self._size + np.arange(len(places))
            self._size += len(places)

    def add_unreadable(self, places: Indices) -> None:
        """Their times still place them in a burst."""
        self._rows[places] = _UNREADABLE

    def find(self, captures: CaptureIndex) -> Found:
        order = captures.shooting_order()
        order = order[self._rows[order] != _LEFT_OUT]
        rows, cameras, seconds = self._rows[order], captures.cameras[order], captures.seconds[order]
        if not len(order):
            return Found(order, order, cameras, seconds, rows >= 0)
        same = np.diff(captures.files[order], prepend=-1) == 0
        seconds = believable(seconds, cameras, same)
        bursts = find_bursts(lambda at: self._read(rows[at]), rows >= 0, cameras, seconds, same)
        return Found(order, bursts, cameras, seconds, rows >= 0)

    def _read(self, rows: Indices) -> Vectors:
        scenes = np.empty((len(rows), self._width), np.float32)
        with self._lock:
            for scene, row in zip(scenes, rows.tolist(), strict=True):
                self._scenes.seek(row * scene.nbytes)
                scene[:] = np.frombuffer(self._scenes.read(scene.nbytes), np.float32)
        return scenes
