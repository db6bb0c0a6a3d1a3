"""The files that a name fits: as it is written, loosely, or anywhere below a folder."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tailwise.data.decoders.video import is_clip
from tailwise.data.formats.split_names import split_in
from tailwise.data.images import SUFFIXES
from tailwise.data.paths.walking import Parts, Walk

_LEADING_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)")


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def loose(name: str) -> str:
    """What is left of a name once Windows has ignored its case and Excel dropped its zeros."""
    return _LEADING_ZEROS.sub("", composed(name).casefold())


def parts_of(name: str) -> Parts:
    """Its folders and its file. A path that starts at the top has "" first."""
    first, *others = re.split(r"[/\\]", composed(name))
    return tuple(part for part in (first, *filter(None, others)) if part != ".")


class FileIndex:
    def __init__(self, root: str) -> None:
        self.root = root
        self._listings: dict[str, dict[str, list[str]]] = {}

    def joined(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def named(self, name: str) -> list[str]:
        """The files of this very name; for an id with no extension, the images that it begins."""
        found = []
        # On most systems a backslash may be part of a name.
        for written in dict.fromkeys((name.replace("\\", "/"), name)):
            forms = (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD")))
            paths = map(self.joined, dict.fromkeys(forms))
            found.append(next((p for p in paths if os.path.exists(p) and not os.path.isdir(p)), ""))
        if any(found) or name.lower().endswith(SUFFIXES):
            return [path for path in dict.fromkeys(found) if path]
        folder, stem = os.path.split(self.joined(name.replace("\\", "/")))
        files = (
            file for file in self._listing(folder).get(loose(stem), ()) if _is_called(file, stem)
        )
        return _photos_first(filter(os.path.isfile, (os.path.join(folder, f) for f in files)))

    def fitting(self, parts: Parts) -> list[str]:
        """The files that differ from a path only in letter case and leading zeros, if at all."""
        places = [self.root]
        for part in parts:
            if part in ("", ".."):
                places = [os.path.dirname(place) if part else os.sep for place in places]
                continue
            found = [(p, name) for p in places for name in self._listing(p).get(loose(part), ())]
            exact = [(place, name) for place, name in found if _is_called(name, part)]
            if not (places := [os.path.join(*one) for one in exact or found]):
                break
        return _photos_first(filter(os.path.isfile, places))

    def below(self, parts: Parts, splits: tuple[str, ...]) -> list[str]:
        """The images whose paths end so, from the folder of the first of `splits` that has any."""
        *folders, last = parts
        ending = [
            found
            for found in self._everything.get(loose(last), ())
            if [*map(loose, found[-len(parts) : -1])] == [*map(loose, folders)]
        ]
        exact = [f for f in ending if all(map(_is_called, f[-len(parts) :], parts))]
        by_split = defaultdict(list)
        for found in exact or ending:
            named = next((s for name in found[: -len(parts)] if (s := split_in(name)[0])), "")
            by_split[named].append(os.path.join(self.root, *found))
        for likely in filter(None, splits):
            if by_split[likely]:
                return _photos_first(by_split[likely])
        # The training folder may hold every image, but a held-out one never holds training images.
        allowed = ("",) if next(filter(None, splits[:2]), "") == "train" else list(by_split)
        return _photos_first(file for named in allowed for file in by_split[named])

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = listing = defaultdict[str, list[str]](list)
            with suppress(OSError, ValueError):
                for name in sorted(os.listdir(folder)):
                    for key in _keys(name):
                        listing[key].append(name)
        return self._listings[folder]

    @cached_property
    def _everything(self) -> dict[str, list[Parts]]:
        found = defaultdict(list)
        for parts in Walk(Path(self.root)):
            for key in _keys(parts[-1]):
                found[key].append(parts)
        return found


def _photos_first(files: Iterable[str]) -> list[str]:
    """A name with no extension means the photo, if a camera saved a clip beside it."""
    found = list(files)
    return [file for file in found if not is_clip(file)] or found


def _names(file: str) -> set[str]:
    """An image may be named without its extension."""
    return {file, os.path.splitext(file)[0]} if file.lower().endswith(SUFFIXES) else {file}


def _keys(file: str) -> set[str]:
    return set(map(loose, _names(file)))


def _is_called(file: str, name: str) -> bool:
    return composed(name) in _names(composed(file))
