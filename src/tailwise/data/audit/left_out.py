"""What an input holds besides the images that are used, by kind and by folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tailwise.console import counted, some_of
from tailwise.data.paths.absent import BROKEN_LINK, PLACEHOLDER, PLACEHOLDER_SUFFIXES

HIDDEN = "hidden, or the system's"
UNLISTED = "not in the table"
# Of operating systems, and of Synology's and QNAP's file servers.
_SYSTEM_FOLDERS = {
    *("__macosx", "network trash folder", "temporary items", "lost+found", "__pycache__"),
    *("$recycle.bin", "recycler", "system volume information", "found.000"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb", "~snapshot"),
}
# Pictures that nothing here can open.
CONVERTIBLE = {
    *(".nef", ".nrw", ".cr2", ".cr3", ".crw", ".arw", ".dng", ".raf", ".orf", ".rw2", ".pef"),
    *(".srw", ".raw", ".psd", ".svg", ".eps", ".jxl", ".tga", ".exr", ".fits", ".nii", ".czi"),
    *(".nd2", ".lif", ".svs", ".ndpi"),
}
ARCHIVE, DVC_POINTER = "an archive", "a DVC pointer"
_SHORTCUT, _UNFINISHED = "a Windows shortcut", "an unfinished download"
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".tbz2", ".xz", ".txz", ".zst")
_CAUSES = {
    **dict.fromkeys((*_ARCHIVES, ".z01", ".zipx"), ARCHIVE),
    **dict.fromkeys(PLACEHOLDER_SUFFIXES, PLACEHOLDER),
    **dict.fromkeys((".crdownload", ".part", ".partial", ".filepart"), _UNFINISHED),
    ".lnk": _SHORTCUT,
    ".dvc": DVC_POINTER,
}
# Any of these may stand for a whole class, so each file is named.
_REMEDIES = {
    ARCHIVE: "Unpack what holds images",
    BROKEN_LINK: "Connect the drive, or mend the link",
    PLACEHOLDER: "Download the files from iCloud, or from whichever service keeps them",
    _UNFINISHED: "Finish the download",
    _SHORTCUT: "Put the folder or the image itself there",
    DVC_POINTER: "Fetch the files with `dvc pull`",
}
_FOLDERS_SHOWN, _KINDS_SHOWN = 3, 8


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FOLDERS


def kind_of_file(name: str) -> str:
    stem, suffix = os.path.splitext(name.lower())
    if stem.endswith(_ARCHIVES) and suffix[1:].isdigit():  # one volume, as in fox.7z.001
        return ARCHIVE
    if stem.endswith(".nii"):
        suffix = ".nii"  # a scan, though it is compressed
    return _CAUSES.get(suffix) or f"not an image ({suffix or 'no extension'})"


class LeftOut:
    def __init__(self) -> None:
        self.counts = Counter[tuple[str, str]]()  # by kind and folder
        self.barren: dict[str, Counter[str]] = {}  # folders with no image, and their extensions
        self.named: dict[str, str] = {}  # the files that a warning names, each with its kind

    def __len__(self) -> int:
        return self.counts.total()

    def add(self, kind: str, folder: str, count: int = 1) -> None:
        self.counts[kind, folder] += count

    def add_file(self, kind: str, file: str) -> None:
        self.add(kind, os.path.dirname(file))
        if kind in _REMEDIES:
            self.named[file] = kind

    def take_back(self, files: Iterable[str], root: str) -> None:
        """A walk of `root` passed over these, but they are tables that were read, or in one."""
        for file in files:
            if file.startswith(os.path.join(root, "")) and os.path.isfile(file):
                *folders, name = Path(file).relative_to(root).parts
                depth = next((n for n, folder in enumerate(folders, 1) if is_hidden(folder)), 0)
                kind = HIDDEN if depth or is_hidden(name) else kind_of_file(name)
                self.add(kind, os.path.join(root, *folders[: depth or None]), -1)
                self.named.pop(file, None)
                for folder in Path(file).parents:
                    self.barren.pop(str(folder), None)

    def joined(self, *others: "LeftOut") -> "LeftOut":
        whole = LeftOut()
        for part in (self, *others):
            whole.counts += part.counts
            whole.barren |= part.barren
            whole.named |= part.named
        return whole

    def rows(self, root: str) -> list[dict[str, Any]]:
        """The commonest first."""
        return [
            {"reason": kind, "folder": _from(root, folder), "count": count}
            for (kind, folder), count in (+self.counts).most_common()
        ]

    def lines(self, root: str) -> Iterator[str]:
        kinds = defaultdict[str, Counter[str]](Counter)
        for row in self.rows(root):
            kinds[row["reason"]][row["folder"]] += row["count"]
        ranked = sorted(kinds.items(), key=lambda kind: -kind[1].total())
        for kind, folders in ranked[:_KINDS_SHOWN]:
            named = [f"{n:,} in '{name}'" for name, n in folders.most_common(_FOLDERS_SHOWN)]
            others = len(folders) - _FOLDERS_SHOWN
            more = f" and more in {counted(others, 'other folder')}" if others > 0 else ""
            yield f"Left out {folders.total():,}, {kind}: {', '.join(named)}{more}."
        if rest := sum(folders.total() for _, folders in ranked[_KINDS_SHOWN:]):
            yield f"Left out {rest:,} for other reasons."
        if self.barren:
            yield f"No image in {some_of([_from(root, folder) for folder in self.barren], 10)}."

    def warnings(self, root: str) -> Iterator[str]:
        """Of folders and files that would give images if they could be opened."""
        found = {f: own for f, held in self.barren.items() if (own := CONVERTIBLE & held.keys())}
        if found:
            count = sum(self.barren[f][kind] for f, own in found.items() for kind in own)
            endings = ", ".join(sorted({kind for own in found.values() for kind in own}))
            yield (
                f"Nothing is read from {some_of([_from(root, f) for f in found], 10)}, which "
                f"has {counted(count, 'file')} of a kind that tailwise cannot open "
                f"({endings}). Convert them to JPEG or TIFF."
            )
        for kind, remedy in _REMEDIES.items():
            files = [f for f, own in self.named.items() if own == kind and not self._is_open(f)]
            if names := [_from(root, _meant_by(file)) for file in files]:
                yield f"Nothing is read from {some_of(names, 10)} ({kind}). {remedy}."

    def _is_open(self, file: str) -> bool:
        """Whether what an archive or a pointer stands for lies beside it, with images in it."""
        if self.named[file] not in (ARCHIVE, DVC_POINTER):
            return False
        content = os.path.splitext(file)[0].removesuffix(".tar")
        return os.path.exists(content) and content not in self.barren


def _meant_by(file: str) -> str:
    """iCloud leaves `.7.jpg.icloud` in place of `7.jpg`."""
    folder, name = os.path.split(file)
    is_stub = name.endswith(".icloud")
    return os.path.join(folder, name.removeprefix(".").removesuffix(".icloud")) if is_stub else file


def _from(root: str, folder: str) -> str:
    return "." if folder in (root, "") else folder.removeprefix(os.path.join(root, ""))
