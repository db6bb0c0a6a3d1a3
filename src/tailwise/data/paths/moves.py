"""Which folder of a table's paths is now the root, after its images were copied or moved.

Every camera has an IMG_0001.JPG, so that is decided for the whole table and never row by row.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import takewhile

from tailwise.data.paths.file_index import FileIndex, loose, parts_of
from tailwise.data.paths.walking import Parts
from tailwise.errors import TailwiseError

_TOP = re.compile(r"([a-z][a-z0-9]*:)?", re.IGNORECASE)  # of an absolute path or an address
_NUMBER = re.compile(r"\d+|(?<=[a-z _-])[A-Z]$")  # as in cam02 and siteB


def moved_folders(
    lost: Collection[Parts], present: Collection[Parts], index: FileIndex, renamed: bool
) -> set[Parts]:
    """`lost` are the paths that name no file, and `present` the folders of those that do.

    A relative path's folder must have the root's name, unless that may have been `renamed`.
    """
    root, files = parts_of(index.root), defaultdict[Parts, set[str]](set)
    for parts in lost:
        for cut in range(1, len(parts)):
            if fitting := index.fitting(parts[cut:]):
                files[parts[:cut]].update(fitting)
                break
    if not files:
        return set()
    rows = Counter(p[:cut] for p in lost for cut in range(1, len(p)) if p[:cut] in files)
    direct = Counter(parts[:-1] for parts in lost)
    still_there = {folder[:cut] for folder in present for cut in range(2, len(folder) + 1)}

    def likeness(folder: Parts) -> int:
        pairs = zip(folder[::-1], root[::-1], strict=False)
        return len([*takewhile(lambda pair: loose(pair[0]) == loose(pair[1]), pairs)])

    def is_credible(folder: Parts) -> bool:
        if folder in still_there or _is_a_neighbour(folder, root, likeness(folder)):
            return False
        # Where no folder's name agrees, a few files of the same name are chance.
        agrees = direct[folder] < rows[folder] or 2 * len(files[folder]) > rows[folder]
        return bool(likeness(folder) or (agrees and (renamed or _TOP.fullmatch(folder[0]))))

    kept = [root] if any(folder[: len(root)] == root for folder in present) else []
    owners: dict[str, Parts] = {}
    ranked = sorted(filter(is_credible, files), key=lambda f: (-likeness(f), -len(files[f]), f))
    moved: set[Parts] = set()
    above_moved: set[Parts] = set()
    for folder in ranked:
        best, above = (kept or [folder])[0], {folder[:cut] for cut in range(1, len(folder))}
        rival = next((owners[file] for file in sorted(files[folder]) if file in owners), None)
        worse = likeness(folder) < likeness(best)
        if folder in above_moved or not above.isdisjoint(moved):
            continue
        if worse and (rival or not likeness(folder) or folder[0] == best[0]):
            continue
        if rival:
            raise _ambiguous(rival, folder, index.root)
        kept.append(folder)
        moved.add(folder)
        above_moved |= above
        owners |= dict.fromkeys(files[folder], folder)
    return moved


def _is_a_neighbour(folder: Parts, root: Parts, shared: int) -> bool:
    """Whether it is another of the series that the root belongs to, as cam02 is to cam01."""
    if shared >= min(len(folder), len(root)) - 1 or (shared and folder[-1].upper() != "DCIM"):
        return False
    theirs, ours = (_NUMBER.subn("", parts[-shared - 1]) for parts in (folder, root))
    return theirs == ours and bool(ours[1])


def _ambiguous(one: Parts, other: Parts, root: str) -> TailwiseError:
    return TailwiseError(
        f"The images in {root} could be those of '{'/'.join(one)}' or of '{'/'.join(other)}', "
        "which have files of the same names. Put them in folders named as in those paths, or "
        "remove the rows of the folder that is not here."
    )
