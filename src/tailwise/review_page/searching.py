"""Finding the pool's images by words. Nothing is downloaded until the user asks for it."""

import threading
from collections.abc import Iterable, Sequence

from tailwise.errors import TailwiseError
from tailwise.labelling.advisor import Pick
from tailwise.labelling.text_search import DOWNLOAD, TextSearch
from tailwise.review_page.label_book import LabelBook
from tailwise.review_page.messages import Json

_IMAGES_IN_A_ROUND = 512  # after which the images that the pool has brought since get their turn
_FEWEST_TO_CHOOSE_FROM = 96
_SECONDS_BETWEEN_LOOKS = 1


class Searching:
    def __init__(
        self, book: LabelBook, names: Sequence[str], device: str, stopped: threading.Event
    ) -> None:
        """`names` are those of --classes."""
        self.names, self._book, self._stopped = [*names], book, stopped
        self._search, self._lock = TextSearch(book.collection, device), threading.Lock()
        self._worker: threading.Thread | None = None
        self._failure = ""

    def start(self) -> None:
        with self._lock:
            if not self._worker or self._failure:
                self._failure, self._worker = "", threading.Thread(target=self._read, daemon=True)
                self._worker.start()

    def join(self) -> None:
        if self._worker and self._search.done:  # a download is not waited for
            self._worker.join()

    def state(self) -> Json:
        reading, done = bool(self._worker and self._worker.is_alive()), self._search.done
        return {
            "names": self.names,
            "started": bool(self._worker) and not self._failure,
            "reading": reading,
            "done": done,
            "download": DOWNLOAD,
        }

    def picks(self, texts: Sequence[str], count: int, skip: Iterable[int]) -> list[Pick]:
        """Return none until there are enough images to choose from."""
        if self._failure:
            raise TailwiseError(self._failure)
        state = self.state()
        if not texts or state["done"] < (_FEWEST_TO_CHOOSE_FROM if state["reading"] else 1):
            return []
        advisor = self._book.advisor()
        return advisor.named(self._search.fits(texts, advisor.now.size), count, skip)

    def _read(self) -> None:
        try:
            self._search.prepare(self.names)
            while not self._stopped.is_set():
                more_to_come, rows = self._book.reading, self._search.waiting()
                self._search.read(
                    rows[:_IMAGES_IN_A_ROUND] if more_to_come else rows, stop=self._stopped.is_set
                )
                if not more_to_come:
                    return
                self._stopped.wait(0 if len(rows) else _SECONDS_BETWEEN_LOOKS)
        except (TailwiseError, OSError, MemoryError) as error:
            self._failure = f"Images cannot be found by words. {error}"
