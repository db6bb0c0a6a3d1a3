"""From a name in a table to the file that it means, whichever tool or system wrote it."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from tailwise.console import some_of
from tailwise.data.images import SUFFIXES
from tailwise.data.locations import parse
from tailwise.data.split_names import split_in
from tailwise.data.walking import Parts, Walk
from tailwise.errors import TailwiseError

ADDRESS = re.compile(r"[a-z][a-z0-9]+://", re.IGNORECASE)
_ELSEWHERE = re.compile(rf"{ADDRESS.pattern}|[/\\]|[a-z]:[/\\]", re.IGNORECASE)
# Label Studio serves local files under the first, and puts a random prefix on what is uploaded.
_LOCAL_FILE = re.compile(r".*/data/local-files/?\?d=(.*)")
_UPLOAD = re.compile(r"(?:.*/)?data/(upload/(?:\d+/)?(?:[0-9a-f]{8}-)?([^/]+))")
_MOST_FOLDERS_DROPPED = 16


def locate(root: str, cell: str) -> str:
    """The location that a path or a location in a table means."""
    return Finder(root)(cell)


class Finder:
    """`likely` are the splits in whose folders to look first, where several have a name."""

    def __init__(self, root: str, likely: tuple[str, ...] = ()) -> None:
        self.root, self._likely = root, likely
        self.remark = ""  # what it had to assume
        self._dropped = 0
        self._below: dict[str, list[Parts]] | None = None
        self._stems: dict[str, dict[str, list[str]]] = {}

    def __call__(self, cell: str, split: str = "") -> str:
        """Where a file is missing, the place where it was expected."""
        if not (name := cell.strip()):
            return ""
        if "\\" not in name and os.path.isfile(path := self._joined(name)):
            return path
        if "#" in name and not self._existing(name) and (place := parse(name)).file != name:
            return str(place._replace(file=self(place.file, split)))
        return self._found(name, split) or self._joined(name.replace("\\", "/"))

    def count(self, cells: Sequence[str]) -> int:
        """How many different files these names lead to."""
        return len({file for cell in cells if os.path.isfile(file := parse(self(cell)).file)})

    def adapt(self, cells: Sequence[str], search: bool) -> None:
        """If most of a sample is missing, see whether the files have moved or lie deeper."""
        cells = list(dict.fromkeys(parse(cell).file for cell in cells if cell.strip()))
        if 2 * self.count(cells) >= len(cells):
            return
        if any(_ELSEWHERE.match(cell) for cell in cells):
            for self._dropped in range(1, _MOST_FOLDERS_DROPPED):
                if 2 * self.count(cells) > len(cells):
                    self.remark = f"paths taken from {self.root}"
                    return
            self._dropped = 0
        if search:
            self._below = defaultdict(list)
            for parts in Walk(Path(self.root)):
                name = unicodedata.normalize("NFC", parts[-1])
                for key in {name, os.path.splitext(name)[0]}:
                    self._below[key].append(parts)
            self.remark = f"files found by name below {self.root}"

    def better_root(self, cells: Sequence[str]) -> str:
        """A neighbouring folder where most of these names are, for the advice to give."""
        folders = [os.path.dirname(self.root)]
        with suppress(OSError), os.scandir(self.root) as listing:
            folders += sorted(child.path for child in listing if child.is_dir())[:100]
        return next((f for f in folders if 2 * Finder(f).count(cells) > len(cells)), "")

    def _found(self, name: str, split: str) -> str:
        for spelling in self._spellings(name):
            if fitting := self._existing(spelling) or self._completed(spelling):
                return _only(name, fitting)
        return _only(name, self._searched(name, split)) if self._below else ""

    def _spellings(self, name: str) -> Iterator[str]:
        yield name
        if not _ELSEWHERE.match(name):
            return
        if local := _LOCAL_FILE.fullmatch(name):
            yield (name := unquote(local[1]))
            yield f"/{name}"
        elif upload := _UPLOAD.fullmatch(name):
            stored, original = map(unquote, upload.groups())
            yield from (stored, f"media/{stored}", os.path.basename(stored), original)
        elif ADDRESS.match(name):
            name = unquote(name.partition("?")[0])
            if name.startswith("file://"):
                yield name.removeprefix("file://")
        if self._dropped:
            yield "/".join([part for part in re.split(r"[/\\]", name) if part][self._dropped :])

    def _existing(self, name: str) -> list[str]:
        found = []
        # On most systems a backslash may be part of a name.
        for written in dict.fromkeys((name.replace("\\", "/"), name)):
            forms = (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD")))
            paths = map(self._joined, dict.fromkeys(forms))
            found.append(next((p for p in paths if os.path.exists(p) and not os.path.isdir(p)), ""))
        return [path for path in dict.fromkeys(found) if path]

    def _completed(self, name: str) -> list[str]:
        """The images that an id with no extension fits."""
        if name.lower().endswith(SUFFIXES):
            return []
        folder, stem = os.path.split(self._joined(name.replace("\\", "/")))
        if folder not in self._stems:
            stems = self._stems[folder] = defaultdict[str, list[str]](list)
            with suppress(OSError, ValueError):
                for file in sorted(os.listdir(folder)):
                    if file.lower().endswith(SUFFIXES):
                        stems[unicodedata.normalize("NFC", os.path.splitext(file)[0])].append(file)
        files = self._stems[folder].get(unicodedata.normalize("NFC", stem), ())
        return [os.path.join(folder, file) for file in files]

    def _searched(self, name: str, split: str) -> list[str]:
        """The files whose paths end in the name, less those in another split's folder."""
        assert self._below is not None
        if upload := _UPLOAD.fullmatch(name):
            name = unquote(os.path.basename(name))
            name = name if name in self._below else unquote(upload[2])
        *folders, last = os.path.normpath(name.replace("\\", "/")).split(os.sep)
        by_split = defaultdict(list)
        for parts in self._below.get(unicodedata.normalize("NFC", last), ()):
            above = parts[: len(parts) - 1 - len(folders)]
            if list(parts[len(above) : -1]) == folders:
                named = next((s for folder in above if (s := split_in(folder)[0])), "")
                by_split[named].append(os.path.join(self.root, *parts))
        for likely in filter(None, (split, *self._likely)):
            if by_split[likely]:
                return by_split[likely]
        # The training folder may hold every image, but a held-out one never holds training images.
        allowed = ("",) if (split or "".join(self._likely[:1])) == "train" else list(by_split)
        return [file for named in allowed for file in by_split[named]]

    def _joined(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))


def _only(name: str, files: list[str]) -> str:
    if len(files) > 1:
        raise TailwiseError(
            f"More than one file fits '{name}': {some_of(files)}. Give --root the one folder that "
            "is meant, write the whole path with its extension, or rename a file."
        )
    return "".join(files)
