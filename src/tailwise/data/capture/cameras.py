"""Says which camera an image is from. Nothing else decides this."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tailwise.data.capture.times import column_name
from tailwise.data.groups.group_rule import GroupRule

# A camera starts a new folder, such as 101RECNX or 101_BTCF, whenever its file numbers run out.
# Some keep their clips in a folder beside that of their photos.
_CARD_FOLDERS = re.compile(
    r"[/\\](?:(?i:DCIM)(?:[/\\](?:\d{3}\w{0,5}|(?i:photos?|movies?|videos?)))?"
    r"|[1-9]\d\d(?:[A-Z][A-Z\d_]{4}|_[A-Z]{4}))$"
)
_ID = "(id|name|code|number|no)?"
_CAMERA_COLUMNS = [re.compile(f"deployment{_ID}"), re.compile(f"(cam|camera|cameratrap|trap){_ID}")]
_SITE_COLUMNS = [re.compile(f"(location|station|site|place){_ID}")]


class Source(NamedTuple):
    """Where an image came from. Two images are of one camera only if all of this agrees."""

    named: tuple[str, ...]  # by a table's columns of deployments and cameras
    group: str
    sites: tuple[str, ...]  # a site may have several cameras
    folder: str  # empty if the input names the camera, or gives a group

    @classmethod
    def of(cls, file: str, cells: Mapping[str, Any], group: str = "") -> "Source":
        """Take a `group` only if the input's groups are cameras."""
        named, sites = (
            tuple(filter(None, (rule.of("", "", cells) for rule in rules)))
            for rules in _rules(tuple(cells))
        )
        folder = "" if named or group else camera_folder(file)
        return cls(named, group, () if group else sites, folder)


def camera_folder(file: str) -> str:
    """Find the folder that holds all the files of a camera's card."""
    return _CARD_FOLDERS.sub("", os.path.dirname(file))


def camera_names(cameras: Sequence[tuple[Source, str]], root: str) -> list[str]:
    """Name each pair of a source and a body, saying more only where two would share a name."""
    short, full = [], []
    for (named, group, sites, folder), body in cameras:
        below = _folder_name(folder, root) if folder else ""
        short.append(next(filter(None, (*named, group, *sites, below)), "1"))
        full.append("/".join(dict.fromkeys(filter(None, (group, *sites, below, *named, body)))))
    uses = Counter(short)
    return [a if uses[a] == 1 else b or a for a, b in zip(short, full, strict=True)]


def parted_site_warning(sources: Sequence[Source]) -> list[str]:
    """Warn if one site's images are taken for several cameras only because of their folders."""
    folders = Counter(source.sites for source in sources if source.sites and source.folder)
    return [
        f"The images of '{sites[0]}' are in {count:,} folders, which are taken as {count:,} "
        "cameras. If they are one camera, name its column with --group-column."
        for sites, count in folders.most_common(1)
        if count > 1
    ]


def _folder_name(folder: str, root: str) -> str:
    below = folder.removeprefix(os.path.join(root, "")) if len(folder) > len(root) else ""
    return below.replace(os.sep, "/") or os.path.basename(folder)


@lru_cache(64)
def _rules(columns: tuple[str, ...]) -> list[list[GroupRule]]:
    """Pick the columns that name cameras, and those that name sites."""
    return [
        [GroupRule("column", c) for p in patterns for c in columns if p.fullmatch(column_name(c))]
        for patterns in (_CAMERA_COLUMNS, _SITE_COLUMNS)
    ]
