"""The image files below a folder."""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

from tailwise.data.audit.left_out import HIDDEN, LeftOut, is_hidden, kind_of_file
from tailwise.data.decoders.kinds import is_dicom
from tailwise.data.images import SUFFIXES
from tailwise.data.paths.absent import BROKEN_LINK, PLACEHOLDER
from tailwise.errors import TailwiseError
from tailwise.files import natural_order

MAX_DEPTH = 100
_DEEPEST_TABLE = 3

Parts = tuple[str, ...]


class Walk:
    """The image files below a folder, in natural order, as tuples of names. Links are followed.

    With `noted`, all other files are kept in `passed_over`, and those near the top that end in
    one of `noted` in `others` too.
    """

    def __init__(self, root: Path, noted: tuple[str, ...] = ()) -> None:
        self.root, self._noted = root, noted
        self.ignored = LeftOut()
        self.unlistable: list[str] = []
        self.others: list[Parts] = []
        self.passed_over: list[Parts] = []

    def __iter__(self) -> Iterator[Parts]:
        real = self.root.resolve()
        yield from self._visit((), {real, *real.parents})

    def _visit(self, parts: Parts, above: set[Path]) -> Generator[Parts, None, Counter[str] | None]:
        """Returns the extensions of the files in a folder that has no image at any depth."""
        if len(parts) > MAX_DEPTH:
            raise TailwiseError(
                f"{self.root / parts[0]} has folders nested more than {MAX_DEPTH} deep, which is "
                "the limit. Move its images nearer the top, and remove the deep folders."
            )
        folder = self.root.joinpath(*parts)
        try:
            with os.scandir(folder) as listing:
                children = [(c.name, _is_folder(c), _is_broken(c)) for c in listing]
        except OSError:
            self.unlistable.append(str(folder))
            return None
        place, has_images = os.path.abspath(folder), False
        extensions, barren = Counter[str](), {}
        for name, is_folder, is_broken in sorted(
            children, key=lambda child: natural_order(child[0])
        ):
            if is_hidden(name) and kind_of_file(name) != PLACEHOLDER:
                count = _count_files(folder / name) if is_folder else 1
                self.ignored.add(HIDDEN, os.path.join(place, name) if is_folder else place, count)
            elif is_folder:
                if (real := (folder / name).resolve()) not in above:
                    if (held := (yield from self._visit((*parts, name), above | {real}))) is None:
                        has_images = True
                    else:
                        barren[os.path.join(place, name)] = held
            elif name.lower().endswith(SUFFIXES) or _is_bare_dicom(folder, name):
                has_images = True
                yield (*parts, name)
            elif is_broken:
                self.ignored.add_file(BROKEN_LINK, os.path.join(place, name))
            else:
                self.ignored.add_file(kind_of_file(name), os.path.join(place, name))
                extensions[os.path.splitext(name)[1].lower()] += 1
                if self._noted and kind_of_file(name) != PLACEHOLDER:
                    self.passed_over.append((*parts, name))
                if len(parts) < _DEEPEST_TABLE and name.lower().endswith(self._noted):
                    self.others.append((*parts, name))
        if parts and not has_images:
            return sum(barren.values(), extensions)
        self.ignored.barren |= barren
        return None


def may_be_dicom(name: str) -> bool:
    """Scanners name their files IM0001, or by a number with dots in it."""
    suffix = os.path.splitext(name)[1].lower()
    return not suffix or suffix[1:].isdigit() or suffix in (".dcm", ".dicom", ".ima")


def _is_bare_dicom(folder: Path, name: str) -> bool:
    if may_be_dicom(name) and name != "DICOMDIR" and (folder / name).is_file():
        with suppress(OSError), (folder / name).open("rb") as file:
            return is_dicom(file.read(132))
    return False


def _is_folder(child: os.DirEntry[str]) -> bool:
    return os.path.isdir(child) if child.is_symlink() else child.is_dir()


def _is_broken(child: os.DirEntry[str]) -> bool:
    return child.is_symlink() and not os.path.exists(child)


def _count_files(top: Path) -> int:
    count, waiting = 0, [str(top)]
    while waiting:  # os.walk would recurse
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            for child in listing:
                if child.is_dir(follow_symlinks=False):
                    waiting.append(child.path)
                else:
                    count += 1
    return count
