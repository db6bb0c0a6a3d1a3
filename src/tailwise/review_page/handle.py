"""What `review` returns: a page that may still be served, and the way to stop it."""

import atexit
import html
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

from tailwise.collection.labels.labels_file import LabelsFile


class Review(dict[str, Any]):
    """Has `labels`, the labels file's path, and `images`, the number that it decides about.

    The number is as it was when the page started, until the page is stopped.
    """

    _served: ClassVar[dict[Path, "Review"]] = {}

    def __init__(self, run: Path, link: str, file: LabelsFile, serving: ExitStack) -> None:
        super().__init__(labels=str(file.path), images=len(file.read()))
        self.link, self._run, self._file, self._serving = link, run, file, serving
        self._served[run] = self
        atexit.register(self.stop)

    @classmethod
    def stop_for(cls, run: Path) -> None:
        """Stop this process's page for a run, as when a notebook's cell is run again."""
        if earlier := cls._served.get(run):
            earlier.stop()

    @property
    def running(self) -> bool:
        return self._served.get(self._run) is self

    def stop(self) -> Self:
        """Stop serving the page. Every label is already saved."""
        if self.running:
            del self._served[self._run]
            atexit.unregister(self.stop)
            self._serving.close()
            self["images"] = len(self._file.read())
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Open {self.link} and call .stop() to end." if self.running else super().__repr__()

    def _repr_html_(self) -> str | None:
        link = f'<a href="{html.escape(self.link)}" target="_blank">Open the review page</a>'
        return f"{link}, and call <code>.stop()</code> to end." if self.running else None
