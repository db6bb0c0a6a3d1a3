"""The rule for an output file: a command replaces only what tailwise wrote and nobody has changed.

The cache remembers the digest of each file that was written. Without it, no file is replaced.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tailwise.data.cache.database import Database
from tailwise.data.origin import Data
from tailwise.errors import TailwiseError
from tailwise.files import PathLike, cache_folder, digest_of, replacing
from tailwise.runs.run_folder import MANIFEST, belongs_to_run

_SCHEMA = "CREATE TABLE IF NOT EXISTS written (digest TEXT PRIMARY KEY) WITHOUT ROWID;"


class Output:
    """A file that a command will write. What it may not replace is refused before any work."""

    def __init__(
        self, path: PathLike, overwrite: bool, inputs: Iterable[Path] = (), flag: str = "--out"
    ) -> None:
        self.path, self.flag, self._overwrite = Path(path), flag, overwrite
        self.suffix = self.path.suffix.lower()
        if not (above := next(p for p in self.path.absolute().parents if p.exists())).is_dir():
            raise TailwiseError(f"{flag} {path} cannot be written: {above} is not a folder.")
        if not self.path.exists():
            return
        if any(other.exists() and self.path.samefile(other) for other in inputs):
            raise TailwiseError(f"{flag} {path} would replace an input. Choose another name.")
        if belongs_to_run(self.path):
            raise TailwiseError(f"{flag} {path} is part of a run. Choose another name.")
        if not self.path.is_file():
            raise TailwiseError(f"{flag} must name a file, and {path} is not one.")
        self._check_unchanged()

    def beside(self, name: str) -> "Output":
        return Output(self.path.with_name(name), self._overwrite, flag=self.flag)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch path that takes the file's place if the block succeeds."""
        with replacing(self.path) as scratch:
            yield scratch
            self._check_unchanged()  # someone may have saved it while the command ran
            add_to_ledger(digest_of(scratch))

    def write_text(self, text: str) -> None:
        with self.writing() as scratch:
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")

    def _check_unchanged(self) -> None:
        if self._overwrite or not self.path.exists() or not self.path.stat().st_size:
            return
        if not is_in_ledger(digest_of(self.path)):
            raise TailwiseError(
                f"{self.path} exists and may hold someone's work: tailwise did not write it here, "
                f"or it has changed since. Choose another {self.flag}, or add --overwrite."
            )


def check_outside(out: Path, data: Data) -> None:
    """Refuse an output folder that is none, or that would change the input."""
    target = out.resolve()
    if target.exists() and not target.is_dir():
        raise TailwiseError(f"--out {out} is a file. Give a folder.")
    if not isinstance(data, str | os.PathLike):
        return
    source = Path(data).resolve()
    if target.is_relative_to(source) or source == target / MANIFEST:
        raise TailwiseError(
            f"--out {out} would write into the input, {data}. Choose another place."
        )


def copy_out(folder: Path, outputs: dict[str, Output]) -> None:
    """Give each output the file of its name in `folder`."""
    for name, output in outputs.items():
        with output.writing() as scratch:
            shutil.copyfile(folder / name, scratch)


def add_to_ledger(mark: str) -> None:
    """A written file's digest, or any other text that the cache is to remember."""
    _ledger().transact(lambda db: db.execute("REPLACE INTO written VALUES (?)", [mark]))


def is_in_ledger(mark: str) -> bool:
    query, found = "SELECT 1 FROM written WHERE digest = ?", list[Any]()
    _ledger().transact(lambda db: found.extend(db.execute(query, [mark])))
    return bool(found)


def _ledger() -> Database:
    return Database(cache_folder() / "store" / "outputs.sqlite", _SCHEMA)
