"""Pairs images with the files that have their names, such as `1.xml` for `1.jpg`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from tailwise.data.decoders.video import is_clip
from tailwise.data.images import SUFFIXES
from tailwise.data.paths.file_index import composed
from tailwise.data.paths.walking import Parts

# All that tells `train/images` from `train/labels`, or `JPEGImages` from `Annotations`.
_CONTENTS = re.compile(
    r"images?|imgs?|photos?|pictures?|jpe?g|png|labelme|labels?|ann(ot(ation)?)?s?"
    r"|xmls?|jsons?|txts?|yolo|voc(?!\d)|[\W_]"
)

Pairs = dict[Parts, Parts]  # each image's file


def namesakes(images: Sequence[Parts], others: Sequence[Parts]) -> dict[str, Pairs]:
    """For each extension among `others`, the images that have such a file."""
    by_suffix = defaultdict[str, list[Parts]](list)
    stems = {stem_of(parts[-1]) for parts in images} if others else set()
    for parts in others:
        if stem_of(parts[-1]) in stems:
            by_suffix[os.path.splitext(parts[-1])[1].lower()].append(parts)
    return {suffix: _paired(images, files) for suffix, files in by_suffix.items()}


def stem_of(name: str) -> str:
    """The same for `a.JPG`, `a.xmp` and `a.jpg.xmp`."""
    stem = os.path.splitext(composed(name).lower())[0]
    return os.path.splitext(stem)[0] if stem.endswith(SUFFIXES) else stem


def names_contents(folder: str) -> bool:
    """Whether a folder's name only says what kind of file it holds, as `JPEGImages` does."""
    return bool(folder) and not _mirrored((folder,))


def _paired(images: Sequence[Parts], files: list[Parts]) -> Pairs:
    """A file lies beside its image, in a folder that mirrors the image's, or else anywhere."""
    pairs: Pairs = {}
    for place in (tuple, _mirrored, _anywhere):
        if not files or (place is _anywhere and 2 * len(pairs) > len(images)):
            break
        waiting = _by_name([parts for parts in images if parts not in pairs], place)
        for key, own in _by_name(files, place).items():
            found = waiting.get(key, [])
            found = [parts for parts in found if not is_clip(parts[-1])] or found
            # Every camera has an IMG_0001, so a name alone must leave no choice.
            if len(own) == 1 or place is not _anywhere:
                pairs |= dict.fromkeys(found if len({p[:-1] for p in found}) == 1 else (), own[0])
        taken = set(pairs.values())
        files = [parts for parts in files if parts not in taken]
    return pairs


def _by_name(
    files: Sequence[Parts], place: Callable[[Parts], Hashable]
) -> dict[Hashable, list[Parts]]:
    places = {folder: place(folder) for folder in {parts[:-1] for parts in files}}
    found = defaultdict[Hashable, list[Parts]](list)
    for parts in files:
        found[places[parts[:-1]], stem_of(parts[-1])].append(parts)
    return found


def _mirrored(folder: Parts) -> Parts:
    return tuple(filter(None, (_CONTENTS.sub("", name.lower()) for name in folder)))


def _anywhere(folder: Parts) -> Parts:
    return ()
