"""One chunk of images on its way through the store and an encoder."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import nullcontext

import numpy as np
from PIL import Image

from tailwise.arrays import Mask
from tailwise.collection.features.appearances import appearances, store_appearances
from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.collection.features.encodings import Encodings
from tailwise.collection.features.store import Features
from tailwise.collection.features.views import Decoded, MultiViewEncoder, Sizes, StoredSizes
from tailwise.data.appearance import MEASURES, appearance_of
from tailwise.data.decoders.clip_reader import ClipReaders
from tailwise.data.images import (
    SMALLEST_DRAFT,
    Pixels,
    Source,
    UnreadableImage,
    decode,
    draft_side,
    fitted,
)
from tailwise.data.paths import locations
from tailwise.data.paths.identities import identities, identity_of
from tailwise.data.previews import keep_preview

CHANGED = "changed while it was being read"
_SECONDS_BETWEEN_SAVES = 10


class ChunkEncoding:
    """One chunk's way through the store and the encoder."""

    def __init__(
        self,
        encoder: Encoder,
        store: Encodings | None,
        sources: list[Source],
        sampled: Mask,
        previews: bool,
    ) -> None:
        """Hashes the files that are not yet known."""
        self._clips, self._side = ClipReaders(), draft_side(encoder.image_size)
        self._previews = previews and self._side == SMALLEST_DRAFT
        self.saving: Future[None] | None = None
        self._encoder, self._store, self._sources = encoder, store, sources
        self.failures, self.computed = [""] * len(sources), 0
        self._sizes: dict[str, Sizes] = {}
        self._sampled, self._appearance = sampled, dict[int, Features]()
        paths = [None if isinstance(s, Image.Image) else os.fspath(s) for s in sources]
        known = identities([path for path in paths if path])
        self.identities = [known.get(path or "") for path in paths]

    def rows(
        self,
        advance: Callable[[int], None],
        with_tokens: bool,
        keep_tokens: bool,
        saver: Executor | None,
    ) -> list[Encoded | None]:
        """With a `saver`, the last rows are stored there, and `saving` tells when they are."""
        keys = [identity.key if identity else "" for identity in self.identities]
        stored = self._store.get(list(filter(None, keys)), with_tokens) if self._store else {}
        rows = [stored.get(key) for key in keys]
        missing = [number for number, row in enumerate(rows) if row is None]
        advance(len(rows) - len(missing))
        unsaved: dict[str, Encoded] = {}
        saved_at = time.monotonic()
        if isinstance(self._encoder, MultiViewEncoder):
            wanted = {number: keys[number] for number in missing}
            made = self._encoder.run_stored(self._decode, wanted, keep_tokens)
        else:
            made = self._encoder.run(self._load, missing)
        try:
            for number, row in zip(missing, made, strict=True):
                rows[number] = row
                self.computed += row is not None
                if self._store and row is not None and keys[number]:
                    unsaved[keys[number]] = row
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        self._store.put(unsaved, keep_tokens)
                        unsaved, saved_at = {}, time.monotonic()
                advance(1)
        finally:
            self._clips.close()
            if saver:
                self.saving = saver.submit(self._save, keys, unsaved, keep_tokens)
            else:
                self._save(keys, unsaved, keep_tokens)
        return rows

    def _save(self, keys: list[str], rows: dict[str, Encoded], keep_tokens: bool) -> None:
        if self._store:
            self._store.put(rows, keep_tokens)
            store_appearances({keys[n]: a for n, a in [*self._appearance.items()] if keys[n]})
            if self._encoder.grids:  # no subject is ever sought without tokens
                StoredSizes(self._encoder).put(dict(self._sizes))

    def appearance(self) -> Features:
        """Return a row for each image that was read. Call `rows` first."""
        read = np.array([not failure for failure in self.failures])
        rows = np.full((len(read), len(MEASURES)), np.nan, np.float32)
        wanted = np.flatnonzero(read & self._sampled).tolist()
        stored = [number for number in wanted if number not in self._appearance]
        if stored:
            rows[stored] = appearances([str(self._sources[number]) for number in stored])
        for number in self._appearance.keys() & wanted:
            rows[number] = self._appearance[number]
        return np.asarray(rows[read])

    def _load(self, number: int) -> Pixels | None:
        decoded, encoder = self._decode(number), self._encoder
        return fitted(decoded[0], encoder.image_size, encoder.resize) if decoded else None

    def _decode(self, number: int) -> Decoded | None:
        source, identity = self._sources[number], self.identities[number]
        path = None if isinstance(source, Image.Image) else os.fspath(source)
        stamp = locations.stamp(path) if path and self._previews else None
        with locations.read_once(path) if path else nullcontext():
            try:
                picture, full_size = decode(source, self._side, self._clips)
            except UnreadableImage as error:
                self.failures[number] = error.reason
                return None
            if self._store and path:
                # Features go under the key of the bytes that were decoded, and under no other.
                if not identity or identity_of(path) != identity:
                    self.failures[number] = CHANGED
                    return None
                self._sizes[identity.key] = Sizes(*picture.size, *full_size)
        if path and stamp:
            keep_preview(path, stamp, picture, full_size)
        if number not in self._appearance and (self._sampled[number] or (self._store and identity)):
            self._appearance[number] = appearance_of(picture, full_size)
        return picture, full_size
