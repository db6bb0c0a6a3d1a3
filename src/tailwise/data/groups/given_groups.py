"""Which images belong together: from a column, from their paths, or from their headers."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tailwise.config import DataOptions
from tailwise.console import counted
from tailwise.data.decoders import dicom
from tailwise.data.decoders.video import is_clip
from tailwise.data.manifest import Entry, clean_text
from tailwise.data.paths.locations import Location, file_of, open_image, whole_of
from tailwise.data.paths.walking import may_be_dicom
from tailwise.errors import TailwiseError


class Grouping:
    def __init__(self, options: DataOptions, root: str) -> None:
        if options.group_pattern and options.named_group_column:
            raise TailwiseError("--group-column and --group-pattern both give groups. Keep one.")
        try:
            self._pattern = re.compile(options.group_pattern) if options.group_pattern else None
        except (re.error, RecursionError, OverflowError) as error:
            raise TailwiseError(
                f"--group-pattern is not a regular expression ({error}). For example, '([^/]+)_' "
                "finds what comes before the last _ in a name."
            ) from error
        self._root = os.path.join(root, "")

    def of(self, location: str, cell: str = "", original_name: str = "") -> str:
        """`cell` is the group that the format gives, if any."""
        file = file_of(location)
        if not self._pattern:
            return clean_text(cell) or _patient(file)
        # The folders above DATA would match by chance, so they are tried last.
        for path in (original_name or file.removeprefix(self._root), file):
            if match := self._pattern.search(clean_text(path.replace(os.sep, "/"))):
                return "/".join(match.groups("") or [match[0]])
        return ""

    def warnings(self, grouped: int, total: int, example: str) -> Iterator[str]:
        """`example` is a location that got no group."""
        if not self._pattern or grouped == total:
            return
        example = file_of(example).removeprefix(self._root)
        if not grouped:
            raise TailwiseError(
                f"--group-pattern {self._pattern.pattern} matches no path. Write one that finds "
                f"the group in a path such as '{example}'."
            )
        yield (
            f"--group-pattern does not match {counted(total - grouped, 'path')}, such as "
            f"'{example}'. Those images belong to no group."
        )


def tie_crops(entries: Sequence[Entry], root: str) -> None:
    """Give an image's boxes, or a clip's frames, a common group, joining theirs if they differ."""
    frames: dict[str, list[Entry]] = {}
    for entry in entries:
        if (whole := whole_of(entry.path)) != entry.path:
            frames.setdefault(whole, []).append(entry)
    # Phones and trail cameras save a photo and a clip of one moment under one name.
    clips = {os.path.splitext(whole)[0]: whole for whole in frames if is_clip(whole)}
    for entry in entries if frames else ():
        if entry.path in frames:
            frames[entry.path].append(entry)
        elif (clip := clips.get(os.path.splitext(file := file_of(entry.path))[0], file)) != file:
            frames[clip].append(entry)
    joined: dict[str, str] = {}

    def final(group: str) -> str:
        while group in joined:
            group = joined[group]
        return group

    for frame, crops in frames.items():
        named = dict.fromkeys(final(crop.group) for crop in crops if crop.group)
        first, *others = named or [frame.removeprefix(os.path.join(root, ""))]
        joined |= dict.fromkeys(others, first)
        for crop in crops if len(crops) > 1 else ():
            crop.group = crop.group or first
    for entry in entries if joined else ():
        entry.group = final(entry.group)


def _patient(file: str) -> str:
    if may_be_dicom(file):
        with suppress(OSError, ValueError), open_image(Location(file)) as opened:
            return clean_text(dicom.patient(opened))
    return ""
