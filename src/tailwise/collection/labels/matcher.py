"""Decides which images a label is about. Training, predicting and the page all ask here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tailwise.arrays import Indices
from tailwise.collection.labels.decisions import Decision
from tailwise.data.audit.scan import scan
from tailwise.data.manifest import Entry


class Identified(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def digest(self) -> str: ...


class Match(NamedTuple):
    numbers: tuple[int, ...] = ()
    by_path: bool = False  # and not only by content


def keys_of(images: Iterable[Entry]) -> Indices:
    """Hash each image's path, bytes and pixels, as three rows. What is unknown gives 0."""
    hashes = [(hash(e.path), hash(e.digest), hash(e.pixel_digest)) for e in images]
    return np.array(hashes, np.int64).reshape(-1, 3).T


class Files:
    """What each path holds now. A file is looked at once."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def at(self, paths: Sequence[str]) -> list[Entry]:
        new = [Entry(path, "") for path in dict.fromkeys(paths) if path not in self._entries]
        if new:
            scan(new, decoded_later=True, quiet=True)
        self._entries |= {entry.path: entry for entry in new}
        return [self._entries[path] for path in paths]

    def identify(self, wanted: Sequence[Identified]) -> list[Entry]:
        """Add the digests that their files give, where those still hold the same picture."""
        return [
            now if one.digest in ("", now.digest) else Entry(one.path, "", digest=one.digest)
            for one, now in zip(wanted, self.at([one.path for one in wanted]), strict=True)
        ]


class Matcher:
    """Finds a picture by its path while that still holds it, else by its bytes, else by pixels."""

    def __init__(self, keys: Indices, files: Files | None = None) -> None:
        """`keys` come from `keys_of`, so that a million images need no strings in memory."""
        self._keys, self._files = keys, files
        self._order = keys.argsort(1, kind="stable")
        self._sorted = np.take_along_axis(keys, self._order, 1)
        self._known: dict[tuple[str, str], Match] = {}

    def find(self, wanted: Sequence[Identified]) -> list[Match]:
        matches = [Match()] * len(wanted)
        for place, at in enumerate(self._having(0, [one.path for one in wanted])):
            digest = hash(wanted[place].digest)
            matches[place] = Match(tuple(n for n in at if digest in (0, self._keys[1, n])), True)
        for place, copies in enumerate(self._having(1, [one.digest for one in wanted])):
            matches[place] = matches[place] if matches[place].numbers else Match(copies)

        left = [place for place, match in enumerate(matches) if not match.numbers]
        left = [place for place in left if wanted[place].path and self._keys.size]
        now = (self._files or Files()).identify([wanted[place] for place in left])
        by_bytes = self._having(1, [entry.digest for entry in now])
        by_pixels = self._having(2, [entry.pixel_digest for entry in now])
        for place, copies, alike in zip(left, by_bytes, by_pixels, strict=True):
            matches[place] = Match(copies or alike)
        return matches

    def subjects(self, decisions: Sequence[Decision]) -> list[Match]:
        """Find what each decision is about, and remember that for the next call.

        A row that only leaves out a path says nothing of that picture's copies.
        """
        known = self._known
        new = [one for one in decisions if (one.path, one.digest) not in known]
        known |= zip(((one.path, one.digest) for one in new), self.find(new), strict=True)
        return [
            match
            if (match := known[one.path, one.digest]).by_path or one.digest or one.label
            else Match()
            for one in decisions
        ]

    def _having(self, kind: int, texts: Sequence[str]) -> list[tuple[int, ...]]:
        hashes, order = np.array([*map(hash, texts)], np.int64), self._order[kind]
        starts = self._sorted[kind].searchsorted(hashes)
        ends = np.where(hashes == 0, starts, self._sorted[kind].searchsorted(hashes, "right"))
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [tuple(order[start:end].tolist()) if end > start else () for start, end in spans]
