"""What the formats that keep one label file for each image have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark
from tailwise.data.paths.walking import Parts, Walk
from tailwise.data.tables.text import open_text

MAX_BYTES = 100_000_000  # LabelMe may keep the whole image in its file


class Labels(NamedTuple):
    """What one label file says."""

    marks: list[Mark]
    image: str = ""  # the name of the image, if the file gives it
    fault: str = ""  # why its marks cannot be used


class SidecarFormat(ABC):
    """One format, in one folder."""

    name: str
    suffixes: tuple[str, ...]

    def __init__(self, walk: Walk, reading: Reading) -> None:
        self.walk, self.reading = walk, reading
        self.is_declared = False  # a file such as data.yaml says that the folder is in this format
        self.files_read: set[Path] = set()  # besides the images' own
        self.tallies = Counter[str]()  # as a Reader's

    @abstractmethod
    def labels_in(self, file: Path) -> Labels:
        """Raises ValueError, LookupError or TypeError for a file in any other format."""

    def splits(self, images: list[Parts]) -> dict[Parts, str]:
        """The images that the format's own lists put in a split."""
        return {}

    def text_of(self, file: Path) -> str:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise ValueError(f"is not a file of at most {MAX_BYTES // 10**6} MB")
        with open_text(file, self.reading.options.encoding) as text:
            return text.read()

    def lines_of(self, file: Path) -> Iterator[str]:
        """The lines of a list of images or of classes."""
        self.files_read.add(file)
        return map(str.strip, self.text_of(file).splitlines())
