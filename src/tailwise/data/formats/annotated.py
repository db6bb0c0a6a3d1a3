"""Formats that keep their annotations apart from their list of images."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tailwise.data.formats.base import Reading
from tailwise.data.formats.listing import Listing, Row, roles
from tailwise.data.formats.marks import Mark
from tailwise.data.tables.typed_tables import RowTable
from tailwise.errors import TailwiseError, first_line


class Annotated(Listing):
    """`path` and `groups` name fields of an image. The first of `groups` that is there is used."""

    def __init__(
        self,
        format: str,
        file: Path,
        reading: Reading,
        path: str,
        groups: tuple[str, ...] = (),
        root: Path | None = None,
    ) -> None:
        self._file, self._format = file, format
        with self.explained():
            columns = dict.fromkeys(column for image in self.images() for column in image)
            known = {"path": [path], "group": [g for g in groups if g in columns][:1]}
            wanted = roles(reading.options, with_label=False)
            self._images = RowTable(file, self.images, wanted, columns, known)
            super().__init__(format, self._images, reading.root(root or file.parent), reading)
            self.roles["path"] = [self._images.column("path")]
            self.settle(search=True)

    @abstractmethod
    def images(self) -> Iterator[Mapping[str, Any]]:
        """Each image's fields. What is under the name "" is for `marks` alone."""

    @abstractmethod
    def marks(self, image: Mapping[str, Any]) -> list[Mark]: ...

    def marked_rows(self) -> Iterator[tuple[Row, list[Mark]]]:
        with self.explained():
            for image in self.images():
                yield self._images.as_text(image), self.marks(image)

    @contextmanager
    def explained(self) -> Iterator[None]:
        with malformed(self._file, self._format):
            yield


@contextmanager
def malformed(file: Path, format: str) -> Iterator[None]:
    """Turns a missing or mistyped field into a message."""
    try:
        yield
    except TailwiseError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        missing = isinstance(error, KeyError)
        detail = f"{error} is missing" if missing else first_line(error)
        raise TailwiseError(
            f"Cannot read {file} as {format} ({detail}). Correct it, or export it again."
        ) from error
