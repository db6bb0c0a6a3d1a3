"""What a JPEG says of itself without being decoded."""

import hashlib
import re
from contextlib import suppress
from typing import IO, NamedTuple

from PIL import ExifTags, Image

from tailwise.data.capture.metadata import metadata_of_photo, read_metadata
from tailwise.data.capture.times import seconds_of
from tailwise.data.decoders.limits import MAX_PIXELS
from tailwise.data.paths import locations

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, re.compile(b"\xff\xd9")
# Comments, and every application segment but Adobe's, which names the colour space.
_METADATA = {0xFE, *range(0xE0, 0xF0)} - {0xEE}


class Header(NamedTuple):
    taken: float | None = None  # in seconds, by the camera's clock
    # The rest is only for a whole JPEG that is large enough to be decoded at reduced size.
    area: int = 0
    coded_digest: str = ""  # of the coded picture and its orientation, without other metadata
    ends_properly: bool = False


def read_header(location: str, min_side: int | None) -> Header:
    """Any other kind of file has only its time. The decoder says what is wrong with a file."""
    place = locations.parse(location)
    with (
        suppress(Exception),
        locations.open_image(place) as file,
        Image.open(file, formats=["JPEG"]) as photo,
    ):
        exif, area = photo.getexif(), photo.width * photo.height
        taken = seconds_of(time) if (time := metadata_of_photo(photo).time) else None
        if place.box or not min_side or min(photo.size) < 2 * min_side or area > MAX_PIXELS:
            return Header(taken)
        tables, scans = _coded(file)
        end = _END_OF_IMAGE.search(scans)  # a video may follow
        digest = hashlib.sha256(repr(exif.get(ExifTags.Base.Orientation, 1)).encode() + tables)
        digest.update(memoryview(scans)[: end.start() if end else None])
        return Header(taken, area, digest.hexdigest()[:32], bool(end))
    return Header(seconds_of(time) if (time := read_metadata(place).time) else None)


def _coded(file: IO[bytes]) -> tuple[bytes, bytes]:
    """The segments that decoding needs, and everything from the first scan on."""
    file.seek(2)
    tables = b""
    while (marker := file.read(4))[1] != _START_OF_SCAN:
        if marker[0] != 0xFF or (length := int.from_bytes(marker[2:])) < 2:
            raise ValueError("not a segment")
        segment = marker + file.read(length - 2)
        tables += b"" if marker[1] in _METADATA else segment
    return tables, file.read()
