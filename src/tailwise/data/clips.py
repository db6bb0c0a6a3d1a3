"""A clip stands for some of its frames, each of which is an image with a location."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import IO

from tailwise.console import counted
from tailwise.data.cache.memo import Memo
from tailwise.data.decoders import video
from tailwise.data.decoders.limits import Refused
from tailwise.data.formats.base import Listed
from tailwise.data.paths import locations


def with_frames(records: Iterable[Listed]) -> Iterator[Listed]:
    """Each clip is replaced by its frames. A damaged one stays, and the decoder says why."""
    for record in records:
        if not (times := sampled_times(record.location)):
            yield record
        for time in times:
            location, name = (
                locations.at_time(text.strip(), time) for text in (record.location, record.name)
            )
            yield replace(record, location=location, name=name)


def clips_fact(clips: int) -> list[str]:
    return [f"frames from {counted(clips, 'clip')}, kept together"] if clips else []


def sampled_times(location: str) -> list[float]:
    """Empty unless it names a whole clip that can be read."""
    place = locations.parse(location)
    if place.time is None and video.is_clip(place.file) and (stamp := locations.stamp(location)):
        return _sampled(place.file, stamp)
    return []


def frame_times(file: str) -> list[float]:
    """List when each frame of a clip begins. The list is empty unless the clip can be read."""
    stamp = locations.stamp(file) if video.is_clip(file) else None
    return _remembered("clip-frames", video.frame_times, file, stamp) if stamp else []


@lru_cache(4096)  # an input is gone through several times
def _sampled(file: str, stamp: str) -> list[float]:
    return _remembered("clip", video.sample_times, file, stamp)


def _remembered(
    kind: str, read: Callable[[IO[bytes]], list[float]], file: str, stamp: str
) -> list[float]:
    memo = Memo(kind)
    times: list[float] = memo.recall({file: stamp}).get(file, [])
    if not times:
        with suppress(OSError, Refused), open(file, "rb") as opened:
            times = read(opened)
            memo.remember([(file, stamp, times)])
    return times
