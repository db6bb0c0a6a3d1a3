"""Real clips whose frames show their own numbers."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from clips import write_clip
from PIL import Image

from tailwise import TailwiseError, load_image
from tailwise.data.clips import sampled_times
from tailwise.data.decoders import video
from tailwise.data.decoders.clip_reader import ClipReaders
from tailwise.data.images import decode
from tailwise.data.paths.locations import at_time, identify


def numbered(number):
    bits = (number >> np.arange(12) & 1) * 255
    return Image.fromarray(np.uint8(np.kron(bits[None], np.ones((16, 8))))).convert("RGB")


def number_at(location):
    return (np.asarray(load_image(location))[8, 4::8, 0] > 128) @ 2 ** np.arange(12)


def counting(path, frames, **more):
    return str(write_clip(path, map(numbered, range(frames)), rate=25, **more))


@pytest.mark.parametrize("name", ["a.mp4", "a.AVI", "a.mov", "a.mkv", "a.mts"])
def test_a_frame_a_second_can_be_loaded_again_in_any_order(tmp_path, name):
    clip = counting(tmp_path / name, 110, options={"g": "40"})
    frames = [at_time(clip, time) for time in sampled_times(clip)]
    assert frames == [f"{clip}#t={second}" for second in range(5)]
    assert [number_at(frame) for frame in frames[::-1]] == [100, 75, 50, 25, 0]
    assert [number_at(f"{clip}#t={time}") for time in (1.04, 1.07, 1.08)] == [26, 26, 27]
    assert len({identify(frame).digest for frame in frames}) == 5
    assert load_image(f"{clip}#t=1&xywh=0,0,8,16").getpixel((4, 8))[0] > 200
    with pytest.raises(TailwiseError, match="no frame at 9 seconds"):
        load_image(f"{clip}#t=9")


def test_a_long_clip_takes_no_more_frames_or_memory(tmp_path):
    found, peaks = [], []
    for frames in (1, 25, 250, 4000):
        clip = counting(tmp_path / f"{frames}.avi", frames)
        tracemalloc.start()
        times = sampled_times(clip)
        found.append((len(times), number_at(at_time(clip, times[-1]))))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert found == [(1, 0), (4, 18), (10, 225), (60, 3933)]
    assert peaks[3] < 1.2 * peaks[2]


def test_a_phone_held_upright_gives_an_upright_frame(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [numbered(1)] * 2, turn=-90)
    bright = np.asarray(load_image(clip))[:, 8, 0] > 128
    assert bright.tolist() == [True] * 8 + [False] * 88  # clockwise: the left edge is on top


@pytest.mark.parametrize(
    ("name", "container"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.avi", None)]
)
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_clip_that_is_cut_short_says_so(tmp_path, name, container, kept):
    clip = tmp_path / name
    counting(clip, 150, container=container)
    clip.write_bytes(clip.read_bytes()[: int(kept * clip.stat().st_size)])
    assert sampled_times(str(clip)) == []
    with pytest.raises(TailwiseError, match="damaged" if kept else "empty file"):
        load_image(clip)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counting(tmp_path / "other.avi", 5)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(TailwiseError, match="not a video"):
        load_image(tmp_path / "list.mp4")


def test_without_pyav_the_message_names_the_extra(tmp_path, monkeypatch):
    clip = counting(tmp_path / "a.mp4", 5)
    monkeypatch.setitem(sys.modules, "av", None)
    assert sampled_times(clip) == []
    with pytest.raises(TailwiseError, match="'video' extra: pip install av"):
        load_image(clip)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {"options": {"g": "250", "bf": "3"}}),
        ("a.mp4", {"options": {"x264-params": "keyint=9:open-gop=1:b-adapt=0"}}),
        ("a.mp4", {"ticks": [n + 40 * (n > 30) for n in range(110)]}),
        ("a.mts", {"options": {"g": "40"}}),
        ("a.mkv", {"options": {"g": "12"}}),
        ("a.avi", {}),
    ],
)
def test_one_pass_gives_the_frames_that_seeking_does(tmp_path, monkeypatch, name, how):
    clip = counting(tmp_path / name, 110, **how)
    frames = [at_time(clip, time) for time in (0, 0.3, 1, 1, 1.04, 1.5, 2, 3, 3.7, 4)]
    expected = [load_image(frame).tobytes() for frame in frames]
    sought, seek = [], video.frame_at
    monkeypatch.setattr(video, "frame_at", lambda *given: sought.append(given[1]) or seek(*given))
    with closing(ClipReaders()) as clips:
        assert [decode(frame, None, clips)[0].tobytes() for frame in frames] == expected
        assert not sought
        assert decode(frames[1], None, clips)[0].tobytes() == expected[1]  # it has gone by
    with closing(ClipReaders()) as clips, ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda at: decode(at, None, clips)[0].tobytes(), frames)] == expected
