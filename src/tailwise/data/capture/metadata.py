"""Reads what one file says of its own capture: the time, and the body of the camera."""

import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import IO, NamedTuple

from PIL import ExifTags, Image

from tailwise.data import images
from tailwise.data.capture.times import parse_time
from tailwise.data.decoders import video
from tailwise.data.paths import locations

# How each kind of Reconyx maker note starts, then the offset, layout and order of its time, and
# the offset and encoding of its serial number: exiftool.org/TagNames/Reconyx.html.
_RECONYX = {
    b"\x01\xf1": (22, "<6H", (5, 3, 4, 2, 1, 0), 42, "utf-16-le"),  # HyperFire
    b"RECONYXH2\0": (62, "<6H", (5, 4, 3, 2, 1, 0), 126, "utf-16-le"),  # HyperFire 2
    b"RECONYXUF\0": (59, "<5BH", (5, 4, 3, 2, 1, 0), 75, "ascii"),  # UltraFire
}
_SERIAL_BYTES = 30


class Metadata(NamedTuple):
    """What a camera wrote into a file."""

    time: datetime | None = None  # by the camera's clock; with a zone only if one is recorded
    body: str = ""  # the camera's model and serial number, as far as the file gives them


def read_metadata(place: locations.Location) -> Metadata:
    """Read a photo's or a clip's metadata. A damaged file has none, and the decoder says why."""
    if place.row is None:
        with suppress(Exception), locations.open_image(place) as file:
            if not video.is_clip(place.file):
                with Image.open(file, formats=images.PILLOW_FORMATS) as photo:
                    return metadata_of_photo(photo)
            if start := _start_of_clip(file):
                return Metadata(start + timedelta(seconds=place.time or 0))
    return Metadata()


def metadata_of_photo(photo: Image.Image) -> Metadata:
    """Read an open image's EXIF, without decoding it."""
    if photo.format == "PNG" and "exif" not in photo.info:  # Pillow would decode it to look further
        return Metadata()
    exif, tags = photo.getexif(), ExifTags.Base
    details = exif.get_ifd(ExifTags.IFD.Exif)
    clock, note = str(details.get(tags.DateTimeOriginal))[:19], details.get(tags.MakerNote)
    time = parse_time(f"{clock}{details.get(tags.OffsetTimeOriginal, '')}") or parse_time(clock)
    noted = _reconyx(note) if isinstance(note, bytes) else Metadata()
    names = exif.get(tags.Model, ""), details.get(tags.BodySerialNumber) or noted.body
    return Metadata(time or noted.time, " ".join(str(name).strip("\0 ") for name in names).strip())


def _reconyx(note: bytes) -> Metadata:
    for start, (time_at, layout, order, serial_at, encoding) in _RECONYX.items():
        if note.startswith(start):
            serial = note[serial_at : serial_at + _SERIAL_BYTES].decode(encoding, "ignore")
            body = serial.partition("\0")[0]
            for either in (layout, layout.replace("<", ">")):  # some firmware swaps the bytes
                with suppress(struct.error, ValueError):
                    numbers = struct.unpack_from(either, note, time_at)
                    year, month, day, hour, minute, second = (numbers[at] for at in order)
                    return Metadata(datetime(year, month, day, hour, minute, second), body)
            return Metadata(None, body)
    return Metadata()


def _start_of_clip(file: IO[bytes]) -> datetime | None:
    tags = video.tags(file)
    if local := parse_time(tags.get("com.apple.quicktime.creationdate")):
        return local
    if not (time := parse_time(tags.get("creation_time")) or parse_time(tags.get("date"))):
        return None
    if "com.android.version" not in tags:
        # Trail cameras write their own clock here, though the format says that it is UTC.
        return time.replace(tzinfo=None, microsecond=0)
    zoned = parse_time(f"{time:%F %T}{tags.get('com.samsung.android.utc_offset', '')}")
    return time.replace(tzinfo=UTC).astimezone((zoned and zoned.tzinfo) or UTC)
