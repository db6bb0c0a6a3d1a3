"""Where an image is, as one string, and what identifies its content.

Every stage after reading knows an image by its location alone, and opens it only through this
module and `images`.
"""

import hashlib
import os
import stat
from contextlib import suppress
from typing import NamedTuple


class Identity(NamedTuple):
    digest: str  # of the image's bytes
    key: str  # of its features: the digest, and the revision of the decoder that reads it


def file_of(location: str) -> str:
    """The file that holds the image."""
    return location


def stamp(location: str) -> str | None:
    """A cheap sign of change. None unless the image is in a regular file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(file_of(location))).st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return None


def identify(location: str) -> Identity:
    """Reads the image's bytes, and raises OSError if it cannot."""
    with open(location, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return Identity(digest, digest)
