"""Which camera took each image, and when."""

import os
import struct
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from cards import DAWN, write_card
from clips import write_clip
from PIL import ExifTags, Image

from tailwise.data.capture.index import CaptureIndex, Shot
from tailwise.data.capture.times import listed_time, parse_time, time_cell
from tailwise.data.decoders.jpeg_header import read_header

GREY = Image.new("RGB", (32, 32), "grey")


def index_of(root):
    files = sorted(file for file in root.rglob("*") if file.is_file())
    return CaptureIndex.of((Shot(str(file)) for file in files), str(root))


def captures(index):
    return [(index[n].camera, time_cell(index[n].time)) for n in range(len(index))]


def photo(path, **details):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in details.items()}
    GREY.save(path, exif=exif.tobytes())
    return str(path)


def set_date(path, seconds):
    os.utime(path, (0, (DAWN.replace(tzinfo=UTC) + timedelta(seconds=seconds)).timestamp()))


@pytest.fixture
def in_utc(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("the computer's zone cannot be set")
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "text",
    [
        *("2024/5/3 16:10", "2024:05:03 16:10:00", "2024-05-03T16:10:00.000", "2024.5.3 16:10"),
        *("2024-05-03 4:10 PM", "03-May-2024 16:10:00", "May 3, 2024, 4:10 p.m."),
        *("20240503_161000", "2024年5月3日 16:10"),
    ],
)
def test_a_time_that_has_one_reading_is_read(text):
    assert parse_time(text) == datetime(2024, 5, 3, 16, 10)


@pytest.mark.parametrize(
    "text", ["03/05/2024 16:10", "2024-05-03", "0000:00:00 00:00:00", "2024-13-03 16:10", "", None]
)
def test_no_other_is_guessed(text):
    assert parse_time(text) is None


@pytest.mark.parametrize("zone", ["Z", " UTC", "+00", "+0000", " +00:00"])
def test_a_zone_is_kept(zone):
    assert parse_time(f"2024-05-03 12:10 AM{zone}") == datetime(2024, 5, 3, 0, 10, tzinfo=UTC)


@pytest.mark.parametrize("date", ["2024-05-03", "2024-05-03 00:00:00", "03-May-2024", "20240503"])
def test_a_date_is_joined_to_the_time_of_day(date):
    assert listed_time({"Date": date, "input_time": "4:10:00"}) == datetime(2024, 5, 3, 4, 10)


@pytest.mark.parametrize(
    "note",
    [
        b"\x01\xf1".ljust(22, b"\0") + struct.pack("<6H", 7, 10, 4, 5, 3, 2024),
        b"\x01\xf1".ljust(22, b"\0") + struct.pack(">6H", 7, 10, 4, 5, 3, 2024),
        b"RECONYXH2".ljust(62, b"\0") + struct.pack("<6H", 7, 10, 4, 3, 5, 2024),
        b"RECONYXUF".ljust(59, b"\0") + struct.pack("<5BH", 7, 10, 4, 3, 5, 2024),
    ],
)
def test_reconyx_keeps_its_time_in_the_maker_note(note, tmp_path):
    file = photo(tmp_path / "a.jpg", MakerNote=note)
    assert index_of(tmp_path)[0].time == datetime(2024, 5, 3, 4, 10, 7)
    assert read_header(file, None).taken == datetime(2024, 5, 3, 4, 10, 7, tzinfo=UTC).timestamp()


def test_two_reconyx_cameras_in_one_folder_are_told_by_their_serial_numbers(tmp_path):
    start = b"\x01\xf1".ljust(22, b"\0") + struct.pack("<10H", 7, 10, 4, 5, 3, 2024, 0, 0, 0, 0)
    for serial in ("H500A", "H500B"):
        photo(tmp_path / f"{serial}.jpg", MakerNote=start + serial.encode("utf-16-le"))
    assert index_of(tmp_path).names == [f"{tmp_path.name}/H500A", f"{tmp_path.name}/H500B"]


@pytest.mark.parametrize("suffix", ["heic", "avif", "webp", "png", "tif"])
def test_every_kind_of_photo_gives_its_time(suffix, tmp_path):
    file = photo(tmp_path / f"a.{suffix}", DateTimeOriginal="2024:05:03 04:10:07")
    assert index_of(tmp_path)[0].time == datetime(2024, 5, 3, 4, 10, 7)
    assert read_header(file, None).taken


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"com.apple.quicktime.creationdate": "2024-05-03T14:10:03+0200"}, "14:10:03+02:00"),
        ({"com.android.version": "14"}, "12:10:03+00:00"),
        (
            {"com.android.version": "14", "com.samsung.android.utc_offset": "-0500"},
            "07:10:03-05:00",
        ),
        ({}, "12:10:03"),
    ],
)
def test_a_phones_clip_is_not_taken_to_be_in_utc_by_its_own_clock(tags, expected, tmp_path):
    more = {"container": {"movflags": "use_metadata_tags"}, "tags": tags}
    write_clip(tmp_path / "a.mov", [GREY] * 2, began="2024-05-03T12:10:03Z", **more)
    assert time_cell(index_of(tmp_path)[0].time) == f"2024-05-03 {expected}"


def test_a_clip_takes_the_camera_and_zone_of_the_photo_nearest_in_time(tmp_path):
    write_card(tmp_path / "a", [("fox", 0)], serial="1", zone="+02:00")
    write_card(tmp_path / "a", [("fox", 600)], serial="2", zone="-03:00", prefix="PIC")
    write_clip(tmp_path / "a/VID_1.MP4", [GREY] * 2, began="2024-05-31T06:00:02Z")
    write_clip(tmp_path / "a/VID_2.MP4", [GREY] * 2, began="2024-05-31T06:09:58Z")
    index = index_of(tmp_path)
    assert captures(index)[2:] == [
        *(("a/1", "2024-05-31 06:00:02+02:00"), ("a/2", "2024-05-31 06:09:58-03:00"))
    ]
    assert index.shooting_order().tolist() == [0, 2, 3, 1]


@pytest.mark.parametrize(
    ("folders", "cameras"),
    [
        (("100_BTCF", "101_BTCF"), 1),
        (("DCIM/100EK113", "DCIM/101EK113"), 1),
        (("dcim/100media", "dcim/101media"), 1),
        (("DCIM/Photo", "DCIM/Movie"), 1),
        (("100_north", "101_south"), 2),
        (("x/100_BTCF", "y/100_BTCF"), 2),
    ],
)
def test_a_cards_folders_are_one_camera(folders, cameras, tmp_path):
    for folder in folders:
        write_card(tmp_path / "a" / folder, [("fox", 0)])
    assert len(index_of(tmp_path).names) == cameras


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ([("a", {"location": "7"}), ("a", {"location": "12"})], ["7", "12"]),
        ([("a", {"Site ID": "7"}), ("b", {"Site ID": "7"})], ["7/a", "7/b"]),
        ([("a", {"camera": "c1"}), ("b", {"camera": "c1"})], ["c1"]),
        ([("a", {"Station": s, "Camera": "1"}) for s in "xy"], ["x/1", "y/1"]),
        ([("a", {"locationID": "x", "deploymentID": d}) for d in "12"], ["1", "2"]),
        ([("a", {"camera": "NA", "camera_model": m}) for m in "12"], ["a"]),
    ],
)
def test_a_tables_columns_name_the_cameras(rows, names, tmp_path):
    shots = [Shot(str(tmp_path / folder / "1.jpg"), cells) for folder, cells in rows]
    index = CaptureIndex.of(shots, str(tmp_path))
    assert index.names == names
    assert any("--group-column" in warning for warning in index.warnings) == ("7/a" in names)


def test_a_tables_time_is_that_of_a_clips_start_or_of_one_frame():
    listed = [("a", 0, 0), ("a", 2, 0), ("b", 0, 0), ("b", 2, 2)]
    index = CaptureIndex.of(
        Shot(f"{name}.mp4#t={at}", {"time": f"2024-05-03 04:10:0{second}"})
        for name, at, second in listed
    )
    assert [index[n].time.second for n in range(4)] == [0, 2, 0, 2]


@pytest.mark.parametrize(
    ("zone", "clip", "last", "expected"),
    [
        (-5 * 3600, 4, False, "06:00:04"),  # a computer in another zone kept the card's dates
        (-5 * 3600, 7200, True, "08:00:00"),
        (-5 * 3600, 90_000, False, None),  # only the clip was saved again
        (None, 4, False, "06:00:04"),  # only the photos were
        (None, 90_000, True, None),
    ],
)
def test_a_clip_takes_its_files_date_where_the_photos_agree(
    zone, clip, last, expected, tmp_path, in_utc
):
    first, middle, third = write_card(tmp_path, [("fox", 0), ("fox", 1), ("fox", 3600)])
    middle.unlink()
    avi = write_clip(tmp_path / f"IMG_000{4 if last else 2}.AVI", [GREY] * 2)
    set_date(avi, clip + (zone or 0))
    for file, seconds in ((first, 2), (third, 3601)) if zone else ():
        set_date(file, seconds + zone)
    assert captures(index_of(tmp_path))[2 if last else 1][1] == (
        expected and f"2024-05-31 {expected}"
    )


def test_a_clock_that_goes_back_is_named(tmp_path):
    write_card(tmp_path / "a/100RECNX", [("fox", 0), ("fox", 9000)])
    write_card(tmp_path / "b", [("fox", 0)])
    assert not index_of(tmp_path).warnings
    write_card(tmp_path / "a/101RECNX", [("fox", -1e8)])
    (warning,) = index_of(tmp_path).warnings
    assert "101RECNX" in warning.partition("is dated before")[0]


def test_names_that_do_not_follow_the_clock_are_no_reset(tmp_path):
    write_card(
        tmp_path / "a", [("fox", 999.0 * n) for n in np.random.default_rng(0).permutation(60)]
    )
    (tmp_path / "b").mkdir()
    photo(tmp_path / "b/12310007.JPG", DateTimeOriginal="2023:12:31 23:00:00")
    photo(tmp_path / "b/01010008.JPG", DateTimeOriginal="2024:01:01 01:00:00")
    assert not index_of(tmp_path).warnings


def test_an_empty_input_has_an_empty_index():
    assert not CaptureIndex.of([]).has_times
