"""Several frames of a clip in one pass. Seeking to each would decode the same frames again."""

import threading
from bisect import bisect_right
from collections import deque
from contextlib import ExitStack, closing, suppress
from typing import Any

from PIL import Image

from tailwise.data.decoders import video
from tailwise.data.decoders.limits import check_size

_MOST_OPEN = 4  # each holds the frames that later ones refer to


class _ClipReader:
    """Goes only forwards. Threads that ask at once are served in the clip's order."""

    def __init__(self, file: str) -> None:
        self._file, self._closing, self._lock = file, ExitStack(), threading.Lock()
        self._wanted: list[float] = []
        self._served: dict[float, Any] = {}
        self._decoded: deque[Any] = deque()
        self._stream: Any = None
        self._is_spent = False
        self._last_key = -(2**63)  # the newest key frame that the decoder has had

    def picture(self, time: float) -> Image.Image | None:
        self._wanted.append(time)
        with self._lock:
            for earlier in sorted({at for at in self._wanted[:] if at <= time} - set(self._served)):
                self._served[earlier] = self._frame(earlier)
            self._wanted.remove(time)
            frame = self._served[time] if time in self._wanted else self._served.pop(time)
            return video.picture_of(frame, self._stream) if frame else None

    def close(self) -> None:
        with self._lock:
            self._is_spent, self._served = True, {}
            self._decoded.clear()
            self._closing.close()

    def _frame(self, time: float) -> Any:
        if not self._is_spent:
            with suppress(Exception):  # seeking to it will say what is wrong
                if not self._stream:
                    self._open()
                return self._decode_to(time)
        self._is_spent = True
        return None

    def _open(self) -> None:
        with open(self._file, "rb") as file, video.opened(file) as stream:
            check_size(stream.width * stream.height)
            packets = (packet for packet in stream.container.demux(stream) if packet.size)
            listed = sorted((p.pts, p.is_keyframe) for p in packets if not p.is_discard)
        self._ticks, self._keys = [at for at, _ in listed], [at for at, key in listed if key]
        file = self._closing.enter_context(open(self._file, "rb"))  # noqa: SIM115
        self._stream = self._closing.enter_context(video.opened(file))
        self._packets = self._closing.enter_context(
            closing(self._stream.container.demux(self._stream))
        )

    def _decode_to(self, time: float) -> Any:
        """Return None if the frame has gone by, or is not as the packets promised."""
        stream, decoded, start = self._stream, self._decoded, self._stream.start_time or 0
        until = start + (time + video.ROUNDING) / stream.time_base
        if not (place := bisect_right(self._ticks, until)) or until > self._ticks[-1]:
            return None
        wanted = self._ticks[place - 1]
        key = max([at for at in self._keys if at <= wanted], default=self._last_key)
        decoder = stream.codec_context
        if key > self._last_key and decoded:
            decoder.flush_buffers()
            decoded.clear()
        while not decoded or decoded[0].pts < wanted:
            if decoded:
                decoded.popleft()
                continue
            packet = next(self._packets)
            if packet.is_keyframe:
                self._last_key = packet.pts
            if self._last_key >= key:
                is_passed = packet.pts is not None and packet.pts < wanted
                decoder.skip_frame = "NONREF" if is_passed else "DEFAULT"
                decoded.extend(packet.decode())
        return decoded[0] if decoded[0].pts == wanted and not decoded[0].is_corrupt else None


class ClipReaders:
    """The clips that one pass over some images has open."""

    def __init__(self) -> None:
        self._open: dict[str, _ClipReader] = {}
        self._lock = threading.Lock()

    def picture(self, file: str, time: float) -> Image.Image | None:
        """Return what `video.frame_at` would, or None if only that can find it."""
        with self._lock:
            self._open[file] = reader = self._open.pop(file, None) or _ClipReader(file)
            stale = [self._open.pop(name) for name in [*self._open][:-_MOST_OPEN]]
        for other in stale:
            other.close()
        return reader.picture(time)

    def close(self) -> None:
        with self._lock:
            readers, self._open = [*self._open.values()], {}
        for reader in readers:
            reader.close()
