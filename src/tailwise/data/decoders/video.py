"""Clips, through PyAV. Times are in seconds from the first frame."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from PIL import Image

from tailwise.data.decoders.limits import Refused, check_size

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm"),
    *(".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".asf"),
)
NEEDS_EXTRA = "video needs the 'video' extra: pip install av"
MOST_FRAMES, _FEWEST_FRAMES = 60, 4
# Named, because FFmpeg would follow a playlist called x.mp4 to other files and addresses.
_ONLY_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf"}
ROUNDING = 0.001  # a location gives whole milliseconds
_MOST_MISSING = 0.5  # seconds by which a whole clip may fall short of its header


def is_clip(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)


def frame_times(file: IO[bytes]) -> list[float]:
    """List when each frame begins, which need not be at even steps. Nothing is decoded."""
    with opened(file) as stream:
        ticks = list(_ticks(stream))
        _checked_span(stream, ticks)
        first, unit = min(at for at, _ in ticks), stream.time_base
        return sorted((at - first) * unit.numerator / unit.denominator for at, _ in ticks)


def sample_times(file: IO[bytes]) -> list[float]:
    """One a second, or fewer in a long clip and more in a short one. Nothing is decoded."""
    with opened(file) as stream:
        span, interval = _checked_span(stream, _ticks(stream))
    length = span + interval
    step = max(interval, length / MOST_FRAMES, min(1, length / _FEWEST_FRAMES), ROUNDING)
    return [round(number * step, 3) for number in range(int((span + ROUNDING / 2) / step) + 1)]


def frame_at(file: IO[bytes], time: float) -> Image.Image:
    """The frame that is showing then, upright and in square pixels."""
    # A stream with no index may land beyond the place that was asked for.
    for early in (0, 2, 20, time):
        with opened(file) as stream:
            if frame := _showing(stream, time, max(0, time - early)):
                return picture_of(frame, stream)
    raise Refused(f"the clip has no frame at {time:g} seconds")


def frames_between(
    file: IO[bytes], begin: float, end: float, step: float, side: int
) -> Iterator[tuple[Image.Image, float]]:
    """Yield upright frames and their times, at most one each `step`, and shrunk to fit `side`."""
    with opened(file) as stream:
        check_size(stream.width * stream.height)
        start, due = stream.start_time or 0, begin
        if begin:
            stream.container.seek(start + int(begin / stream.time_base), stream=stream)
        for frame, at in _timed_frames(stream, start):
            if at >= end:
                return
            if at >= due - ROUNDING:
                due = at + step
                yield picture_of(frame, stream, min(1, side / max(frame.width, frame.height))), at


def frame_rate(times: Sequence[float]) -> float:
    """Return the mean rate of frames that begin at these times, or 0 if there are none."""
    return round(max(1, len(times) - 1) / (times[-1] or 1), 6) if times else 0.0


def frame_number(time: float, times: Sequence[float]) -> int:
    """Count the frames before the one that is showing at this time."""
    return max(0, bisect_right(times, time + ROUNDING) - 1)


def tags(file: IO[bytes]) -> dict[str, str]:
    """Read the container's metadata, which may say when recording began."""
    with opened(file) as stream:
        return dict(stream.container.metadata)


@contextmanager
def opened(file: IO[bytes]) -> Iterator[Any]:
    """Its video stream."""
    try:
        import av
    except ImportError as error:
        raise Refused(NEEDS_EXTRA) from error
    if not file.seek(0, 2):
        raise Refused("empty file")
    file.seek(0)
    try:
        with av.open(
            file, "r", container_options=_ONLY_CONTAINERS, metadata_errors="ignore"
        ) as clip:
            if not (stream := clip.streams.best("video")) or not stream.codec_context:
                raise Refused("damaged, or it has no video that can be decoded")
            yield stream
    except av.FFmpegError as error:
        raise Refused("damaged, or not a video in a known format") from error


def _ticks(stream: Any) -> Iterator[tuple[int, bool]]:
    """Yield each frame's time in the stream's own units, and whether the frame is damaged."""
    for packet in stream.container.demux(stream):
        at = packet.dts if packet.pts is None else packet.pts
        if packet.size and at is not None and not packet.is_discard:
            yield at, packet.is_corrupt


def _checked_span(stream: Any, ticks: Iterable[tuple[int, bool]]) -> tuple[float, float]:
    """Return the seconds from the first frame to the last, and between two. Refuse a cut clip."""
    frames, first, last, cut = 0, math.inf, -math.inf, False
    for at, is_corrupt in ticks:
        frames, first, last, cut = frames + 1, min(first, at), max(last, at), is_corrupt
    if not frames:
        raise Refused("damaged (it has no frames)")
    span = float((last - first) * stream.time_base)
    interval = span / max(1, frames - 1)
    if cut or (frames < stream.frames and span + interval < _declared(stream) - _MOST_MISSING):
        raise Refused(f"damaged (it is cut short after {span:.1f} seconds)")
    return span, interval


def _declared(stream: Any) -> float:
    """FFmpeg shortens the duration of a cut AVI file to fit it, but not its number of frames."""
    ticks = stream.frames if stream.container.format.name == "avi" else stream.duration or 0
    return float(ticks * stream.time_base)


def _showing(stream: Any, time: float, begin: float) -> Any:
    """None if decoding from `begin` does not pass through that time."""
    check_size(stream.width * stream.height)
    start, shown, lasts = stream.start_time or 0, None, 0.0
    if begin:
        stream.container.seek(start + int(begin / stream.time_base), stream=stream)
    for frame, at in _timed_frames(stream, start):
        if at > time + ROUNDING:
            return shown or (None if begin else frame)
        shown, lasts = frame, at + _MOST_MISSING
        if at >= time - ROUNDING:
            break
    return shown if time <= lasts else None


def _timed_frames(stream: Any, start: int) -> Iterator[tuple[Any, float]]:
    for frame in stream.container.decode(stream):
        if frame.pts is not None:
            yield frame, float((frame.pts - start) * stream.time_base)


def picture_of(frame: Any, stream: Any, scale: float = 1) -> Image.Image:
    if frame.is_corrupt:
        raise Refused("damaged (part of the frame is lost)")
    width = round(scale * frame.width * (stream.sample_aspect_ratio or 1))
    check_size(width * (height := round(scale * frame.height)))
    image: Image.Image = frame.to_image(width=width, height=height)
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
