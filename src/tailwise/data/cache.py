"""Backbone features on disk, keyed by file content, in pieces that are each whole or absent."""

import hashlib
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tailwise.errors import TailwiseError
from tailwise.files import cache_folder, replacing

Features = NDArray[np.float32]


class FeatureCache:
    """The features that one backbone, with its weights and preprocessing, has computed."""

    def __init__(self, backbone_key: str) -> None:
        self.folder = cache_folder() / "features" / backbone_key

    def lookup(self, digests: Sequence[str]) -> dict[str, Features]:
        wanted = set(digests)
        return {d: row for piece in self._pieces() for d, row in _read(piece, wanted)}

    def store(self, digests: Sequence[str], features: Features) -> None:
        name = hashlib.sha256("".join(digests).encode()).hexdigest()[:24]
        try:
            with replacing(self.folder / f"{name}.npz") as scratch, scratch.open("wb") as file:
                np.savez(file, digests=np.array(digests), features=features)
        except OSError as error:
            raise TailwiseError(
                f"Cannot write to the feature cache, {self.folder} ({error.strerror}). "
                "Free some space, or set TAILWISE_CACHE to another folder."
            ) from error

    def _pieces(self) -> list[Path]:
        return sorted(self.folder.glob("*.npz"))


def _read(piece: Path, wanted: set[str]) -> Iterator[tuple[str, Features]]:
    # A piece that has been damaged since is simply computed again.
    with (
        suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile),
        piece.open("rb") as file,
    ):
        arrays = np.load(file)
        digests = arrays["digests"].tolist()
        if rows := [i for i, digest in enumerate(digests) if digest in wanted]:
            yield from zip((digests[i] for i in rows), arrays["features"][rows], strict=True)
