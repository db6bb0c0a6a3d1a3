"""The masks and thumbnails that data sets keep beside their images."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tailwise.data.cache.memo import Memo
from tailwise.data.decoders.video import is_clip
from tailwise.data.images import UnreadableImage, load_image, read_ahead
from tailwise.data.paths.locations import stamp
from tailwise.data.paths.walking import Parts

MASK = "the mask or thumbnail of another image"
_WORD = r"masks?|seg|segmentations?|gt|ground[ _-]?truths?|thumbs?|thumbnails?"
_IN_NAME = re.compile(rf"(?:(?:{_WORD})[ _.-](.+))|(?:(.+?)[ _.-](?:{_WORD})(?:[ _.-]?\d+)?)")
_FOLDER = re.compile(rf"{_WORD}|labels|annotations|segmentation(?:class|object)(?:aug|png)?")
_IMAGE_FOLDERS = ("images", "image", "img", "imgs", "jpegimages")
_SAMPLE_SIDE, _MOST_COLOURS = 128, 256


class _Tones(NamedTuple):
    colours: int
    entropy: float  # of the colours, in bits
    elongation: float  # the longer side over the shorter


def masks_among(root: Path, files: Sequence[Parts]) -> set[Parts]:
    """The files that are another's mask or thumbnail, told by their names or by their pixels."""
    named = _named_as_masks(files)
    return named | set(_flat_namesakes(root, [parts for parts in files if parts not in named]))


def _flat_namesakes(root: Path, files: Sequence[Parts]) -> Iterator[Parts]:
    """Of `7.jpg` and `7.png`, one is a mask if it is a few flat colours and the other is not."""
    namesakes = defaultdict[Parts, list[Parts]](list)
    for parts in files:
        namesakes[*parts[:-1], _stem(parts)].append(parts)
    shared = ([p for p in own if not is_clip(p[-1])] for own in namesakes.values() if own[1:])
    sets = [{os.path.join(root, *parts): parts for parts in own} for own in shared if own[1:]]
    tones = _tones_of([path for own in sets for path in own]) if sets else {}
    for own in sets:
        readable = [path for path in own if path in tones]
        for path in readable:
            if any(_is_mask_of(tones[path], tones[other]) for other in readable):
                yield own[path]


def _is_mask_of(mask: _Tones, photo: _Tones) -> bool:
    # A resized mask is still black and white, which a drawing that shares a number seldom is.
    fits = math.isclose(mask.elongation, photo.elongation, rel_tol=0.02) or mask.colours <= 2
    return fits and mask.colours <= _MOST_COLOURS and 2 * mask.entropy < photo.entropy


def _tones_of(paths: list[str]) -> dict[str, _Tones]:
    memo, stamps = Memo("tones"), {path: stamp(path) for path in paths}
    known = {path: _Tones(*facts) for path, facts in memo.recall(stamps).items()}
    new = [path for path in paths if path not in known]
    learnt = {p: own for p, own in zip(new, read_ahead(_measure, new, 16), strict=True) if own}
    memo.remember([(path, stamps[path] or "", own) for path, own in learnt.items()])
    return known | learnt


def _measure(path: str) -> _Tones | None:
    try:
        image = load_image(path, _SAMPLE_SIDE)
    except UnreadableImage:
        return None
    sample = image.resize((_SAMPLE_SIDE, _SAMPLE_SIDE), Image.Resampling.NEAREST)
    _, counts = np.unique(np.asarray(sample) @ [1 << 16, 1 << 8, 1], return_counts=True)
    shares = counts / counts.sum()
    return _Tones(len(counts), float(-shares @ np.log2(shares)), max(image.size) / min(image.size))


def _named_as_masks(files: Sequence[Parts]) -> set[Parts]:
    """Those that are called so, and whose image is there too. A class may be called mask."""
    stems = defaultdict[Parts, set[str]](set)
    for parts in files:
        stems[_lowered(parts[:-1])].add(_stem(parts))
    places = {folder: _pictured_in(folder) for folder in stems}
    # One folder for those of every class. Classes that each count from 0 share their names too.
    owners = Counter(stem for own in stems.values() for stem in own)
    apart = {
        folder
        for folder, own in stems.items()
        if folder and folder[-1].endswith("s") and _FOLDER.fullmatch(folder[-1])
        if all(owners[stem] == 2 for stem in own)
        and not any(own <= stems[f] for f in stems if f != folder)
    }

    def is_mask(parts: Parts) -> bool:
        folder, stem = _lowered(parts[:-1]), _stem(parts)
        if (image := _without_word(stem)) in stems[folder] or folder in apart:
            return True
        return any({stem, image} & stems.get(other, set()) for other in places[folder])

    return set(filter(is_mask, files))


def _pictured_in(folder: Parts) -> list[Parts]:
    """Where the images would be, if this is a folder of masks."""
    places = []
    for level, name in enumerate(folder):
        above, below = folder[:level], folder[level + 1 :]
        if _FOLDER.fullmatch(name):
            places += [(*above, other, *below) for other in _IMAGE_FOLDERS] + [above + below]
        elif (plain := _without_word(name)) and level and plain == above[-1]:
            places.append((*above, plain, *below))  # Trout/Trout GT, beside Trout/Trout
    return [place for place in places if place]


def _without_word(name: str) -> str | None:
    return found[1] or found[2] if (found := _IN_NAME.fullmatch(name)) else None


def _stem(parts: Parts) -> str:
    return os.path.splitext(parts[-1])[0].lower()


def _lowered(parts: Parts) -> Parts:
    return tuple(map(str.lower, parts))
