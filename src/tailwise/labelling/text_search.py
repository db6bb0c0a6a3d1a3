"""How well each image of a collection fits a class's name or a description, by SigLIP 2."""

from collections.abc import Callable, Sequence

import numpy as np

from tailwise import console
from tailwise.arrays import Floats, Indices, normalize, slices
from tailwise.collection.collection import Collection
from tailwise.collection.features.extraction import extract
from tailwise.collection.features.store import new_matrix
from tailwise.collection.image_set import UNLABELLED
from tailwise.collection.projections import SUBJECT
from tailwise.labelling.clusters import Clusters

DOWNLOAD = "Names need the network SigLIP 2, which is a download of 1.5 GB the first time."
_AT_ONCE, _ROWS_AT_ONCE = 16, 8192
_FIRST_CLUSTERS = 32
# Some names fit every image a little. Taking all of that away would hide a common class.
_MEAN_TAKEN = 0.5


class TextSearch:
    """It is slow, so the most varied images are read first. It can be asked meanwhile."""

    def __init__(self, collection: Collection, device: str) -> None:
        self._collection, self._device = collection, device
        self._read = np.zeros(len(collection.turns), bool)
        self._tried, self._vectors = self._read.copy(), new_matrix(0, 0)

    @property
    def done(self) -> int:
        return int(self._tried.sum())

    def prepare(self, texts: Sequence[str]) -> None:
        """Download the network if need be, so that no later call waits for that."""
        console.note(DOWNLOAD)
        from tailwise.learning.backbones.siglip import image_tower, text_vectors
        from tailwise.learning.hardware import pick_device
        from tailwise.learning.torch_encoder import best_encoder, usual_readout

        encoder = best_encoder(usual_readout(image_tower()), "auto", pick_device(self._device))
        self._encoder = encoder.with_tokens_of(())
        self._vectors = new_matrix(len(self._read), self._encoder.widths[0])
        self._read[:] = self._tried[:] = False
        text_vectors(texts)

    def waiting(self) -> Indices:
        """List the pool's images that have not been read, one of each ever finer cluster first."""
        size = len(self._collection)
        left = (self._collection.given(size)[1] == UNLABELLED) & ~self._tried[:size]
        if not left.any():
            return np.flatnonzero(left)
        turns = self._collection.turns[:size]
        clusters, count = (
            Clusters(self._collection.features[SUBJECT][:size], turns),
            _FIRST_CLUSTERS,
        )
        order = list[int]()
        while count < len(clusters.rows):
            order += [int(rows[0]) for rows, _ in clusters.cut(count)]
            count *= 2
        rows = np.array(
            [*dict.fromkeys([*order, *clusters.rows.tolist(), *turns.argsort().tolist()])]
        )
        return np.asarray(rows[left[rows]])

    def read(
        self,
        rows: Indices,
        advance: Callable[[int], None] = lambda _: None,
        stop: Callable[[], bool] = lambda: False,
    ) -> None:
        jobs = ((self._collection[row].path, row) for row in rows.tolist())
        for chunk in extract(self._encoder, jobs, advance, _AT_ONCE):
            read = [row for row, bad in zip(chunk.items, chunk.failures, strict=True) if not bad]
            self._vectors[read] = normalize(chunk.features[:, : self._vectors.shape[1]])
            self._read[read], self._tried[chunk.items] = True, True
            if stop():
                return

    def fits(self, texts: Sequence[str], size: int) -> dict[str, Floats]:
        """Score the first `size` images for each text. One that is not read yet gets -inf."""
        from tailwise.learning.backbones.siglip import text_vectors

        rows = np.flatnonzero(self._read[:size])
        scores = np.full((len(texts), size), -np.inf, np.float32)
        if len(rows):
            vectors = text_vectors(texts)
            for some in (rows[part] for part in slices(len(rows), _ROWS_AT_ONCE)):
                scores[:, some] = vectors @ self._vectors[some].T
            scores -= _MEAN_TAKEN * scores[:, rows].mean(1, keepdims=True)
        return dict(zip(texts, scores, strict=True))
