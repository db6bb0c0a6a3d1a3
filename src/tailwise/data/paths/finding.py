"""From a name in a table to the file that it means, whichever tool or system wrote it.

A name that leads to no file as it is written may be guessed at. A guess is dropped if another row
has as good a claim to its file, so two different rows never become one picture.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tailwise.console import counted, some_of
from tailwise.data.paths.file_index import FileIndex, parts_of
from tailwise.data.paths.locations import parse
from tailwise.data.paths.moves import moved_folders
from tailwise.data.paths.walking import Parts
from tailwise.errors import TailwiseError

ADDRESS = re.compile(r"[a-z][a-z0-9]+://", re.IGNORECASE)
# Label Studio serves local files under the first, and puts a random prefix on what is uploaded.
_LOCAL_FILE = re.compile(r".*/data/local-files/?\?d=(.*)")
_UPLOAD = re.compile(r"(?:.*/)?data/(upload/(?:\d+/)?(?:[0-9a-f]{8}-)?([^/]+))")
_LOOSELY = "found apart from letter case or leading zeros"


class Mention(NamedTuple):
    """What a row says of its file."""

    name: str
    split: str = ""
    aliases: tuple[str, ...] = ()  # what a downloaded copy may be called, the surest first


class _Guess(NamedTuple):
    rank: int  # the lower, the better the claim
    files: list[str]
    how: str


Mentions = Callable[[], Iterable[Mention]]


class Finder:
    """The files of one table, whose rows `mentions` gives any number of times.

    With `search`, files may lie anywhere below `root`, first in the folders of the `likely` splits.
    Relative paths may start from one of `other_starts` instead, or from a `renamed` folder.
    """

    def __init__(
        self,
        root: str,
        mentions: Mentions = tuple,
        *,
        search: bool = False,
        likely: tuple[str, ...] = (),
        other_starts: Sequence[str] = (),
        renamed: bool = False,
    ) -> None:
        self.root, self._index, self._mentions = root, FileIndex(root), mentions
        self._search, self._likely = search, likely
        self._other_starts, self._renamed = other_starts, renamed
        self._guessed: dict[tuple[str, str], str] | None = None
        self.remarks: list[str] = []  # what it had to assume, once a row has needed that
        self.warnings: list[str] = []

    def __call__(self, cell: str, split: str = "") -> str:
        """Where a file is missing, the place where it was expected."""
        if not (name := cell.strip()):
            return ""
        if (file := self._file_in(name)) != name:
            return str(parse(name)._replace(file=self(file, split)))
        if named := self._named(name):
            return named
        if self._guessed is None:
            self._guessed = self._guess_all()
        return self._guessed.get((name, split)) or self._index.joined(name.replace("\\", "/"))

    @staticmethod
    def share(finders: Sequence["Finder"]) -> None:
        """Tables that are read together, from one root, compete for its files."""
        by_root = defaultdict(list)
        for finder in finders:
            by_root[finder.root].append(finder._mentions)
        for finder in finders:
            if len(rows := by_root[finder.root]) > 1:
                finder._mentions = lambda rows=rows: chain.from_iterable(r() for r in rows)  # type: ignore[misc]
                finder._guessed = None

    def _file_in(self, name: str) -> str:
        return parse(name).file if "#" in name and not self._index.named(name) else name

    def _named(self, name: str) -> str:
        if "\\" not in name and os.path.isfile(path := self._index.joined(name)):
            return path
        return _only(name, next(filter(None, map(self._index.named, _spellings(name))), []))

    def _rows(self) -> Iterator[tuple[Mention, str]]:
        """Each with the file that it names outright, if any."""
        for mention in self._mentions():
            if name := self._file_in(mention.name.strip()):
                yield mention._replace(name=name), self._named(name)

    def _guess_all(self) -> dict[tuple[str, str], str]:
        lost: dict[Mention, None] = {}
        present, found = set(), 0
        for mention, file in self._rows():
            if file:
                present.add(os.path.dirname(file))
                found += 1
            else:
                lost[mention] = None
        self.remarks, self.warnings = [], []
        settled = self._from_another_start(list(lost))
        paths = {m: parts_of(_plain(m.name)) for m in lost if m[:2] not in settled}
        folders = [*map(parts_of, present)]
        moved = moved_folders({*paths.values()}, folders, self._index, self._renamed)
        guesses = {mention: self._guess(parts, moved) for mention, parts in paths.items()}
        missing = [mention for mention, guess in guesses.items() if not guess.files]
        search = self._search and 2 * len(missing) > found + len(lost)
        guesses |= {mention: self._sought(mention, paths[mention], search) for mention in missing}
        return settled | self._uncontested(guesses, {*settled.values()})

    def _from_another_start(self, lost: list[Mention]) -> dict[tuple[str, str], str]:
        """If just one of the other folders has most of these."""
        fits: dict[str, dict[tuple[str, str], str]] = {}
        for start in dict.fromkeys(self._other_starts):
            index = FileIndex(start)
            files = {m[:2]: _only(m.name, found) for m in lost if (found := index.named(m.name))}
            if 2 * len(files) > len(lost) and files not in fits.values():
                fits[start] = files
        if len(fits) != 1:
            return {}
        ((start, files),) = fits.items()
        self.remarks.append(f"{counted(len(files), 'path')} taken from {start}")
        return files

    def _guess(self, parts: Parts, moved: set[Parts]) -> _Guess:
        for cut in (cut for cut in range(1, len(parts)) if parts[:cut] in moved):
            how = f"taken from {self.root} in place of '{'/'.join(parts[:cut])}/'"
            return _Guess(1, self._index.fitting(parts[cut:]), how)
        return _Guess(1, self._index.fitting(parts), _LOOSELY)

    def _sought(self, mention: Mention, parts: Parts, search: bool) -> _Guess:
        aliases, how = [*mention.aliases], f"found by name below {self.root}"
        if upload := _UPLOAD.fullmatch(mention.name):
            aliases += [unquote(os.path.basename(mention.name)), unquote(upload[2])]
        names = [parts] * search + [*map(parts_of, aliases)]
        for rank, name in enumerate(filter(None, names), 2):
            files = self._index.fitting(name)
            if self._search and not files:
                files = self._index.below(name, (mention.split, *self._likely))
            if files:
                return _Guess(rank, files, how)
        return _Guess(0, [], how)

    def _uncontested(
        self, guesses: dict[Mention, _Guess], named: set[str]
    ) -> dict[tuple[str, str], str]:
        claims = defaultdict[str, set[tuple[int, Parts]]](set)
        for mention, guess in guesses.items():
            if len(guess.files) == 1:
                claims[guess.files[0]].add((guess.rank, parts_of(mention.name)))
        if wanted := {file for guess in guesses.values() for file in guess.files}:
            named = named | {file for _, file in self._rows() if file in wanted}
        kept, dropped, ways = {}, [], Counter[str]()
        for mention, (rank, files, how) in guesses.items():
            _only(mention.name, [f for f in files if f not in named and f not in claims])
            rivals = [c for c in claims[files[0]] if c[0] <= rank] if len(files) == 1 else []
            if len(rivals) == 1 and files[0] not in named:
                kept[mention[:2]] = files[0]
                ways[how] += 1
            elif files:
                dropped.append(mention.name)
        self.remarks += [f"{counted(n, 'path')} {how}" for how, n in ways.most_common(3)]
        if dropped:
            self.warnings.append(
                f"No file is taken for {counted(len(dropped), 'path')} ({some_of(dropped, 3)}), "
                "since the one that nearly fits may be another row's. Write each file's own path."
            )
        return kept


def finder_of(root: str, cells: Sequence[str], other_starts: Sequence[str] = ()) -> Finder:
    return Finder(root, lambda: map(Mention, cells), other_starts=other_starts)


def count_found(root: str, cells: Sequence[str]) -> int:
    """How many different files these names lead to."""
    files = (parse(location).file for location in map(finder_of(root, cells), cells))
    return len(set(filter(os.path.isfile, files)))


def better_root(root: str, cells: Sequence[str]) -> str:
    """A neighbouring folder where most of these names are, for the advice to give."""
    folders = [os.path.dirname(root)]
    with suppress(OSError), os.scandir(root) as listing:
        folders += sorted(child.path for child in listing if child.is_dir())[:100]
    for folder in folders:
        with suppress(TailwiseError):
            if 2 * count_found(folder, cells) > len(cells):
                return folder
    return ""


def places_of_work(folder: Path) -> list[str]:
    """Where `predict` may have been run, since it writes paths as they were typed."""
    return [*map(str, Path(os.path.abspath(folder)).parents), os.getcwd()]


def _spellings(name: str) -> Iterator[str]:
    """Other ways of writing the very same path."""
    yield name
    if name.startswith('"'):  # as Windows copies a path
        yield name.strip('"')
    if upload := _UPLOAD.fullmatch(name):
        yield from (stored := unquote(upload[1]), f"media/{stored}")
    elif local := _LOCAL_FILE.fullmatch(name):
        yield unquote(local[1])
    if (plain := _plain(name)) != name:
        yield plain


def _plain(name: str) -> str:
    """The path in an address."""
    if local := _LOCAL_FILE.fullmatch(name):
        return f"/{unquote(local[1])}"
    return unquote(name.partition("?")[0]).removeprefix("file://") if ADDRESS.match(name) else name


def _only(name: str, files: list[str]) -> str:
    if len(files) > 1:
        raise TailwiseError(
            f"More than one file fits '{name}': {some_of(files)}. Give --root the one folder that "
            "is meant, write the whole path with its extension, or rename a file."
        )
    return "".join(files)
