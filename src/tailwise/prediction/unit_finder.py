"""Finds an input's bursts and visits. Its scenes wait on disk, so an image costs little memory."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from tailwise import console
from tailwise.arrays import Indices, Mask
from tailwise.collection.features.extraction import Chunk
from tailwise.collection.grouping.bursts import believable, find_triggers, find_visits
from tailwise.collection.grouping.neighbours import Vectors
from tailwise.data.capture.index import CaptureIndex
from tailwise.prediction.stream import Job

_WIDEST_SCENE = 1024  # columns: fitting the space of scenes takes the cube of this
_UNREADABLE, _LEFT_OUT = -1, -2


class UnitFinder(ExitStack):
    """Pass all the input's chunks through `watching`, and then ask for `units`."""

    def __init__(self, captures: CaptureIndex, scene_width: int, within_groups: bool) -> None:
        """Unless `within_groups`, an image that has a group is left out of the search."""
        super().__init__()
        self._captures = captures
        self._columns = slice(-scene_width, None, -(-scene_width // _WIDEST_SCENE))
        self._width, self._within_groups = len(range(scene_width)[self._columns]), within_groups
        self._scenes = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._places = array("q")  # of each image's scene in that file

    def watching(self, chunks: Iterable[Chunk[Job]]) -> Iterator[Chunk[Job]]:
        for chunk in chunks:
            scenes = iter(chunk.features[:, self._columns])
            for job, failure in zip(chunk.items, chunk.failures, strict=True):
                scene = None if failure else next(scenes)
                if job.group and not self._within_groups:
                    self._places.append(_LEFT_OUT)
                elif scene is None:
                    self._places.append(_UNREADABLE)
                else:
                    self._places.append(self._scenes.tell())
                    self._scenes.write(scene.astype(np.float32).tobytes())
            yield chunk

    def units(self, subjects: Mask, gap_minutes: float | None) -> tuple[Indices, Indices]:
        """Number each image's burst and visit, in the input's order. No gap joins nothing."""
        captures, places = self._captures, np.array(self._places, np.int64)
        order = captures.shooting_order()
        order = order[places[order] != _LEFT_OUT]
        bursts = np.arange(len(places)) + len(order)
        visits = bursts.copy()
        if not len(order):
            return bursts, visits
        places, cameras = places[order], captures.cameras[order]
        same = np.diff(captures.files[order], prepend=-1) == 0
        seconds = believable(captures.seconds[order], cameras, same)
        found = find_triggers(
            lambda at: self._read(places[at]), places >= 0, cameras, seconds, same
        )
        bursts[order] = visits[order] = found
        if gap_minutes is not None:
            visits[order] = find_visits(found, cameras, seconds, subjects[order], 60 * gap_minutes)
            if untimed := int((np.isnan(seconds) & (places >= 0)).sum()):
                console.warn(
                    f"--gap could not place {console.counted(untimed, 'image')} with no capture "
                    "time, or with one that dozens of files share. Those are only in bursts."
                )
        return bursts, visits

    def _read(self, places: Indices) -> Vectors:
        scenes = np.empty((len(places), self._width), np.float32)
        for scene, place in zip(scenes, places.tolist(), strict=True):
            self._scenes.seek(place)
            scene[:] = np.frombuffer(self._scenes.read(scene.nbytes), np.float32)
        return scenes
