"""A clip as WebM, since browsers cannot play most of the formats that cameras write."""

import io
from fractions import Fraction
from itertools import chain

from starlette.exceptions import HTTPException

from tailwise.data.decoders import video
from tailwise.data.decoders.limits import Refused
from tailwise.data.paths.locations import open_image, parse

_SECONDS, _RATE, _SIDE = 60, 15, 960
_TICK = Fraction(1, 1000)
# The encoder's threads spin while they wait, which on a busy machine takes nine times as long.
_QUICK = {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "3M", "threads": "1"}


def playable(location: str) -> bytes:
    """Encode the minute of a clip in which this frame lies, with no sound."""
    if not video.is_clip((place := parse(location)).file):
        raise HTTPException(404, "That image is not from a clip.")
    import av

    begin, encoded = (place.time or 0) // _SECONDS * _SECONDS, io.BytesIO()
    with open_image(place) as file, av.open(encoded, "w", "webm") as clip:
        frames = video.frames_between(file, begin, begin + _SECONDS, 1 / _RATE, _SIDE)
        try:
            if not (first := next(frames, None)):
                raise Refused("it has no frame there")
            stream = clip.add_stream("libvpx", _RATE, _QUICK)
            assert isinstance(stream, av.VideoStream)
            (stream.width, stream.height), stream.codec_context.time_base = first[0].size, _TICK
            for picture, at in chain([first], frames):
                frame = av.VideoFrame.from_image(picture)  # type: ignore[no-untyped-call]
                frame.pts, frame.time_base = round((at - first[1]) / _TICK), _TICK
                clip.mux(stream.encode(frame))
        except Refused as error:
            raise HTTPException(404, f"The clip cannot be played: {error}.") from error
        clip.mux(stream.encode())
    return encoded.getvalue()
