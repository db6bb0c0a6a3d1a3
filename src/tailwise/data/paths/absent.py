"""Why a file's content is not on this computer, though its name is."""

import os
from pathlib import Path

BROKEN_LINK = "a link to a place that is not there"
PLACEHOLDER = "a cloud placeholder, not downloaded"
LFS_POINTER = "a Git LFS pointer; fetch the file itself with `git lfs pull`"
# Of iCloud, Nextcloud, ownCloud and odrive.
PLACEHOLDER_SUFFIXES = (".icloud", ".nextcloud", ".owncloud", ".cloud", ".cloudf")
START_BYTES = 64
_STAND_INS = {
    (b"version https://git-lfs", b"version https://hawser"): LFS_POINTER,
    (b"/annex/objects/",): "a git-annex pointer; fetch the file itself with `git annex get`",
    (b"<!doctype html", b"<html"): "a web page in place of the file; download it again",
}


def stand_in(start: bytes) -> str:
    """What a file is in place of its content, from its first bytes; empty for any other."""
    start = start.lstrip().lower()
    return next((cause for marks, cause in _STAND_INS.items() if start.startswith(marks)), "")


def why_missing(file: str) -> str:
    """The reason to give for a path that leads to no file."""
    folder, name = os.path.split(file)
    stubs = (f".{name}.icloud", *(name + suffix for suffix in PLACEHOLDER_SUFFIXES))
    if any(os.path.lexists(os.path.join(folder, stub)) for stub in stubs):
        return PLACEHOLDER
    nearest = next((p for p in (Path(file), *Path(file).parents) if os.path.lexists(p)), None)
    return BROKEN_LINK if nearest and not os.path.exists(nearest) else "file not found"
