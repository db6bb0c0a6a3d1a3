"""Images and labels from a tree of folders."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tailwise.data.images import SUFFIXES
from tailwise.data.manifest import SPLIT_NAMES, Entry, Manifest, clean_text

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


class Walk:
    """The image files below a folder, in a fixed order, as tuples of names. Links are followed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.ignored = 0
        self.unlistable: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        real = self.root.resolve()
        return self._visit((), {real, *real.parents})

    def _visit(self, parts: tuple[str, ...], above: set[Path]) -> Iterator[tuple[str, ...]]:
        folder = self.root.joinpath(*parts)
        try:
            with os.scandir(folder) as listing:
                children = sorted((child.name, _is_folder(child)) for child in listing)
        except OSError:
            self.unlistable.append(str(folder))
            return
        for name, is_folder in children:
            if name.startswith(".") or name in _SYSTEM_FOLDERS:
                inside = (len(files) for _, _, files in os.walk(folder / name))
                self.ignored += sum(inside) if is_folder else 1
            elif is_folder:
                if (real := (folder / name).resolve()) not in above:
                    yield from self._visit((*parts, name), above | {real})
            elif name.lower().endswith(SUFFIXES):
                yield (*parts, name)
            else:
                self.ignored += 1


def _is_folder(child: os.DirEntry[str]) -> bool:
    return os.path.isdir(child) if child.is_symlink() else child.is_dir()


def read_folder(root: Path) -> Manifest:
    """Read `<class>/...` or `<split>/<class>/...`."""
    walk = Walk(root)
    files = list(walk)
    nesting: dict[str, int] = defaultdict(int)
    for parts in files:
        if len(parts) > 1:
            nesting[parts[0]] += 1 if len(parts) > 2 else -1
    # A class may be called "train" too. A split keeps its images a level further down.
    named = [top for top in nesting if top.lower() in SPLIT_NAMES]
    splits = [top for top in named if nesting[top] > 0]
    has_splits = len(splits) > 1 or (len(splits) == 1 and len(named) == len(nesting))

    manifest = Manifest([_entry(root, parts, has_splits) for parts in files], walk.ignored)
    manifest.entries += [Entry(f, "", reason="folder cannot be listed") for f in walk.unlistable]
    if splits and not has_splits:
        manifest.warnings.append(
            f"'{splits[0]}' is read as a class, since its neighbours are not named like splits. "
            f"If it is a split, give {root / splits[0]} as DATA."
        )
    return manifest


def _entry(root: Path, parts: tuple[str, ...], has_splits: bool) -> Entry:
    path, split = os.path.join(root, *parts), "train"
    if has_splits:
        split, parts = SPLIT_NAMES.get(parts[0].lower(), ""), parts[1:]
        if not split:
            return Entry(path, "", split="", reason="outside the train, val and test folders")
    if len(parts) < 2 or not (label := clean_text(parts[0])):
        return Entry(path, "", split=split, reason="not inside a class folder")
    return Entry(path, label, split=split)
