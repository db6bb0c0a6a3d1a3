"""Real video files."""

import av
import numpy as np
from helpers import picture


def write_clip(
    path,
    frames,
    codec=None,
    rate=5,
    options=None,
    container=None,
    turn=0,
    began="",
    tags=(),
    ticks=(),
):
    """`ticks` give a variable rate: each frame's time, in steps of 1 / `rate`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = codec or ("mjpeg" if path.suffix.lower() == ".avi" else "libx264")
    with av.open(str(path), "w", options=container or {}) as clip:
        clip.metadata.update(tags)
        if began:
            clip.metadata["creation_time"] = began
        stream = clip.add_stream(codec, rate, options or {})
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, image in enumerate(frames):
            if not number:
                stream.width, stream.height = image.size
                if turn:
                    stream.set_display_rotation(turn)
            frame = av.VideoFrame.from_image(image)
            if ticks:
                frame.pts = ticks[number]
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())
    return path


def clip_of(path, label, seed=0, seconds=4):
    random = np.random.default_rng(seed)
    return write_clip(path, [picture(label, random, 32) for _ in range(5 * seconds)])
