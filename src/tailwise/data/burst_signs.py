"""Whether the images seem to come in bursts, judged with no model from a sample of them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from tailwise.data.images import UnreadableImage, load_image, read_ahead
from tailwise.data.locations import open_image, parse
from tailwise.data.manifest import Entry

_PAIRS, _FEWEST_PAIRS = 100, 12
_RIVALS = 9  # images of the same class from elsewhere in its order
_RIVAL_DISTANCE = 12
_THUMBNAIL = (8, 8)
_SECONDS = 5
# By chance a neighbour beats nine rivals one time in ten.
_LIKELY = 0.35


class _Glimpse(NamedTuple):
    pixels: NDArray[np.float32]
    taken: datetime | None


def burst_warning(entries: list[Entry]) -> str:
    """Empty unless files that follow each other are often alike, or taken seconds apart."""
    by_class = defaultdict(list)
    for entry in sorted((e for e in entries if not e.group), key=_natural_order):
        by_class[entry.label].append(entry)
    pairs = [
        (members, at)
        for members in by_class.values()
        for at, (one, other) in enumerate(pairwise(members))
        if one.pixel_digest != other.pixel_digest or not one.pixel_digest
    ]
    random = np.random.default_rng(0)
    trials = []
    for members, at in (pairs[i] for i in random.permutation(len(pairs))[:_PAIRS]):
        # The same few rivals serve a whole class, so that few files are opened.
        spread = range(0, len(members), max(1, len(members) // (2 * _RIVALS)))
        rivals = [members[i].path for i in spread if abs(i - at) >= _RIVAL_DISTANCE][:_RIVALS]
        trials.append([members[at].path, members[at + 1].path, *rivals])
    paths = list(dict.fromkeys(path for trial in trials for path in trial))
    seen = dict(zip(paths, read_ahead(_glimpse, paths, 16), strict=True))

    timed, alike = [], []
    for trial in trials:
        if not ((one := seen[trial[0]]) and (other := seen[trial[1]])):
            continue
        others = [glimpse for path in trial[2:] if (glimpse := seen[path])]
        # A clock that was never set gives every image the same time.
        if one.taken and other.taken and not (others and others[-1].taken == one.taken):
            timed.append(abs((one.taken - other.taken).total_seconds()) <= _SECONDS)
        if len(others) == _RIVALS:
            gaps = [np.abs(glimpse.pixels - one.pixels).mean() for glimpse in (other, *others)]
            alike.append(gaps[0] < min(gaps[1:]))
    signs = {"were taken within seconds of it": timed, "look like it more than others do": alike}
    for sign, found in signs.items():
        if len(found) >= _FEWEST_PAIRS and np.mean(found) >= _LIKELY + 0.6 / len(found) ** 0.5:
            return (
                f"The images seem to come in bursts: in {sum(found)} of {len(found)} cases tried, "
                f"the files next to an image {sign}. A split that parts a burst gives too high a "
                "score. `tailwise train` looks for bursts itself and keeps each together; if you "
                "know them, give --group-column or --group-pattern."
            )
    return ""


def _natural_order(entry: Entry) -> list[str]:
    """Frame 9 comes before frame 10."""
    return [part.zfill(20) for part in re.split(r"(\d+)", entry.path.replace(os.sep, "\0"))]


def _glimpse(location: str) -> _Glimpse | None:
    try:
        small = load_image(location, 32).resize(_THUMBNAIL, Image.Resampling.BOX)
    except UnreadableImage:
        return None
    taken = None
    with (
        suppress(Exception),  # most files have no time, and a damaged one may raise anything
        open_image(parse(location)) as file,
        Image.open(file, formats=["JPEG"]) as image,
    ):
        written = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        taken = datetime.strptime(written, "%Y:%m:%d %H:%M:%S")
    return _Glimpse(np.asarray(small, np.float32), taken)
