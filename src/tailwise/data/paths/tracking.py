"""Finding a labelled picture by its content, after its file or its folder has been renamed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tailwise.data.images import SUFFIXES
from tailwise.data.paths.identities import identities
from tailwise.data.paths.locations import parse
from tailwise.data.paths.walking import Walk

Picture = tuple[str, str]  # where it was, and its digest if that is known


class Tracker:
    """Looks in `home`, and near where each picture was. It looks for each only once."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._places: dict[Picture, str] = {}

    def places(self, pictures: Sequence[Picture]) -> list[str]:
        """Where each is now. One that cannot be found keeps its old place."""
        new = {picture for picture in pictures if picture[1] and picture not in self._places}
        lost = self._settle(new, ((picture, picture[0]) for picture in new))
        lost = self._settle(lost, self._of_the_same_name(lost))
        lost = self._settle(lost, self._in_the_same_folder(lost))
        self._places |= {picture: picture[0] for picture in lost}
        return [self._places.get(picture, picture[0]) for picture in pictures]

    def _settle(self, wanted: set[Picture], tries: Iterable[tuple[Picture, str]]) -> set[Picture]:
        """Try each picture at each of its places. Returns those that are still lost."""
        tried = list(tries) if wanted else []
        known = identities(list({place for _, place in tried}))
        for picture, place in tried:
            if place in known and known[place].digest == picture[1]:
                self._places.setdefault(picture, place)
        return wanted - self._places.keys()

    def _of_the_same_name(self, lost: set[Picture]) -> Iterator[tuple[Picture, str]]:
        by_name, tops = defaultdict(list), {self._home}
        for picture in lost:
            file = Path(parse(picture[0]).file)
            by_name[file.name].append(picture)
            tops.add(next((folder for folder in file.parents if folder.is_dir()), self._home))
        tops = {top for top in tops if top != top.parent and top != Path.home()}
        for top in sorted(top for top in tops if tops.isdisjoint(top.parents)):
            for parts in Walk(top):
                for picture in by_name.get(parts[-1], ()):
                    yield picture, str(parse(picture[0])._replace(file=os.path.join(top, *parts)))

    def _in_the_same_folder(self, lost: set[Picture]) -> Iterator[tuple[Picture, str]]:
        by_folder: dict[str, dict[str, list[Picture]]] = defaultdict(lambda: defaultdict(list))
        for picture in lost:
            by_folder[os.path.dirname(picture[0])][picture[1]].append(picture)
        for folder, by_digest in by_folder.items():
            names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
            files = [os.path.join(folder, n) for n in names if n.lower().endswith(SUFFIXES)]
            for file, identity in identities(files).items():
                yield from ((picture, file) for picture in by_digest.get(identity.digest, ()))
